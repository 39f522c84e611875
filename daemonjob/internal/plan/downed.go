package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/timing"
)

// aftermath is how long after its work a node's going down is put down to the job. Kubernetes takes most of a minute to notice a dead node.
const aftermath = 2 * time.Minute

// paced reports whether the job limits how many nodes work at once.
func (p *planner) paced() bool { return p.work.Parallelism != nil || p.spec.Canary != nil }

// notReadySince is zero for a node that is Ready. Unlike downSince, it does not depend on what the job tolerates.
func notReadySince(node *corev1.Node) time.Time {
	if c, found := lifecycle.ReadyCondition(node); found && c.Status != corev1.ConditionTrue {
		return timing.Latest(c.LastTransitionTime.Time, node.CreationTimestamp.Time)
	}
	return time.Time{}
}

// noteDowned records that the job may have taken the node down. The record outlasts the run, and later changes of the Ready condition.
func (p *planner) noteDowned(n *node) {
	since := notReadySince(n.object)
	switch {
	case since.IsZero() || disruption.Excluded(n.object):
		n.Downed = false
	case p.frozen || !p.paced() || n.Joining || n.WasNotReady && !n.down():
	case n.Open != nil || n.Attempts > 0 && !n.Phase.Finished():
		n.Downed = true
	case since.Before(timing.Latest(timeOf(n.FinishedAt), timeOf(n.LastSuccessAt)).Add(aftermath)):
		n.Downed = true
	}
}

// downedNodes returns the nodes that take up parallelism only by being down.
func (p *planner) downedNodes() []*node {
	if p.work.Parallelism == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.object == nil || !n.Downed || n.atWork() || n.betweenRetries() })
}

func (p *planner) awaitDowned(nodes []*node) {
	for _, n := range nodes {
		p.await(n.name+" went down under this job, and keeps its slot until it is Ready", notReadySince(n.object))
	}
}
