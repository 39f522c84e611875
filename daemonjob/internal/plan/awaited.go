package plan

import (
	"slices"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/kube/status"
	"nodekit.dev/nodekit/internal/node/lifecycle"
)

const howToName = "Move it to nodekit's namespace, or have this one added to the chart's lifecycle.namespaces."

// explainAwaited tells a job that asks nodes to wait for it whether they will.
func (p *planner) explainAwaited() {
	s, gates := p.status, lifecycle.Gates(p.Job)
	s.WasGate = p.forNewNodes()
	const kind = djv1.ConditionAwaited
	s.Conditions = slices.DeleteFunc(s.Conditions, func(c status.Condition) bool { return c.Type == kind })
	var c status.Condition
	switch {
	case !gates && !p.spec.Triggers.AtStep():
		return
	case !p.Named && p.hook():
		c = status.False(kind, unnamedHook.Reason, unnamedHook.Message)
	case !p.Named:
		c = status.False(kind, djv1.ReasonNamespaceNotNamed, "No node waits for this job. "+howToName)
	case gates && !p.spec.Triggers.OnJoin:
		c = status.False(kind, djv1.ReasonNoJoinTrigger, "The joining nodes that this job selects stay closed. "+jobstate.NoJoinTrigger)
	case gates:
		c = status.True(kind, djv1.ReasonGate, "A joining node takes no workloads until this job has succeeded there.")
	case p.hook():
		c = status.True(kind, djv1.ReasonMaintenance, "A node under maintenance waits for this job, and the Maintenance halts if it fails.")
	default:
		c = status.True(kind, djv1.ReasonTermination, "A leaving node waits for this job, within its deadline.")
	}
	c.ObservedGeneration = p.Job.Generation
	s.Conditions = append(s.Conditions, status.Conditions(p.Job.Status.Conditions, p.now().Time, c)...)
}
