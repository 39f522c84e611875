package admission

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nth/internal/record"
)

// waiter is a node in line.
type waiter struct {
	node  *corev1.Node
	entry *record.Entry
}

// line returns the nodes that wait, earliest deadline first, and those that have had their turn and are still out of service.
func line(all []*corev1.Node, origin string) (waiting []waiter, taken []*corev1.Node) {
	for _, node := range all {
		position := record.PositionOf(node, origin)
		if position.Taken {
			taken = append(taken, node)
		}
		if position.Waiter != nil {
			waiting = append(waiting, waiter{node, position.Waiter})
		}
	}
	slices.SortFunc(waiting, func(a, b waiter) int {
		return cmp.Or(a.entry.Rank().Compare(b.entry.Rank()), cmp.Compare(a.node.Name, b.node.Name))
	})
	return waiting, taken
}

func limits(most intstr.IntOrString, nodes int) []*disruption.Limit {
	return []*disruption.Limit{{
		Name: "the termination handler's MAX_UNAVAILABLE", Max: disruption.MaxUnavailable(&most, nodes), Selects: func(*corev1.Node) bool { return true },
	}}
}

// otherWork names the work that the Node itself shows to be under way on it. That can be seen with no right to the slots.
func otherWork(node *corev1.Node) string {
	if d, found := lifecycle.UnderMaintenance(node); found {
		return node.Name + " is held by Maintenance " + d.Cause
	}
	if owner := record.OtherCordon(node); owner != "" {
		return node.Name + " is cordoned by " + owner
	}
	return ""
}

// blockers says what keeps each waiter from its turn, or "" if nothing does. Every handler that sees
// the same Nodes comes to the same answers, so each leaves room for the nodes that are ahead of its own.
// replicas is asked about each node for which the count has room.
func blockers(all []*corev1.Node, slots disruption.Slots, waiting []waiter, most intstr.IntOrString, replicas func(waiter, *disruption.Count) string) map[types.UID]string {
	answers, shared := map[types.UID]string{}, limits(most, len(all))
	promised := disruption.Slots{}
	maps.Copy(promised, slots)
	count := disruption.NewCount(all, promised)
	for _, w := range waiting {
		if record.Held(w.node) {
			answers[w.node.UID] = ""
			continue
		}
		answers[w.node.UID] = cmp.Or(otherWork(w.node), count.Blocker(disruption.Request{Node: w.node, Limits: shared}, false).Message)
		if answers[w.node.UID] == "" {
			answers[w.node.UID] = replicas(w, count)
		}
		if answers[w.node.UID] == "" {
			promised[w.node.UID] = &disruption.Slot{Holder: disruption.Holder{Kind: "an earlier", Name: "notice"}}
			count = disruption.NewCount(all, promised)
		}
	}
	return answers
}
