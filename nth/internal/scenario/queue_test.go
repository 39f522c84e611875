package scenario_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/nth/internal/record"
)

func taints(node *corev1.Node) string {
	var all []string
	for _, taint := range node.Spec.Taints {
		all = append(all, taint.Key+":"+string(taint.Effect))
	}
	return strings.Join(all, " ")
}

func TestEveryKindOfNoticeLeavesItsMarks(t *testing.T) {
	underBoth(t, func(s *story) {
		now := time.Now()
		spot, rebalance, state, health, other, bridged, direct, wrapped := s.worker(), s.worker(), s.worker(), s.worker(), s.worker(), s.worker(), s.worker(), s.worker()
		hooks := []aws.Hook{s.hook(bridged, aws.Terminating), s.hook(direct, aws.Terminating), s.hook(wrapped, aws.Terminating)}
		p := s.start(s.sink(), awaitMarks+"=1", "TAINT_NODE=true", "TAINT_EFFECT=PreferNoSchedule", "ENABLE_OUT_OF_SERVICE_TAINT=true", "EXCLUDE_FROM_LOAD_BALANCERS=true",
			"EMIT_KUBERNETES_EVENTS=true", "KUBERNETES_EVENTS_EXTRA_ANNOTATIONS=team=db", "ENABLE_PROMETHEUS_SERVER=true",
			"WEBHOOK_TEMPLATE={{.InstanceID}} {{.Kind}} {{.NodeName}} {{.AutoScalingGroupName}} {{.InstanceType | upper}} {{.ProviderID}} {{.Pods}} {{.Monitor}}")
		s.aws.FailEntries(2)
		s.aws.Send(spot.SpotWarning(now), rebalance.Rebalance(now), s.enters(state, "stopping"),
			aws.Health(now, now.AddDate(0, 0, 14), "AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED", health, other),
			hooks[0].EventBridge(), hooks[1].Direct(), aws.SNS(hooks[2].Direct()), aws.TestNotification(now), spot.StateChange(now, "running"))
		s.awaitEmptyQueue()
		p.awaitMetrics(`actions_total{node_action="cordon-and-drain",node_status="success"} 8`, `actions_total{node_action="post-drain",node_status="success"} 8`,
			`nth_notice_to_cordon_seconds_count{kind="SPOT_ITN"} 1`, `nth_notice_to_drained_seconds_count{kind="ASG_LIFECYCLE"} 3`, "nth_tagged_instances 8", "nth_tagged_nodes 8")
		for _, i := range []aws.Instance{spot, rebalance, state, health, other, bridged, direct, wrapped} {
			s.await("its last Event is written", func() bool { return s.events("default", i.PrivateDNSName)["PostDrain"].Reason != "" })
		}
		// Stopping may cut a lease's renewal short, which client-go logs as an error.
		log := p.output()
		p.stop()

		for _, hook := range hooks {
			s.expectResult(hook, "CONTINUE")
		}
		for _, c := range []struct {
			on                  []aws.Instance
			kind, taint, reason string
		}{
			{[]aws.Instance{spot}, "SPOT_ITN", "spot-itn", "SpotInterruption"},
			{[]aws.Instance{rebalance}, "REBALANCE_RECOMMENDATION", "rebalance-recommendation", "RebalanceRecommendation"},
			{[]aws.Instance{state}, "STATE_CHANGE", "", "StateChange"},
			{[]aws.Instance{health, other}, "SCHEDULED_EVENT", "scheduled-maintenance", "ScheduledEvent"},
			{[]aws.Instance{bridged, direct, wrapped}, "ASG_LIFECYCLE", "asg-lifecycle-termination", "ASGLifecycle"},
		} {
			for _, i := range c.on {
				s.expectPod(i.ID, "gone")
				node, want := s.node(i), "node.kubernetes.io/out-of-service:NoExecute"
				if c.taint != "" {
					want = "aws-node-termination-handler/" + c.taint + ":PreferNoSchedule " + want
				}
				s.expect(node.Spec.Unschedulable && taints(node) == want, "%s: %v", c.kind, node.Spec)
				s.expect(node.Labels[corev1.LabelNodeExcludeBalancers] == "aws-node-termination-handler", "%s: labels %v", c.kind, node.Labels)
				events := s.events("default", node.Name)
				for _, reason := range []string{c.reason, "PreDrain", "CordonAndDrain", "PostDrain"} {
					e := events[reason]
					s.expect(e.Source.Component == "aws-node-termination-handler" && e.Annotations["instance-id"] == i.ID && e.Annotations["team"] == "db", "%s: %s is %v", c.kind, reason, e)
				}
				eviction := s.events(s.namespace, i.ID)["PodEviction"]
				s.expect(eviction.Annotations["node"] == node.Name && eviction.Annotations["name"] == i.ID, "%s: PodEviction is %v", c.kind, eviction)
				want = fmt.Sprintf("%s %s %s workers M6ID.LARGE %s [%[1]s] SQS_MONITOR", i.ID, c.kind, node.Name, i.ProviderID())
				s.expect(slices.Contains(s.posted(), want), "no webhook %q among %q", want, s.posted())
			}
		}
		warnings := 0
		for line := range strings.Lines(log[:strings.LastIndex(log, "\n")+1]) {
			var entry struct{ Level, Message, Missing string }
			s.must(json.Unmarshal([]byte(line), &entry))
			if entry.Level != "info" {
				warnings++
				for _, right := range []string{"watch nodes", "watch pods", "leases", "nodekit-nth-sqs-", "sqs:ChangeMessageVisibility"} {
					s.expect(strings.Contains(entry.Missing, right), "%s is not named in %s", right, line)
				}
			}
		}
		watches := s.proxy.Counts()[nodes.Call{Verb: "watch", Resource: "pods"}]
		s.expect(s.rights == oldRights && warnings == 1 && watches == 0 || s.rights == chartRights && warnings == 0 && watches > 0, "%d warnings, %d watches", warnings, watches)
	})
}

