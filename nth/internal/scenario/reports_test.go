package scenario_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/nth/internal/record"
)

// Each story here is something that went wrong for users of aws-node-termination-handler.

func TestAStormIsCordonedAndEvictedWhileNoDrainEnds(t *testing.T) {
	underBoth(t, func(s *story) {
		const size = 20
		var fleet []aws.Instance
		var warnings []string
		for range size {
			i := s.worker(slow)
			fleet, warnings = append(fleet, i), append(warnings, i.SpotWarning(time.Now()))
		}
		// The handler also sees other stories' Nodes.
		var patches atomic.Int64
		s.proxy.Intercept(func(call nodes.Call, name string) int {
			if call.Verb == "patch" && slices.ContainsFunc(fleet, func(i aws.Instance) bool { return i.PrivateDNSName == name }) {
				patches.Add(1)
			}
			return 0
		})
		s.start("WORKERS=1", "MAX_PARALLEL_DRAINS=1")
		s.aws.Send(warnings...)
		for _, i := range fleet {
			s.awaitPod(i.ID, "stopping")
			s.expect(s.cordoned(i), "%s is not cordoned", i.ID)
		}
		s.expect(s.aws.Queued() == size, "only %d messages are left, though no drain has ended", s.aws.Queued())
		for _, i := range fleet {
			s.stop(i.ID)
		}
		s.awaitEmptyQueue()
		counts := s.proxy.Counts()
		s.expect(counts[evictions] == size && patches.Load() == 2*size, "%d patches among %v", patches.Load(), counts)
	})
}

func TestACordonDoesNotWaitForABusyWorker(t *testing.T) {
	s := begin(t, oldRights)
	first, second := s.worker(), s.worker()
	hung, release := make(chan struct{}, 1), make(chan struct{})
	defer close(release)
	s.proxy.Intercept(func(call nodes.Call, name string) int {
		if call == evictions && name == first.ID {
			hung <- struct{}{}
			<-release
		}
		return 0
	})
	s.start("WORKERS=1")
	s.aws.Send(first.SpotWarning(time.Now()))
	s.await("the only worker is stuck", func() bool { return len(hung) == 1 })
	s.aws.Send(second.SpotWarning(time.Now()))
	s.await("the second node is cordoned", func() bool { return s.cordoned(second) })
	s.expectPod(second.ID, "running")
}

func TestThrottledLookupsAreBatchedAndLoseNothing(t *testing.T) {
	s := begin(t, oldRights)
	mine := s.worker()
	var bodies []string
	for range 300 {
		foreign := s.instance()
		delete(foreign.Tags, aws.ManagedTag)
		s.aws.PutInstances(foreign)
		bodies = append(bodies, foreign.StateChange(time.Now(), "stopping"))
	}
	s.aws.Throttle(aws.DescribeInstances, 0, 0)
	s.aws.Send(append(bodies, mine.SpotWarning(time.Now()))...)
	s.start()
	s.await("every message is received, and EC2 has refused twice", func() bool {
		return s.aws.Calls(aws.DescribeInstances) >= 2 && !slices.ContainsFunc(s.aws.Messages(), func(m aws.Message) bool { return m.Receives == 0 })
	})
	s.expect(s.aws.Queued() == 301, "throttling cost %d messages", 301-s.aws.Queued())
	before := s.aws.Calls(aws.DescribeInstances)
	s.aws.Throttle(aws.DescribeInstances, 2, 2)
	s.awaitEmptyQueue()
	s.expectPod(mine.ID, "gone")
	calls := s.aws.Calls(aws.DescribeInstances)
	s.expect(calls-before < 30, "%d look-ups for 301 instances", calls-before)

	s.aws.Send(mine.StateChange(time.Now(), "shutting-down"))
	s.awaitEmptyQueue()
	s.expect(s.aws.Calls(aws.DescribeInstances) == calls, "a known instance was looked up again")
}

