package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
	"nodekit.dev/nodekit/nodecfg/internal/kubeproxy"
	"nodekit.dev/nodekit/nodecfg/internal/marks"
)

type editKey struct {
	node *corev1.Node
	// marks is nil to leave the labels and taints as they are.
	marks  *mergedLayers
	cordon bool
	// mayEvict allows new NoExecute taints.
	mayEvict bool
}

// edit is a change to a Node. Its node is nil if nothing needs to change.
type edit struct {
	node     *corev1.Node
	repaired []string
}

func (n *node) cordoned() bool {
	return n.Spec.Unschedulable && cordon.Has(n.Node, v1alpha1.CordonOwner)
}

// stillDraining is false at first, so that the slot is on record before the node is cordoned.
func (n *node) stillDraining() bool {
	return n.wasDraining() && n.spec.Progress.Phase == v1alpha1.Draining
}

func (n *node) drain() (drains.Drain, bool) {
	return drains.Drain{Node: n.Name, ID: idOf(n.spec.Next)}, n.stillDraining() && n.cordoned()
}

func (n *node) edit() edit {
	key := editKey{node: n.Node, cordon: n.stillDraining() || n.spec.Drained && !n.watched(), mayEvict: n.mayEvict()}
	switch {
	case n.soaking():
		key.marks = n.planner.mergeLayers(n.spec.Record.Attempt.Layers)
	// A node whose state was deleted keeps its marks until it is known what it has. Those of a soak that failed have to go.
	case n.spec.Record.Revision != "" || len(n.entries) == 0 || n.state != nil && n.state.Spec.Soak != nil && !n.state.Spec.Soak.Since.IsZero():
		key.marks = n.planner.mergeLayers(n.spec.Record.Layers)
	}
	// The node may have been reserved since its change began, or someone may have removed a taint to let a controller run.
	if key.marks != nil && n.stranding(key.marks.layers) != "" {
		key.marks = nil
	}
	return n.planner.edit(key)
}

func (p *Planner) edit(key editKey) edit {
	return p.edits.get(key, func() (e edit) {
		edited := key.node.DeepCopy()
		if key.marks != nil {
			taints := key.marks.settings.Taints
			if !key.mayEvict {
				taints = withoutEvicting(key.node, taints)
			}
			e.repaired = marks.Set(edited, kubeproxy.Labels(key.marks.settings), taints)
		}
		if key.cordon {
			cordon.Add(edited, v1alpha1.CordonOwner, "draining for a NodeConfig")
		} else {
			cordon.Remove(edited, v1alpha1.CordonOwner)
		}
		if !equality.Semantic.DeepEqual(key.node, edited) {
			e.node = edited
		}
		return e
	})
}

// markChanges says what the layers would do to the Node, which no agent's diff shows.
func (n *node) markChanges(b *mergedLayers) (changes []string) {
	edited := n.planner.edit(editKey{node: n.Node, marks: b, mayEvict: true}).node
	if edited == nil {
		return nil
	}
	before, after := marksOf(n.Node), marksOf(edited)
	for _, mark := range sets.List(before.Difference(after)) {
		changes = append(changes, "remove "+mark)
	}
	for _, mark := range sets.List(after.Difference(before)) {
		changes = append(changes, "add "+mark)
	}
	return changes
}

func marksOf(node *corev1.Node) sets.Set[string] {
	all := sets.New[string]()
	for key, value := range node.Labels {
		all.Insert("label " + key + "=" + value)
	}
	for _, taint := range node.Spec.Taints {
		all.Insert("taint " + taint.ToString())
	}
	return all
}
