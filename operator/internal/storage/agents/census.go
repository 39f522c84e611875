package agents

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/volumeowner"
	"nodekit.dev/nodekit/operator/internal/features"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/survey"
	"nodekit.dev/nodekit/operator/internal/tally"
)

// census knows which nodes need the manager. Unless an owner changes, it looks only at the nodes that have changed.
type census struct {
	// labelsNodes is false where the operator may not patch Nodes. The DaemonSet then doesn't select the label.
	labelsNodes bool
	// surveys is false there too, and where it may not label PVs or read reports.
	surveys bool
	survey  survey.Survey
	// digest is that of the owners from which selects was made.
	digest  string
	selects func(*corev1.Node) bool
	// withPVs has the nodes of the owners' PVs.
	withPVs tally.Tally
	// busy has the taints of each node that has volumes, and taints counts them.
	busy   map[string][]corev1.Taint
	taints map[corev1.Taint]int
	// labels has the AgentLabel that a Node should have, where it has another. Empty is none.
	labels map[string]string
	// strays has the hostnames of the busy nodes that neither a selector nor the label keeps an agent on.
	strays map[string]string
	// unsurveyed has the nodes that wait for a PV to be labelled.
	unsurveyed sets.Set[string]
}

func newCensus(can features.Set) *census {
	return &census{
		labelsNodes: can.AnnotateNodes, surveys: can.AnnotateNodes && can.LabelVolumes && can.Reports,
		busy: map[string][]corev1.Taint{}, taints: map[corev1.Taint]int{},
		labels: map[string]string{}, strays: map[string]string{}, unsurveyed: sets.New[string](),
	}
}

func (c *census) update(v *inventory.View, changed inventory.Changes) {
	due, surveyed := changed.Nodes.Clone(), false
	for name := range changed.Volumes {
		pv := v.Volume(name)
		var nodes []string
		if pv != nil && inventory.OwnerNamespace(pv) == v.Namespace {
			if node := v.NodeOf(pv); node != nil {
				nodes = []string{node.Name}
			}
		}
		due.Insert(c.withPVs.Set(name, nodes...)...)
		surveyed = c.surveys && c.survey.Note(name, pv) || surveyed
	}
	if surveyed {
		maps.Copy(due, c.unsurveyed)
	}
	if digest := volumeowner.Digest(v.Owners...); digest != c.digest {
		c.digest, c.selects = digest, placement.Selects(asked(v.Owners).Selector)
		maps.Copy(due, v.Everything().Nodes)
	}
	for name := range due {
		c.forget(name)
		if node := v.Node(name); node != nil {
			c.count(v, node)
		}
	}
}

func (c *census) forget(name string) {
	for _, taint := range c.busy[name] {
		c.taints[taint]--
		if c.taints[taint] == 0 {
			delete(c.taints, taint)
		}
	}
	delete(c.busy, name)
	delete(c.labels, name)
	delete(c.strays, name)
	delete(c.unsurveyed, name)
}

// count labels a node while it is still selected. A label that came only afterwards would be too late to keep the agent's pod.
func (c *census) count(v *inventory.View, node *corev1.Node) {
	busy, selected := c.withPVs.Has(node.Name) || reportsVolumes(v, node.Name), c.selects(node)
	have, want := node.Labels[volumekeys.AgentLabel(v.Namespace)], ""
	if busy {
		want = volumekeys.Unsurveyed
	}
	// An agent trusts only a survey that is later than its start, which its first report shows.
	if _, started := v.Report(node.Name); started && (busy || selected) {
		if have == volumekeys.Surveyed || c.surveys && c.survey.Covers(node) {
			want = volumekeys.Surveyed
		} else {
			c.unsurveyed.Insert(node.Name)
		}
	}
	if want != have {
		c.labels[node.Name] = want
	}
	if !busy {
		return
	}
	if host := node.Labels[corev1.LabelHostname]; host != "" && !selected && (have == "" || !c.labelsNodes) {
		c.strays[node.Name] = host
	}
	taints := slices.Clone(node.Spec.Taints)
	for i := range taints {
		taints[i].TimeAdded = nil
		c.taints[taints[i]]++
	}
	c.busy[node.Name] = taints
}

// reportsVolumes finds the volumes that have no PV at the moment.
func reportsVolumes(v *inventory.View, node string) bool {
	r, found := v.Report(node)
	// A held volume outlives its owner. Only an agent obeys a decision about it, and finishes the wipe.
	return found && (r.Totals.Held+r.Totals.Cleaning > 0 || slices.ContainsFunc(v.Owners, func(o volumeowner.Owner) bool {
		entry := r.Find(o)
		return entry != nil && entry.Volumes+entry.Held > 0
	}))
}