func TestWhichNodeANoticeIsAbout(t *testing.T) {
	s := begin(t, oldRights)
	p := s.start()
	// All of these join after the handler has listed the Nodes.
	byName := s.join(s.instance(), func(n *corev1.Node) { n.Spec.ProviderID = "" })
	renamed, unmanaged, forgotten := s.join(s.instance()), s.join(s.instance()), s.join(s.instance())
	reused := s.join(s.instance(), func(n *corev1.Node) { n.Spec.ProviderID += "0" })
	ended := s.instance()
	inEC2 := renamed
	inEC2.PrivateDNSName, ended.PrivateDNSName, ended.State = "another-name", "", "terminated"
	delete(unmanaged.Tags, aws.ManagedTag)
	s.aws.PutInstances(inEC2, unmanaged, ended)
	s.aws.RemoveInstance(forgotten.ID)
	for _, i := range []aws.Instance{byName, renamed, unmanaged, forgotten, ended} {
		s.aws.Send(i.SpotWarning(time.Now()))
	}
	kept := s.aws.Send(reused.SpotWarning(time.Now()))[0]
	p.awaitLog("has no Node in this cluster", 1)
	s.await("one message is left", func() bool { return s.aws.Queued() == 1 })
	s.expect(!s.message(kept).Deleted, "the message of an instance with no Node was deleted")
	s.expect(s.cordoned(byName) && s.cordoned(renamed), "a node was not found")
	s.expect(!s.cordoned(unmanaged) && !s.cordoned(forgotten) && !s.cordoned(reused), "the wrong node was cordoned")
}

func TestWithNoTagCheckADrainNeedsNoEC2(t *testing.T) {
	s := begin(t, oldRights)
	i := s.worker()
	s.aws.Deny(aws.DescribeInstances)
	s.start("CHECK_ASG_TAG_BEFORE_DRAINING=false")
	s.aws.Send(i.SpotWarning(time.Now()))
	s.awaitEmptyQueue()
	s.expectPod(i.ID, "gone")
}