func TestBadMessagesAreCountedAndLeft(t *testing.T) {
	s := begin(t, oldRights)
	i := s.worker()
	p := s.start("ENABLE_PROMETHEUS_SERVER=true")
	bad := s.aws.Send("not json", "{}", `{"source":"aws.s3","detail-type":"Object Created","detail":{}}`)
	for _, id := range bad {
		s.redeliver(id, 10)
	}
	s.aws.Send(i.SpotWarning(time.Now()))
	s.await("only the bad messages are left", func() bool { return s.aws.Queued() == len(bad) })
	s.expectPod(i.ID, "gone")
	s.await("every bad delivery is counted", func() bool {
		receives := 0
		for _, id := range bad {
			receives += s.message(id).Receives
		}
		_, metrics := p.get("/metrics")
		return strings.Count(metrics, fmt.Sprintf(`handler"} %d`+"\n", receives)) >= 2 && strings.Contains(metrics, `events_error_total{event_error_where="SQS_MONITOR"`)
	})
	p.awaitLog("leaving message "+bad[2], 10)
}

func TestOnlyADefiniteAbsenceFinishesANotice(t *testing.T) {
	t.Parallel()
	for byProviderID, r := range map[bool]rights{false: oldRights, true: chartRights} {
		t.Run(fmt.Sprint("USE_PROVIDER_ID=", byProviderID), func(t *testing.T) {
			s := begin(t, r)
			p := s.start("DELETE_SQS_MSG_IF_NODE_NOT_FOUND=true", fmt.Sprint("USE_PROVIDER_ID=", byProviderID))
			s.proxy.Intercept(func(call nodes.Call, _ string) int {
				if call.Resource == "nodes" {
					return http.StatusInternalServerError
				}
				return 0
			})
			unknown := s.instance()
			hook := s.hook(unknown, aws.Terminating)
			s.aws.Send(unknown.Rebalance(time.Now()), hook.EventBridge())
			p.awaitLog("Keeping the message", 2)
			s.expect(s.aws.Queued() == 2, "an API error was taken for absence")
			s.expectResult(hook, "")

			s.proxy.Intercept(nil)
			s.aws.Advance(21 * time.Second)
			s.awaitEmptyQueue()
			s.expectResult(hook, "CONTINUE")
		})
	}
}

func TestASuccessorResumesTheDrainAndTheHeartbeats(t *testing.T) {
	underBoth(t, func(s *story) {
		s.aws.AllowOnly(append(aws.OldPolicy(), aws.RecordLifecycleActionHeartbeat, aws.DescribeLifecycleHooks)...)
		i := s.worker()
		unblock := s.block(i.ID)
		// The first heartbeat is then due.
		s.aws.Advance(-30 * time.Second)
		hook := s.hook(i, aws.Terminating)
		s.aws.Send(hook.Direct())
		env := []string{"HEARTBEAT_INTERVAL=30", s.sink()}
		first := s.start(env...)
		first.awaitLog("Can't evict a pod yet", 1)
		s.await("there is a heartbeat", func() bool { return s.aws.Hook(hook.Token).Heartbeats > 0 })
		first.kill()

		second := s.start(env...)
		second.awaitLog("Can't evict a pod yet", 1)
		beats := s.aws.Hook(hook.Token).Heartbeats
		s.aws.Advance(21 * time.Second)
		s.await("the heartbeats go on", func() bool { return s.aws.Hook(hook.Token).Heartbeats > beats })
		s.expectResult(hook, "")
		unblock()
		s.awaitEmptyQueue()
		s.expectResult(hook, "CONTINUE")
		second.stop()
		s.expect(len(s.posted()) == 1, "webhooks: %q", s.posted())
	})
}

