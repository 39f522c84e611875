package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// Summary is what becomes of a Maintenance.
type Summary struct {
	Maintenance *v1alpha1.Maintenance
	// Status has conditions with no times.
	Status v1alpha1.MaintenanceStatus
}

// tally gathers a Maintenance's nodes.
type tally struct {
	// next has as many of the waiting nodes as the status can list.
	active, next            []v1alpha1.NodeStep
	waiting, done, excluded int
	// due counts the waiting nodes that are known to need it.
	due int
	// blocker is the newest of those that hold up the waiting nodes.
	blocker       disruption.Blocker
	sentinelFault string
	// stalled describes a node whose step has lasted too long.
	stalled string
}

// add counts a node without listing it.
func (t *tally) add(s standing) {
	switch {
	case s.due:
		t.due++
		t.waiting++
	case s.done:
		t.done++
	case s.excluded:
		t.excluded++
	}
}

func (t *tally) addActive(n *node) {
	run := n.spec.Run
	// A step that can't be stored is planned afresh each time, and so never grows old by itself.
	failure := n.WriteErrors[n.Name]
	step := v1alpha1.NodeStep{Node: n.Name, NodeUID: n.UID, Step: run.Step, Message: cmp.Or(failure.Message, run.Message)}
	t.active = append(t.active, step)
	if n.reached(timing.Earliest(run.Since.Time, failure.Since).Add(disruption.StalledAfter)) {
		t.stalled = cmp.Or(t.stalled, describe(step))
	}
}

func (t *tally) addWaiting(n *node, due bool, b disruption.Blocker) {
	if due {
		t.due++
	}
	t.waiting++
	if len(t.next) < v1alpha1.MaxListedNodes {
		t.next = append(t.next, v1alpha1.NodeStep{Node: n.Name, Message: wording.ClipTo(b.Message, 300)})
	}
	if b.Message != "" && (t.blocker.Message == "" || b.Since.After(t.blocker.Since)) {
		t.blocker = b
	}
}

func (t *tally) sentinelFails(message string) disruption.Blocker {
	t.sentinelFault = cmp.Or(t.sentinelFault, message)
	return disruption.Blocker{Message: message}
}

func describe(step v1alpha1.NodeStep) string {
	return strings.TrimSuffix(fmt.Sprintf("%s is at %s: %s", step.Node, step.Step, step.Message), ": ")
}

func (p *planner) summary(m *maintenance) Summary {
	t := &m.tally
	s := v1alpha1.MaintenanceStatus{
		ObservedGeneration: m.Generation, Halt: m.halt, CompletionTime: m.Status.CompletionTime,
		Done: int32(t.done), Active: int32(len(t.active)), Waiting: int32(t.waiting), Order: slices.Concat(t.active, t.next),
	}
	s.Nodes, s.Order = s.Done+s.Active+s.Waiting, s.Order[:min(len(s.Order), v1alpha1.MaxListedNodes)]
	reason, message := p.explain(m, &s)
	if reason == v1alpha1.ReasonComplete {
		s.CompletionTime = cmp.Or(s.CompletionTime, new(p.now()))
	}
	degraded := slices.Contains([]string{v1alpha1.ReasonInvalid, v1alpha1.ReasonHalted, v1alpha1.ReasonStalled, v1alpha1.ReasonSentinelFailed}, reason)
	condition := func(kind string, isTrue bool) {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, ObservedGeneration: m.Generation}
		if isTrue {
			c.Status = metav1.ConditionTrue
		}
		if isTrue || kind == v1alpha1.ConditionComplete {
			c.Message = message
		}
		s.Conditions = append(s.Conditions, c)
	}
	condition(v1alpha1.ConditionComplete, reason == v1alpha1.ReasonComplete)
	condition(v1alpha1.ConditionDegraded, degraded)
	p.notifyOfReason(m, &s)
	return Summary{m.Maintenance, s}
}

func (p *planner) explain(m *maintenance, s *v1alpha1.MaintenanceStatus) (reason, message string) {
	t := &m.tally
	progress := fmt.Sprintf("%d of %d nodes are done", s.Done, s.Nodes)
	if t.excluded > 0 {
		progress += fmt.Sprintf(", leaving out %d with the label %s", t.excluded, disruption.ExcludeLabel)
	}
	switch {
	case s.CompletionTime != nil:
		return v1alpha1.ReasonComplete, progress
	case m.fault != "":
		return v1alpha1.ReasonInvalid, m.fault
	case m.halt != nil:
		return v1alpha1.ReasonHalted, fmt.Sprintf("%s, and %s failed (%s): %s; mend the cause and change spec.retry to go on, or delete the Maintenance to give its nodes back",
			progress, m.halt.Node, m.halt.Reason, strings.TrimSuffix(m.halt.Message, "."))
	case t.stalled != "":
		return v1alpha1.ReasonStalled, progress + "; " + t.stalled + "; " + disruption.Advice
	case t.sentinelFault != "":
		return v1alpha1.ReasonSentinelFailed, progress + "; " + wording.Clip(t.sentinelFault)
	case s.Active > 0:
		return v1alpha1.ReasonRunning, progress + "; " + describe(t.active[0])
	case s.Nodes == 0 && m.Spec.NodeSelector == nil && len(m.names) == 0:
		return v1alpha1.ReasonNoNodes, "it has no spec.nodeSelector, and so selects no node; {} selects them all"
	case s.Nodes == 0:
		return v1alpha1.ReasonNoNodes, "no node matches spec.nodeSelector and spec.nodeNames, leaving out those that are excluded, or newer than a Maintenance that runs once"
	case m.Spec.DryRun:
		return v1alpha1.ReasonDryRun, fmt.Sprintf("%d of %d nodes would be maintained, at most %d at a time, in the order of status.order", t.due, s.Nodes, p.limitOf(m).Max)
	case s.Waiting == 0 && m.Spec.Sentinel != nil:
		return v1alpha1.ReasonStandby, fmt.Sprintf("none of its %d nodes needs maintenance", s.Nodes)
	case s.Waiting == 0:
		return v1alpha1.ReasonComplete, progress
	case m.Spec.Paused:
		return v1alpha1.ReasonPaused, progress + "; unset spec.paused to go on"
	case !m.opens.IsZero() && t.due > 0:
		return v1alpha1.ReasonOutsideWindow, progress + "; the window opens on " + m.opens.Format("Monday 2 January at 15:04 MST")
	case t.blocker.Message == "":
		return v1alpha1.ReasonRunning, progress
	case p.reached(p.dated(m, t.blocker).StallsAt()):
		return v1alpha1.ReasonStalled, progress + "; " + t.blocker.Message + "; " + disruption.Advice
	}
	return v1alpha1.ReasonBlocked, progress + "; " + t.blocker.Message
}

// dated gives a blocker with no time of its own the time when it was first seen, so that it stalls too.
func (p *planner) dated(m *maintenance, b disruption.Blocker) disruption.Blocker {
	if b.Since.IsZero() {
		b.Since = p.Now
		if last := p.Undated[m.UID]; last.Message == b.Message {
			b = last
		}
		p.plan.Undated[m.UID] = b
	}
	return b
}