func TestALaunchHookWaitsForAReadyNode(t *testing.T) {
	underBoth(t, func(s *story) {
		i := s.join(s.instance(), func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse })
		p := s.start(s.sink(), "DELETE_SQS_MSG_IF_NODE_NOT_FOUND=true")
		hook, absent := s.hook(i, aws.Launching), s.hook(s.instance(), aws.Launching)
		s.aws.Send(hook.EventBridge(), absent.Direct())
		p.awaitLog("Waiting for node to be ready", 2)
		s.expectResult(hook, "")
		_, err := admin.CoreV1().Nodes().PatchStatus(s.Context(), i.PrivateDNSName, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))
		s.must(err)
		s.await("one message is left", func() bool { return s.aws.Queued() == 1 })
		s.expectResult(hook, "CONTINUE")
		s.expectResult(absent, "")
		s.expect(!s.cordoned(i) && len(s.posted()) == 0, "a launch was treated as a termination")
	})
}

func TestALongDrainKeepsItsMessage(t *testing.T) {
	underBoth(t, func(s *story) {
		i := s.worker(slow)
		s.start("SQS_MSG_VISIBILITY_TIMEOUT_SEC=2")
		id := s.aws.Send(i.SpotWarning(time.Now()))[0]
		if s.rights == oldRights {
			s.redeliver(id, 3)
		} else {
			s.await("its visibility is extended twice", func() bool { return s.aws.Calls(aws.ChangeMessageVisibility) >= 3 })
		}
		s.awaitPod(i.ID, "stopping")
		s.stop(i.ID)
		s.awaitEmptyQueue()
		s.expect(s.proxy.Counts()[evictions] == 1, "requests: %v", s.proxy.Counts())
	})
}

func TestADeleteUsesTheNewestReceipt(t *testing.T) {
	s := begin(t, oldRights)
	i := s.worker(slow)
	p := s.start("SQS_MSG_VISIBILITY_TIMEOUT_SEC=119")
	id := s.aws.Send(i.SpotWarning(time.Now()))[0]
	s.awaitPod(i.ID, "stopping")
	s.redeliver(id, 2)
	s.stop(i.ID)
	p.awaitLog("Finished with the notice", 1)
	s.awaitEmptyQueue()
	s.expect(s.message(id).Receives == 2, "a stale receipt left the message to come again")
}

func TestAFailedDrainIsRetriedAndAnnouncedOnce(t *testing.T) {
	s := begin(t, chartRights)
	i := s.worker()
	unblock := s.block(i.ID)
	p := s.start(s.sink(), "NODE_TERMINATION_GRACE_PERIOD=2", "ENABLE_PROMETHEUS_SERVER=true")
	hook := s.hook(i, aws.Terminating)
	s.aws.Send(i.SpotWarning(time.Now().Add(-3*time.Minute)), hook.Direct())
	s.await("the record blames the budget", func() bool {
		s.aws.Advance(time.Second)
		return strings.Contains(s.awaitStage(i, record.Failed).Reason, "The disruption budget "+i.ID+" needs 1 healthy pods")
	})
	p.awaitLog("Keeping the message", 2)
	s.expectResult(hook, "")
	unblock()
	s.await("the queue is empty", func() bool {
		s.aws.Advance(time.Second)
		return s.aws.Queued() == 0
	})
	s.expectResult(hook, "CONTINUE")
	p.awaitMetrics(`nth_missed_deadlines_total{kind="SPOT_ITN"} 1`, `nth_missed_deadlines_total{kind="ASG_LIFECYCLE"} 0`)
	p.stop()
	s.expect(len(s.posted()) == 2 && json.Valid([]byte(s.posted()[0])), "webhooks: %q", s.posted())
}

func TestADeletedNodeReleasesItsHook(t *testing.T) {
	s := begin(t, chartRights)
	i := s.worker(slow)
	s.start("NODE_TERMINATION_GRACE_PERIOD=0")
	hook := s.hook(i, aws.Terminating)
	s.aws.Send(hook.Direct())
	s.awaitPod(i.ID, "stopping")
	s.must(admin.CoreV1().Nodes().Delete(s.Context(), i.PrivateDNSName, metav1.DeleteOptions{}))
	s.awaitEmptyQueue()
	s.expectResult(hook, "CONTINUE")
}