func TestTwoActiveReplicasAreSafe(t *testing.T) {
	s := begin(t, oldRights)
	i := s.worker(slow)
	sink := s.sink()
	first, second := s.start(sink, "POD_NAME=first"), s.start(sink, "POD_NAME=second")
	hook := s.hook(i, aws.Terminating)
	id := s.aws.Send(hook.EventBridge())[0]
	s.await("both replicas hold the message", func() bool {
		s.aws.Duplicate(id)
		const sign = "Can't learn the hook's timeout"
		return strings.Contains(first.output(), sign) && strings.Contains(second.output(), sign)
	})
	s.awaitPod(i.ID, "stopping")
	s.stop(i.ID)
	first.awaitLog("Completed the lifecycle hook", 1)
	second.awaitLog("Completed the lifecycle hook", 1)
	s.awaitEmptyQueue()
	first.stop()
	second.stop()
	s.expectResult(hook, "CONTINUE")
	s.expect(len(s.posted()) == 1, "webhooks: %q", s.posted())
}

func TestSeveralNoticesMakeOneDrain(t *testing.T) {
	t.Parallel()
	for setting, webhooks := range map[string]int{"WORKERS=1": 4, "WEBHOOK_ONCE_PER_INSTANCE=true": 1} {
		t.Run(setting, func(t *testing.T) {
			s := begin(t, oldRights)
			i := s.worker(slow)
			p := s.start(setting, s.sink(), "ENABLE_PROMETHEUS_SERVER=true")
			hook, spot := s.hook(i, aws.Terminating), i.SpotWarning(time.Now())
			s.aws.Send(i.Rebalance(time.Now()), spot, spot, hook.EventBridge(), i.StateChange(time.Now(), "shutting-down"))
			s.await("all four are recorded", func() bool { return len(record.Read(s.node(i)).Entries) == 4 })
			s.awaitPod(i.ID, "stopping")
			s.stop(i.ID)
			s.awaitEmptyQueue()
			s.aws.Send(spot)
			s.awaitEmptyQueue()
			s.expectResult(hook, "CONTINUE")
			p.awaitMetrics(`actions_total{node_action="cordon-and-drain",node_status="success"} 1`)
			p.stop()
			s.expect(s.proxy.Counts()[evictions] == 1, "requests: %v", s.proxy.Counts())
			s.expect(len(s.posted()) == webhooks, "want %d webhooks, got %q", webhooks, s.posted())
		})
	}
}

func TestRebalanceInQueueMode(t *testing.T) {
	t.Parallel()
	for action, want := range map[string]struct {
		cordoned bool
		pod      string
	}{"": {true, "gone"}, "cordon": {true, "running"}, "ignore": {false, "running"}} {
		t.Run("REBALANCE_ACTION="+action, func(t *testing.T) {
			s := begin(t, oldRights)
			i := s.worker()
			p := s.start("ENABLE_REBALANCE_MONITORING=false", "ENABLE_REBALANCE_DRAINING=false", "REBALANCE_ACTION="+action)
			s.aws.Send(i.Rebalance(time.Now()))
			s.awaitEmptyQueue()
			s.expect(s.cordoned(i) == want.cordoned, "cordoned: %t", s.cordoned(i))
			s.expectPod(i.ID, want.pod)
			s.expect(action != "" || strings.Contains(p.output(), "ENABLE_REBALANCE_DRAINING and the other IMDS switches do nothing"), "no word on the old switches")
		})
	}
}

