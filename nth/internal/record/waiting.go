package record

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/nth/internal/notice"
)

// kindsThatCanWait are the kinds of notice that may leave time to spare.
var kindsThatCanWait = []notice.Kind{notice.Maintenance, notice.Rebalance, notice.Pause}

// Wait puts a notice in line for the node's turn, until due if that is not zero. It tells whether the work is to wait.
// It is not if the notice is settled or has its turn, or if the handler has the node out of service already.
func Wait(node *corev1.Node, n notice.Notice, due time.Time) bool {
	r := Read(node)
	held := node.Spec.Unschedulable && r.AnyActive(Entry.holds)
	e := r.enter(n)
	switch {
	case e.Stage.Settled(), e.Stage == Admitted, held:
		return false
	case e.Overruled && e.Stage == Scheduled:
		// Someone wants the node in service for as long as it can be.
	case e.Stage == Waiting:
		// A notice that is heard again keeps its place.
		n.Sent = e.Sent
	default:
		e.Stage, e.Reason, e.CordonedAt, e.Overruled = Waiting, "", time.Time{}, false
	}
	e.Notice, e.Due = n, due
	r.write(node)
	return true
}

// Position is where a node stands in the line to go out of service.
type Position struct {
	// Taken is set while the node is out of service for a notice that had, or might have had, time to spare.
	Taken bool
	// Waiter is the most pressing notice that waits, or nil.
	Waiter *Entry
}

// PositionOf goes by the notices of one origin.
func PositionOf(node *corev1.Node, origin string) (p Position) {
	// It is asked of every node in a storm of spot warnings.
	if !slices.ContainsFunc(kindsThatCanWait, func(k notice.Kind) bool { return strings.Contains(node.Annotations[Annotation], string(k)) }) {
		return p
	}
	for _, e := range Read(node).Entries {
		switch {
		case e.Origin != origin:
		case e.Stage == Waiting && (p.Waiter == nil || e.Rank().Before(p.Waiter.Rank())):
			p.Waiter = &e
		case e.Stage == Admitted, e.holds() && slices.Contains(kindsThatCanWait, e.Kind):
			p.Taken = true
		}
	}
	return p
}

// Held tells whether some notice keeps the node cordoned, or is about to.
func Held(node *corev1.Node) bool {
	return node.Spec.Unschedulable && Read(node).AnyActive(func(e Entry) bool { return e.holds() || e.Stage == Admitted })
}

// Claim cordons a waiting node, so that everyone else counts it from now on.
func Claim(node *corev1.Node) {
	r := Read(node)
	if !node.Spec.Unschedulable {
		r.overrule(node)
	}
	r.changeWaiting(node, func(e *Entry) {
		e.Claimed = true
		cordon.Add(node, cordonOwner, string(e.Kind))
	})
}

// Admit gives the node its turn, if its claim still stands.
func Admit(node *corev1.Node) {
	Read(node).changeWaiting(node, func(e *Entry) {
		if e.Claimed {
			e.Stage, e.Reason = Admitted, ""
		}
	})
}

// Block says what a waiting node waits for, and gives up any claim.
func (m Marker) Block(node *corev1.Node, blocker string) {
	r, claimed := Read(node), false
	r.changeWaiting(node, func(e *Entry) { claimed, e.Claimed, e.Reason = claimed || e.Claimed, false, shorten(blocker) })
	if claimed {
		m.unmark(&r, node)
		r.write(node)
	}
}

func (r Record) changeWaiting(node *corev1.Node, change func(*Entry)) {
	for i := range r.Entries {
		if r.Entries[i].Stage == Waiting {
			change(&r.Entries[i])
			r.write(node)
		}
	}
}

// OtherCordon returns the owner of a cordon that someone has given a name, or "".
func OtherCordon(node *corev1.Node) string {
	for _, c := range cordon.All(node) {
		if node.Spec.Unschedulable && c.Owner != cordonOwner && c.Owner != "earlier" {
			return c.Owner
		}
	}
	return ""
}

// Inherit gives one origin's notices to another.
func Inherit(node *corev1.Node, from, to string) {
	r := Read(node)
	for i := range r.Entries {
		if r.Entries[i].Origin == from {
			r.Entries[i].Origin = to
			r.write(node)
		}
	}
}