func TestTheProbeFailsWhilePollingIsStalled(t *testing.T) {
	s := begin(t, oldRights)
	p := s.start("PROBES_STALL_SECONDS=3")
	probe := func(want int, text string) func() bool {
		return func() bool { status, body := p.get("/healthz"); return status == want && strings.Contains(body, text) }
	}
	s.aws.Deny(aws.ReceiveMessage)
	s.await("the probe fails", probe(http.StatusServiceUnavailable, "no poll has succeeded"))
	s.aws.Deny()
	s.await("the probe passes", probe(http.StatusOK, `{"health":"OK"}`))
}

func TestADryRunChangesNothing(t *testing.T) {
	s := begin(t, chartRights)
	i, unmanaged, absent := s.worker(), s.instance(), s.instance()
	delete(unmanaged.Tags, aws.ManagedTag)
	s.aws.PutInstances(unmanaged)
	p := s.start("DRY_RUN=true", "TAINT_NODE=true", "ENABLE_OUT_OF_SERVICE_TAINT=true", "EMIT_KUBERNETES_EVENTS=true", "HEARTBEAT_INTERVAL=30",
		"DELETE_SQS_MSG_IF_NODE_NOT_FOUND=true", s.sink())
	s.proxy.Reset()
	// A heartbeat is then due.
	s.aws.Advance(-30 * time.Second)
	hooks := []aws.Hook{s.hook(i, aws.Terminating), s.hook(i, aws.Launching), s.hook(absent, aws.Terminating)}
	ids := s.aws.Send(hooks[0].Direct(), hooks[1].Direct(), hooks[2].Direct(), unmanaged.SpotWarning(time.Now()), aws.TestNotification(time.Now()))
	p.awaitLog("Sent the webhook", 1)
	p.stop()
	for _, hook := range hooks {
		s.expectResult(hook, "")
	}
	changes := s.aws.Calls(aws.ChangeMessageVisibility) + s.aws.Calls(aws.RecordLifecycleActionHeartbeat)
	s.expect(s.aws.Queued() == len(ids) && changes == 0, "%d messages are left, after %d other changes", s.aws.Queued(), changes)
	s.expect(s.proxy.Counts().Writes() == 0 && len(s.posted()) == 1, "requests: %v, webhooks: %q", s.proxy.Counts(), s.posted())
}

func TestWebIdentityAndSecrets(t *testing.T) {
	s := begin(t, oldRights)
	i := s.worker()
	token := filepath.Join(s.TempDir(), "token")
	s.must(os.WriteFile(token, []byte("hush-token"), 0o600))
	// AWS_ENDPOINT beats the SDK's own variables.
	keyless := []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_ENDPOINT_URL=http://127.0.0.1:1", "AWS_ENDPOINT_URL_STS=http://127.0.0.1:1"}
	p := s.launch(keyless...)
	s.expect(p.exitCode() == 1 && strings.Contains(p.output(), "finding AWS credentials"), "it ran with no credentials")

	p = s.start(append(keyless, "AWS_ROLE_ARN="+aws.RoleARN, "AWS_WEB_IDENTITY_TOKEN_FILE="+token, "LOG_LEVEL=debug",
		"WEBHOOK_URL="+s.aws.URL+"/hush-path?key=hush", `WEBHOOK_HEADERS={"Authorization":"hush"}`)...)
	hook := s.hook(i, aws.Terminating)
	s.aws.Send(hook.Direct())
	s.awaitEmptyQueue()
	p.awaitLog("Can't send the webhook", 1)
	s.expectResult(hook, "CONTINUE")
	s.expect(s.aws.Calls(aws.AssumeRoleWithWebIdentity) > 0, "the role was not assumed")
	s.expect(!strings.Contains(p.output(), "hush") && !strings.Contains(p.output(), hook.Token), "a secret is in the log")
}