func TestALeadTimeDefersRebootsButNotFailingHardware(t *testing.T) {
	s := begin(t, oldRights)
	i, env := s.local()
	p := s.start(append(env, "MAINTENANCE_LEAD_TIME_SECONDS=3600", "EXCLUDE_FROM_LOAD_BALANCERS=true", "TAINT_NODE=true")...)
	far := time.Now().AddDate(0, 0, 14)
	reboot := aws.Maintenance{ID: "instance-event-1", Code: "system-reboot", NotBefore: far, NotAfter: far.Add(time.Hour)}
	s.aws.SetNotices(i.ID, aws.Notices{Maintenance: []aws.Maintenance{reboot}})
	entry := s.awaitStage(i, record.Scheduled)
	s.expect(!s.cordoned(i) && entry.Due.Unix() == far.Add(-time.Hour).Unix(), "cordoned: %t, entry: %+v", s.cordoned(i), entry)

	degraded := aws.Maintenance{ID: "instance-event-2", Code: "instance-stop", NotBefore: far}
	s.aws.SetNotices(i.ID, aws.Notices{Maintenance: []aws.Maintenance{reboot, degraded}})
	s.awaitStage(i, record.Drained)
	s.expectPod(i.ID, "gone")

	degraded.State = "canceled"
	s.aws.SetNotices(i.ID, aws.Notices{Maintenance: []aws.Maintenance{reboot, degraded}})
	s.awaitStage(i, record.Ended)
	node := s.node(i)
	s.expect(!node.Spec.Unschedulable && len(node.Spec.Taints) == 0 && len(node.Labels) == len(nodes.Node("").Labels), "marks are left: %v %v", node.Spec, node.Labels)

	// The cancelled event stays listed, and must not undo an administrator's cordon, even for a new handler.
	s.patch(i, `{"spec":{"unschedulable":true}}`)
	p.stop()
	p = s.start(append(env, "MAINTENANCE_LEAD_TIME_SECONDS=3600")...)
	p.awaitLog("Putting off a notice", 1)
	p.stop()
	s.expect(s.cordoned(i), "the administrator's cordon was undone")
}

func TestABlockedPodIsDeletedJustInTimeOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rights       rights
		setting, pod string
	}{{chartRights, "true", "stopping"}, {chartRights, "false", "running"}, {oldRights, "true", "running"}} {
		t.Run(fmt.Sprint(c.rights, " ", c.setting), func(t *testing.T) {
			s := begin(t, c.rights)
			i := s.worker(slow, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(60)) })
			s.block(i.ID)
			s.start("DELETE_BLOCKED_PODS=" + c.setting)
			s.aws.Send(i.SpotWarning(time.Now().Add(-time.Minute)))
			if c.pod == "running" {
				s.await("the eviction is tried again and again", func() bool { return s.proxy.Counts()[evictions] >= 3 })
			}
			s.awaitPod(i.ID, c.pod)
			pod, err := admin.CoreV1().Pods(s.namespace).Get(s.Context(), i.ID, metav1.GetOptions{})
			s.must(err)
			grace := pod.DeletionGracePeriodSeconds
			s.expect(grace == nil || *grace > 0 && *grace <= 60, "the pod got no graceful stop: %v", pod.ObjectMeta)
		})
	}
}

func TestEvictionWaitsForLoadBalancersAsLongAsTheDeadlineAllows(t *testing.T) {
	s := begin(t, oldRights)
	relaxed, hurried := s.worker(), s.worker()
	var unmarked atomic.Bool
	s.proxy.Intercept(func(call nodes.Call, _ string) int {
		if call == evictions {
			node, err := admin.CoreV1().Nodes().Get(s.Context(), hurried.PrivateDNSName, metav1.GetOptions{})
			unmarked.Store(err != nil || !node.Spec.Unschedulable || node.Labels[corev1.LabelNodeExcludeBalancers] == "")
		}
		return 0
	})
	s.start("EXCLUDE_FROM_LOAD_BALANCERS=true", "LOAD_BALANCER_DELAY_SECONDS=3600")
	s.aws.Send(s.hook(relaxed, aws.Terminating).Direct())
	s.await("the node is labelled", func() bool { return s.node(relaxed).Labels[corev1.LabelNodeExcludeBalancers] != "" })
	s.aws.Send(hurried.SpotWarning(time.Now().Add(-85 * time.Second)))
	s.awaitStage(hurried, record.Drained)
	s.expectPod(relaxed.ID, "running")
	s.expect(!unmarked.Load(), "a pod was evicted before its node was marked")
}
