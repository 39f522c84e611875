package record_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/provider/aws/names"
	"nodekit.dev/nodekit/nth/internal/record"
)

var marker = names.AWS{}.Marker()

var (
	now   = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	marks = record.Marks{Taint: corev1.TaintEffectNoSchedule, ExcludeFromLoadBalancers: true}
)

func annotated(text string) *corev1.Node {
	node := &corev1.Node{}
	node.Annotations = map[string]string{record.Annotation: text}
	return node
}

func TestVersion1IsRead(t *testing.T) {
	const text = `{"version":1,"notices":[
		{"id":"draining","origin":"imds","kind":"SPOT_ITN","deadline":"2026-03-01T12:02:00Z","stage":"Draining"},
		{"id":"due","stage":"Scheduled","due":"2026-03-01T12:00:00Z"}, {"id":"early","stage":"Scheduled","due":"2026-03-01T12:00:01Z"},
		{"id":"failed","stage":"Failed"}, {"id":"done","stage":"Drained","due":"2026-03-01T11:00:00Z"}, {"id":"untainted","stage":"Drained","owesTaint":true}]}`
	unfinished := record.Read(annotated(text)).Unfinished(now)
	first := notice.Notice{ID: "draining", Origin: "imds", Kind: notice.Spot, Deadline: now.Add(2 * time.Minute)}
	if len(unfinished) != 4 || unfinished[0] != first || unfinished[1].ID != "due" || unfinished[2].ID != "failed" || unfinished[3].ID != "untainted" {
		t.Errorf("unfinished: %+v", unfinished)
	}
	for _, other := range []string{"damaged", strings.Replace(text, ":1,", ":2,", 1)} {
		node := annotated(other)
		marker.Begin(node, first, marks, now)
		if !node.Spec.Unschedulable || len(record.Read(node).Unfinished(now)) != 1 {
			t.Errorf("over %.20q: %v", other, node)
		}
	}
}

func TestEndingUndoesOnlyWhatNothingElseNeeds(t *testing.T) {
	theirs := corev1.Taint{Key: "aws-node-termination-handler/rebalance-recommendation", Value: "theirs"}
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{theirs}}}
	for _, n := range []notice.Notice{{ID: "a", Kind: notice.Maintenance}, {ID: "b", Kind: notice.Maintenance}, {ID: "c", Kind: notice.Rebalance}} {
		marker.Begin(node, n, marks, now)
	}
	for _, c := range []struct {
		id     string
		taints int
		held   bool
	}{{"a", 2, true}, {"b", 1, true}, {"c", 1, false}} {
		marker.Withdraw(node, notice.Notice{ID: c.id})
		if len(node.Spec.Taints) != c.taints || node.Spec.Taints[0] != theirs || node.Spec.Unschedulable != c.held || (len(node.Labels) > 0) != c.held {
			t.Errorf("after %s: %v %v", c.id, node.Spec, node.Labels)
		}
	}
	marker.Begin(node, notice.Notice{ID: "a"}, marks, now)
	if node.Spec.Unschedulable {
		t.Error("an ended notice was acted on again")
	}
}

func TestARevisionReplacesWhatIsScheduled(t *testing.T) {
	node := &corev1.Node{}
	record.Schedule(node, notice.Notice{ID: "a", Series: "s"}, now, "")
	record.Schedule(node, notice.Notice{ID: "b", Series: "s"}, now.Add(time.Hour), "")
	if entries := record.Read(node).Entries; len(entries) != 1 || len(record.Read(node).Unfinished(now)) > 0 {
		t.Errorf("entries: %+v", entries)
	}
}

func TestTheRecordStaysSmallAndKeepsUnfinishedWork(t *testing.T) {
	node := &corev1.Node{}
	marker.Begin(node, notice.Notice{ID: strings.Repeat("x", 70), Kind: notice.Spot}, marks, now)
	for i := range 100 {
		id := fmt.Sprint(i)
		marker.Begin(node, notice.Notice{ID: id}, marks, now)
		record.Conclude(node, id, record.Outcome{Stage: record.Drained})
	}
	if n := len(record.Read(node).Entries); n != 16 || len(record.Read(node).Unfinished(now)) != 1 || node.Spec.Taints[0].Value != strings.Repeat("x", 63) {
		t.Errorf("%d entries, unfinished %v, taints %v", n, record.Read(node).Unfinished(now), node.Spec.Taints)
	}
}

func TestAnOverruledNoticeNoLongerHoldsTheNode(t *testing.T) {
	for _, noticed := range []bool{true, false} {
		node := &corev1.Node{}
		marker.Begin(node, notice.Notice{ID: "old", Kind: notice.Rebalance}, marks, now)
		record.Conclude(node, "old", record.Outcome{Stage: record.Drained})
		node.Spec.Unschedulable = false
		if noticed {
			record.AcceptUncordon(node)
		}
		marker.Begin(node, notice.Notice{ID: "new", Kind: notice.Maintenance, Reboot: true}, marks, now)
		marker.Booted(node, now.Add(time.Hour))
		if node.Spec.Unschedulable || len(node.Labels) > 0 {
			t.Errorf("after the reboot: %v %v", node.Spec, node.Labels)
		}
	}
}

