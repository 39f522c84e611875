package scenario_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/nth/internal/record"
)

func TestEachMetadataNoticeIsActedOnOnce(t *testing.T) {
	underBoth(t, func(s *story) {
		i, env := s.local()
		env = append(env, s.sink(), awaitMarks+"=1", "TAINT_NODE=true", "ENABLE_REBALANCE_MONITORING=true", "ENABLE_ASG_LIFECYCLE_DRAINING=true", "EMIT_KUBERNETES_EVENTS=true",
			"LOG_FORMAT_VERSION=2", "WEBHOOK_TEMPLATE={{.Kind}} {{.Monitor}} {{.InstanceID}} {{.AccountId}} {{.NodeMetadata.Region}}")
		p := s.start(env...)
		notices := aws.Notices{Rebalance: time.Now()}
		s.aws.SetNotices(i.ID, notices)
		s.awaitStage(i, record.Cordoned)
		s.expectPod(i.ID, "running")

		// Its token runs out too.
		s.aws.Advance(7 * time.Hour)
		notices.Spot, notices.Terminated = time.Now().Add(2*time.Minute), true
		s.aws.SetNotices(i.ID, notices)
		p.awaitLog("Sent the webhook", 3)
		s.expectPod(i.ID, "gone")
		p.stop()
		s.expect(strings.Contains(p.output(), `"monitor_type":"SPOT_ITN_MONITOR"`), "the log is not in format 2")

		calls := s.aws.Calls(aws.GetMetadata)
		p = s.start(env...)
		s.await("a new handler has polled", func() bool { return s.aws.Calls(aws.GetMetadata) > calls+15 })
		p.stop()
		var want []string
		for _, kind := range []string{"ASG_LIFECYCLE", "REBALANCE_RECOMMENDATION", "SPOT_ITN"} {
			want = append(want, fmt.Sprintf("%s %[1]s_MONITOR %s %s %s", kind, i.ID, aws.Account, aws.Region))
		}
		s.expect(slices.Equal(s.posted(), want), "webhooks: %q, want %q", s.posted(), want)
		s.expect(len(s.node(i).Spec.Taints) == 3, "taints: %s", taints(s.node(i)))
		event := s.events("default", i.PrivateDNSName)["SpotInterruption"]
		s.expect(event.Annotations["account-id"] == aws.Account && event.Annotations["instance-life-cycle"] != "", "the event is %v", event)
	})
}

func (s *story) uptime(seconds string) string {
	file := filepath.Join(s.TempDir(), "uptime")
	s.must(os.WriteFile(file, []byte(seconds+" 1.00\n"), 0o600))
	return "UPTIME_FROM_FILE=" + file
}

func TestARebootEndsOnlyOurHold(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, during string
		cordoned       bool
	}{
		"ours alone":            {`{}`, `{}`, false},
		"cordoned by kubectl":   {`{"spec":{"unschedulable":true}}`, `{}`, true},
		"held by another party": {`{}`, `{"metadata":{"annotations":{"cordon.nodekit.dev/nodecfg":"rolling out"}}}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, oldRights)
			i, env := s.local()
			s.patch(i, c.before)
			s.patch(i, `{"metadata":{"labels":{"`+corev1.LabelNodeExcludeBalancers+`":"theirs"}}}`)
			s.aws.SetNotices(i.ID, aws.Notices{Maintenance: []aws.Maintenance{{ID: "instance-event-1", Code: "system-reboot", NotBefore: time.Now()}}})
			env = append(env, "TAINT_NODE=true", "EXCLUDE_FROM_LOAD_BALANCERS=true", "ENABLE_OUT_OF_SERVICE_TAINT=true")
			p := s.start(append(env, s.uptime("9999"))...)
			s.awaitStage(i, record.Drained)
			p.stop()
			s.expect(s.node(i).Labels["aws-node-termination-handler/event-id"] == "instance-event-1", "labels: %v", s.node(i).Labels)
			s.patch(i, c.during)

			s.start(append(env, s.uptime("0.00"))...).stop()
			node := s.node(i)
			s.expect(node.Spec.Unschedulable == c.cordoned && len(node.Spec.Taints) == 0, "after the reboot: %v", node.Spec)
			s.expect(node.Labels[corev1.LabelNodeExcludeBalancers] == "theirs" && node.Labels["aws-node-termination-handler/event-id"] == "", "labels: %v", node.Labels)
		})
	}
}

func TestARebootThatTheOldHandlerPreparedIsFinished(t *testing.T) {
	s := begin(t, oldRights)
	i, env := s.local()
	s.patch(i, fmt.Sprintf(`{"spec":{"unschedulable":true,"taints":[{"key":"%[1]s/scheduled-maintenance","effect":"NoSchedule"}]},
		"metadata":{"labels":{"%[1]s/event-id":"instance-event-1","%[1]s/action":"UncordonAfterReboot","%[1]s/action-time":"%d"}}}`,
		"aws-node-termination-handler", time.Now().Add(-time.Hour).Unix()))
	s.aws.SetNotices(i.ID, aws.Notices{Maintenance: []aws.Maintenance{{ID: "instance-event-1", Code: "system-reboot", NotBefore: time.Now()}}})
	s.start(append(env, s.uptime("86400.00"))...).stop()
	s.expect(s.cordoned(i), "the node was uncordoned before its reboot")

	calls := s.aws.Calls(aws.GetMetadata)
	p := s.start(append(env, s.uptime("60.00"))...)
	s.await("the handler has polled", func() bool { return s.aws.Calls(aws.GetMetadata) > calls+10 })
	p.stop()
	s.expect(!s.cordoned(i) && taints(s.node(i)) == "", "after the reboot: %v", s.node(i).Spec)
	s.expectPod(i.ID, "running")
}
