package disruption

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// unavailable is the index's key for the nodes that are excluded, or are out of service even without a slot.
const unavailable = "unavailable"

// IndexNode is an Index for a cache of Nodes. With it, a Sync need not look at the nodes that are in service.
func IndexNode(node *corev1.Node) string {
	_, out := OutageOf(node, nil)
	if out || Excluded(node) {
		return unavailable
	}
	return ""
}

// listNodes returns at least the nodes that are unavailable.
func (l *Ledger) listNodes() []*corev1.Node {
	if l.nodesIndexed {
		return l.nodes.Indexed(unavailable)
	}
	return l.nodes.List()
}

// withNodesOf adds the slots' nodes to those from listNodes.
func (l *Ledger) withNodesOf(slots Slots, listed []*corev1.Node) []*corev1.Node {
	if !l.nodesIndexed {
		return listed
	}
	byUID := make(map[types.UID]*corev1.Node, len(slots)+len(listed))
	for uid, slot := range slots {
		byUID[uid] = l.nodeOf(slot)
		// A slot counts by its UID, so only a look at every Node shows that this one's is gone.
		if byUID[uid] == nil {
			return l.nodes.List()
		}
	}
	for _, node := range listed {
		byUID[node.UID] = node
	}
	return slices.Collect(maps.Values(byUID))
}
