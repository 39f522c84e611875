package plan

import (
	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// rank orders the nodes as they are tried.
type rank int8

// Nodes that are out of service already come first, since they would block the others.
const (
	outOfService rank = iota
	worker
	controlPlane
)

func rankOf(node *corev1.Node, slots disruption.Slots) rank {
	switch _, out := disruption.OutageOf(node, slots); {
	case out:
		return outOfService
	case disruption.ControlPlane(node):
		return controlPlane
	}
	return worker
}

// standing is what one Maintenance makes of a node that it is not at work on. It follows from
// the Node, its state, whether its agent is up and the Maintenance's version, and from nothing else.
type standing struct {
	// At most one of these is set.
	due, done, excluded bool
	// sizesLimit is set if the node is one of those that maxUnavailable is a percentage of.
	sizesLimit bool
}

// mayPassOver tells whether a node that is in service needs only to be counted. So a long queue asks for no more slots than its head does.
func (p *planner) mayPassOver(standings []standing) bool {
	for i, s := range standings {
		if s.due && !p.all[i].onlyCounts() {
			return false
		}
	}
	return true
}

func (p *planner) passOver(standings []standing) {
	for i, s := range standings {
		p.all[i].tally.add(s)
	}
}

// onlyCounts tells whether the further nodes that are in service can neither start nor be listed in the status.
func (m *maintenance) onlyCounts() bool {
	return len(m.tally.next) == v1alpha1.MaxListedNodes && (m.limitReached || m.Spec.DryRun || m.standsStill())
}