func TestTheEndOfASeriesMayOvertakeItsBeginning(t *testing.T) {
	node := &corev1.Node{}
	marker.Withdraw(node, notice.Notice{ID: "closed", Series: "s", Start: now})
	marker.Begin(node, notice.Notice{ID: "opened", Series: "s", Start: now.Add(-time.Hour)}, marks, now)
	if node.Spec.Unschedulable {
		t.Error("an event that is over was acted on")
	}
	marker.Begin(node, notice.Notice{ID: "reopened", Series: "s", Start: now.Add(time.Hour)}, marks, now)
	if !node.Spec.Unschedulable {
		t.Error("a later revision was ignored")
	}
}

func TestASparedNodeFollowsItsEventAndOutlastsOtherReboots(t *testing.T) {
	node, n := &corev1.Node{}, notice.Notice{ID: "a", Kind: notice.Maintenance, Reboot: true, Deadline: now.AddDate(0, 0, 20)}
	marker.Begin(node, n, marks, now)
	record.Conclude(node, n.ID, record.Outcome{Stage: record.Scheduled, Due: n.Deadline})
	marker.Booted(node, now.Add(time.Hour))
	if !node.Spec.Unschedulable {
		t.Error("a reboot cancelled a drain that is still to come")
	}
	n.Deadline = now.AddDate(0, 0, 10)
	marker.Begin(node, n, marks, n.Deadline)
	if e := record.Read(node).Find(n.ID); !e.Deadline.Equal(n.Deadline) || !e.CordonedAt.Equal(n.Deadline) {
		t.Errorf("the entry is %+v", e)
	}
}

func TestANoticeThatAnEarlierVersionEndedAtAnyRebootCountsAgain(t *testing.T) {
	const text = `{"version":1,"notices":[{"id":"a","stage":"Ended","reason":"the node has rebooted"}]}`
	for n, want := range map[notice.Notice]bool{
		{ID: "a", Deadline: now.Add(-time.Hour)}:                   true,
		{ID: "a", Deadline: now.Add(time.Hour), Deferrable: true}:  true,
		{ID: "a", Deadline: now.Add(-time.Hour), Deferrable: true}: false,
	} {
		node := annotated(text)
		record.Revive(node, n, now)
		marker.Begin(node, n, marks, now)
		if node.Spec.Unschedulable != want {
			t.Errorf("%+v: cordoned is %t", n, node.Spec.Unschedulable)
		}
	}
}

func TestAnUncordonedNodeIsDrainedAgainOnlyWhenItsNoticeIsUrgent(t *testing.T) {
	node, n, urgent := &corev1.Node{}, notice.Notice{ID: "a", Kind: notice.Maintenance}, now.Add(time.Hour)
	marker.Begin(node, n, marks, now)
	record.Conclude(node, n.ID, record.Outcome{Stage: record.Drained})
	node.Spec.Unschedulable = false
	record.AcceptUncordon(node)
	record.Rearm(node, func(notice.Notice) time.Time { return urgent }, now)
	if !record.Wait(node, n, urgent) || record.PositionOf(node, "").Waiter != nil || len(record.Read(node).Unfinished(now)) > 0 {
		t.Errorf("the notice is acted on early: %v", node.Annotations)
	}
	if len(record.Read(node).Unfinished(urgent)) != 1 {
		t.Errorf("the notice is forgotten: %v", node.Annotations)
	}
}

func TestALateWithdrawalLeavesALaterRevision(t *testing.T) {
	node := &corev1.Node{}
	record.Schedule(node, notice.Notice{ID: "reopened", Series: "s", Start: now}, now, "")
	marker.Withdraw(node, notice.Notice{ID: "closed", Series: "s", Start: now.Add(-time.Hour)})
	if len(record.Read(node).Unfinished(now)) != 1 {
		t.Errorf("the record is %v", node.Annotations)
	}
}

func TestAWebhookIsSentByWhoeverTookItInHand(t *testing.T) {
	node := &corev1.Node{}
	record.Marker{}.Begin(node, notice.Notice{ID: "a", Kind: notice.Spot}, record.Marks{}, now)
	first, repeated := record.ClaimWebhook(node, "a", false, now), record.ClaimWebhook(node, "a", false, now)
	if another := record.ClaimWebhook(node, "a", false, now.Add(time.Nanosecond)); !first || !repeated || another {
		t.Errorf("the first edit sends: %t, its repetition: %t, another's: %t", first, repeated, another)
	}
}

func TestOnlyDraining(t *testing.T) {
	ids := map[string]bool{"a": true}
	begin := func(node *corev1.Node, id string) {
		record.Marker{}.Begin(node, notice.Notice{ID: id, Kind: notice.Spot, Description: `"stage":"Draining"`}, record.Marks{}, now)
	}
	for name, change := range map[string]func(*corev1.Node){
		"nothing":          func(*corev1.Node) {},
		"another notice":   func(node *corev1.Node) { begin(node, "b") },
		"a failure":        func(node *corev1.Node) { record.Conclude(node, "a", record.Outcome{Stage: record.Failed}) },
		"marks that wait":  func(node *corev1.Node) { record.OweMarks(node, "a") },
		"a webhook is out": func(node *corev1.Node) { record.ClaimWebhook(node, "a", false, now) },
	} {
		node := &corev1.Node{}
		begin(node, "a")
		change(node)
		if got := record.OnlyDraining(node, ids); got != (name == "nothing") || record.OnlyDraining(node, map[string]bool{"c": true}) {
			t.Errorf("after %s: %t", name, got)
		}
	}
}
