package plan

import (
	"cmp"
	"slices"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// consider has every Maintenance that selects the node count it, and lets the oldest that wants it ask for it.
// settled is set if the node is in service with no run, and its standings say all that is known of it.
func (n *node) consider() (standings []standing, settled bool) {
	n.spec.Done = slices.DeleteFunc(n.spec.Done, func(d v1alpha1.FinishedRun) bool { return n.byUID[d.MaintenanceUID] == nil })
	n.spec.Interrupted = slices.DeleteFunc(n.spec.Interrupted, func(i v1alpha1.InterruptedRun) bool { return n.byUID[i.MaintenanceUID] == nil })
	n.spec.Sentinels = nil
	standings, doubts := make([]standing, len(n.all)), make([]disruption.Blocker, len(n.all))
	settled = n.rank != outOfService && n.spec.Run == nil
	for i, m := range n.all {
		standings[i], doubts[i] = n.standing(m)
		settled = settled && doubts[i].Message == ""
	}
	if settled && n.mayPassOver(standings) {
		n.passOver(standings)
		return standings, true
	}
	for i, m := range n.all {
		due, doubt := standings[i].due, doubts[i]
		if due && !n.runs(m) {
			doubt = n.tryStart(m)
			// A limit that refuses one node in service refuses all that are tried after it. This node goes on asking, and so shows when that ends.
			m.limitReached = m.limitReached || doubt.LimitReached && n.rank != outOfService
		}
		switch {
		case n.runs(m):
			m.tally.addActive(n)
		case due || doubt.Message != "":
			m.tally.addWaiting(n, due, doubt)
		default:
			m.tally.add(standings[i])
		}
	}
	return standings, settled
}

// standing also says why it isn't known whether the node is due, if it isn't.
func (n *node) standing(m *maintenance) (standing, disruption.Blocker) {
	selected := m.selects(n.Node)
	due, doubt := n.due(m, selected)
	s := standing{due: due, excluded: selected && disruption.Excluded(n.Node), sizesLimit: m.sizesLimit(n.Node)}
	s.done = !s.due && !s.excluded && (selected && m.Status.CompletionTime == nil || n.finished(m) != nil)
	return s, doubt
}

func (n *node) runs(m *maintenance) bool {
	return n.spec.Run != nil && n.spec.Run.MaintenanceUID == m.UID
}

func (n *node) finished(m *maintenance) *v1alpha1.FinishedRun {
	if i := slices.IndexFunc(n.spec.Done, func(d v1alpha1.FinishedRun) bool { return d.MaintenanceUID == m.UID }); i >= 0 {
		return &n.spec.Done[i]
	}
	return nil
}

// due tells whether the node needs the Maintenance, or why that isn't known.
func (n *node) due(m *maintenance, selected bool) (bool, disruption.Blocker) {
	done := n.finished(m)
	if !selected || disruption.Excluded(n.Node) || m.Spec.Sentinel == nil {
		return selected && !disruption.Excluded(n.Node) && done == nil && m.Status.CompletionTime == nil, disruption.Blocker{}
	}
	request := v1alpha1.SentinelRequest{ID: digest(m.UID, *m.Spec.Sentinel), Sentinel: *m.Spec.Sentinel}
	if done != nil {
		request.ID = digest(request.ID, done.Run)
	}
	n.spec.Sentinels = append(n.spec.Sentinels, request)
	i := slices.IndexFunc(n.report.Sentinels, func(r v1alpha1.SentinelReport) bool {
		return r.ID == request.ID && r.BootID == n.Status.NodeInfo.BootID
	})
	if since, down := n.AgentsDown[n.Name]; down {
		return false, disruption.Blocker{Message: n.noAgent(), Since: since}
	}
	if i < 0 {
		return false, disruption.Blocker{Message: "waiting for the agent of " + n.Name + " to look at the sentinel"}
	}
	switch report := n.report.Sentinels[i]; {
	case report.Error != "":
		return false, m.tally.sentinelFails("the sentinel of " + n.Name + " can't be read: " + report.Error)
	case done == nil:
		return report.Set, disruption.Blocker{}
	// A sentinel that the maintenance doesn't clear would otherwise reboot the node for ever.
	case report.Set && done.Retry == m.Spec.Retry:
		return false, m.tally.sentinelFails("the sentinel of " + n.Name + " is still set after its maintenance; clear it, or change spec.retry to run again")
	case n.runs(m):
		return false, disruption.Blocker{}
	}
	n.spec.Done = slices.DeleteFunc(n.spec.Done, func(d v1alpha1.FinishedRun) bool { return d.MaintenanceUID == m.UID })
	return false, disruption.Blocker{Message: "waiting for the agent of " + n.Name + " to look at the sentinel"}
}

func (n *node) noAgent() string { return n.Name + " has no Ready nodekit-nodecfg-agent pod" }

// tryStart begins a run, or returns what is in the way. That is empty if the whole Maintenance stands still.
func (n *node) tryStart(m *maintenance) disruption.Blocker {
	if m.standsStill() {
		return disruption.Blocker{}
	}
	if b := n.obstacle(m); b.Message != "" {
		return b
	}
	request := disruption.Request{Node: n.Node, Holder: m.holder(), Limits: []*disruption.Limit{n.limitOf(m)}, AwaitHeartbeat: m.endsWithJob()}
	if m.Spec.DryRun {
		n.freshCheck(m, dryRunCheck)
		return n.count().Blocker(request, false)
	}
	n.requestedBy = m.Name
	n.plan.Requests = append(n.plan.Requests, request)
	answer := n.Answers[n.UID]
	if answer.Slot == nil || answer.Begun || answer.Slot.Holder != m.holder() || !n.freshCheck(m, clearFor) {
		return answer.Blocker
	}
	n.spec.Run = &v1alpha1.Run{
		Maintenance: m.Name, MaintenanceUID: m.UID, ID: digest(m.UID, n.UID, n.Now.UnixNano()), Step: v1alpha1.StepCordoning, Since: n.now(),
		Labels: labelChanges(n.Node, m.Spec.LabelsBefore),
	}
	for _, earlier := range n.spec.Interrupted {
		if earlier.MaintenanceUID == m.UID && earlier.BootID != n.Status.NodeInfo.BootID {
			n.spec.Run.BootID = earlier.BootID
		}
	}
	return disruption.Blocker{}
}

// obstacle is what keeps the node from asking for a slot.
func (n *node) obstacle(m *maintenance) disruption.Blocker {
	agentDownSince, agentDown := n.AgentsDown[n.Name]
	switch {
	case m.missingJob != "":
		return disruption.Blocker{Message: m.missingJob}
	case n.spec.Run != nil:
		return disruption.Blocker{Message: n.Name + " is under Maintenance " + n.spec.Run.Maintenance, Since: n.spec.Run.Since.Time}
	case n.requestedBy != "":
		return disruption.Blocker{Message: n.Name + " is to have Maintenance " + n.requestedBy + " first"}
	// The end of a run has to be on record before the next begins.
	case n.state != nil && n.state.Spec.Run != nil:
		return disruption.Blocker{Message: n.Name + " is finishing Maintenance " + n.state.Spec.Run.Maintenance}
	case lifecycle.Preparing(n.Node):
		return disruption.Blocker{Message: n.Name + " is still joining", Since: n.CreationTimestamp.Time}
	case agentDown && m.Spec.Reboot != nil:
		return disruption.Blocker{Message: n.noAgent(), Since: agentDownSince}
	}
	return cmp.Or(disruption.Blocker{Message: n.untolerated(m)}, n.lastBlocker(m))
}

func (p *planner) count() *disruption.Count {
	if p.counted == nil {
		p.counted = disruption.NewCount(p.out, p.Slots)
	}
	return p.counted
}
