package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/kubeproxy"
)

// controller is one of nodekit's Deployments. With no node to run on, it could neither finish its work nor undo it.
type controller struct {
	name        string
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
}

func controllerOf(d *appsv1.Deployment) controller {
	pod := &corev1.Pod{Spec: d.Spec.Template.Spec}
	return controller{d.Name, nodeaffinity.GetRequiredNodeAffinity(pod), pod.Spec.Tolerations}
}

func (c controller) selects(node *corev1.Node) bool {
	matches, _ := c.affinity.Match(node) // The API server has validated the terms.
	return matches
}

// untolerated returns the taints that keep the controller off a node.
func (c controller) untolerated(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) }
		return taint.Effect == corev1.TaintEffectPreferNoSchedule || slices.ContainsFunc(c.tolerations, tolerates)
	})
}

// reserveNodes gives each controller one node whose labels and taints must go on admitting it.
// Since that node is chosen before any node advances, no two nodes can each count on the other.
func (r *round) reserveNodes(nodes []*node) {
	for _, name := range slices.Sorted(maps.Keys(r.Controllers)) {
		c := controllerOf(r.Controllers[name])
		var best *node
		var highest int
		// A rollout reaches the last nodes last, so the choice seldom has to change.
		for _, n := range slices.Backward(nodes) {
			if score := n.scoreFor(c); score > highest {
				best, highest = n, score
			}
			if highest == hasJoined|admitsAfterChange|admitsAsRecorded|inService|admitsNow {
				break
			}
		}
		if best != nil {
			best.reservedFor = append(best.reservedFor, c)
		}
	}
}

// The parts of a node's score. Each outweighs all those before it.
const (
	hasJoined = 1 << iota
	admitsAfterChange
	admitsAsRecorded
	inService
	admitsNow
)

// scoreFor says how good a node is to reserve. It is zero if waiting would not let the controller run there.
func (n *node) scoreFor(c controller) int {
	taints := c.untolerated(n.Node)
	if !c.selects(n.Node) || slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !placement.Transient(t) }) {
		return 0
	}
	score := admitsNow
	// A NodeConfig's own cordon is lifted if its change is held back.
	taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
	if len(taints) == 0 && (!n.Spec.Unschedulable || n.cordoned()) && !n.isDown() && !disruption.Leaving(n.Node) && !disruption.Excluded(n.Node) {
		score |= inService
	}
	if record := n.spec.Record; n.bar(c, record.Layers) == "" && (record.Attempt == nil || n.bar(c, record.Attempt.Layers) == "") {
		score |= admitsAsRecorded
	}
	if n.bar(c, n.choose(slices.Clone(n.entries), false).layers) == "" {
		score |= admitsAfterChange
	}
	// A joining node that is held back may never get through the gate, whereas any other goes on serving.
	if !lifecycle.Preparing(n.Node) {
		score |= hasJoined
	}
	return score
}

// bar says how the layers would keep a controller off the node, or gives "".
func (n *node) bar(c controller, layers []v1alpha1.Layer) string {
	edited := n.planner.edit(editKey{node: n.Node, marks: n.planner.mergeLayers(layers), mayEvict: true}).node
	if edited == nil {
		return ""
	}
	const message = "%s would leave the Deployment %s with no node to run on; leave a Ready node out of the change, or change that controller's %s in nodekit's chart"
	if !c.selects(edited) {
		return fmt.Sprintf(message, "the change of labels", c.name, "nodeSelector")
	}
	for _, taint := range c.untolerated(edited) {
		if !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value }) {
			return fmt.Sprintf(message, "the taint "+taint.ToString(), c.name, "tolerations")
		}
	}
	return ""
}

// stranding says how the layers would take the node from a controller for which it is reserved, or gives "".
func (n *node) stranding(layers []v1alpha1.Layer) (why string) {
	for _, c := range n.reservedFor {
		why = cmp.Or(why, n.bar(c, layers))
	}
	return why
}

// blockStranding blocks the NodeConfigs whose labels or taints would strand a controller, and lets the others through.
func (n *node) blockStranding(entries []entry) {
	if len(n.reservedFor) == 0 || n.stranding(picks(entries)) == "" {
		return
	}
	n.heldBack = true
	asked := slices.Clone(entries)
	for i := range entries {
		entries[i].pick = entries[i].kept
	}
	for i := range entries {
		e := &entries[i]
		e.pick = asked[i].pick
		if why := n.stranding(picks(entries)); why != "" && (setsMarks(e.kept) || setsMarks(e.pick)) {
			e.pick, e.blocked = e.kept, cmp.Or(e.blocked, &verdict{v1alpha1.Failed, v1alpha1.ReasonStrandsController, why})
		}
	}
}

func setsMarks(l *v1alpha1.Layer) bool {
	return l != nil && len(kubeproxy.Labels(l.Settings))+len(l.Settings.Taints) > 0
}
