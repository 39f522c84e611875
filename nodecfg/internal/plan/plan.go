// Package plan decides what becomes of every node and NodeConfig. It reads and writes nothing.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
)

// World is what has been observed. Its objects are never changed. The maps' keys are names.
type World struct {
	Now     time.Time
	Configs map[string]*v1alpha1.NodeConfig
	Nodes   map[string]*corev1.Node
	// Controllers are nodekit's Deployments.
	Controllers map[string]*appsv1.Deployment
	// States must include every write of the controller's that succeeded.
	States map[string]*v1alpha1.NodeConfigState
	// InDoubt has the nodes whose states may yet show a write that seemed to fail.
	InDoubt map[string]bool
	// WriteErrors says why a node's last step failed.
	WriteErrors map[string]disruption.Blocker
	Drains      map[drains.Drain]drains.Report
	// Slots are every component's, and Answers are those to the last plan's requests.
	Slots   disruption.Slots
	Answers disruption.Answers
	// Harm has a fresh look at the pods of each node that the last plan called Soaking. A node is missing if the look failed.
	Harm map[string]disruption.Harm
	// AgentsDown has the nodes that lack a Ready agent, and since when.
	AgentsDown map[string]time.Time
}

// Plan is what to do next.
type Plan struct {
	Steps []Step
	// Drains are those that should be running. Their nodes are cordoned.
	Drains  []drains.Drain
	Configs []Summary
	// Requests are the slots to take or keep.
	Requests []disruption.Request
	// Soaking has the nodes whose pods the next plan must know about.
	Soaking []string
	// Wake is when to decide again even if nothing changes, or zero.
	Wake time.Time
	// Idle is set if no other component's slot or cordon could change the plan.
	Idle bool
}

// Step is one node's writes. They are made in this order, and the first to fail ends the step.
type Step struct {
	Name string
	// Node is the edited Node, if it needs an edit, and Repaired lists the drift that this undoes.
	Node     *corev1.Node
	Repaired []string
	// Spec is the state's, if that is to be made or changed.
	Spec        *v1alpha1.StateSpec
	DeleteState bool
}

// Planner makes plans. Its caches only save time. The zero value is ready.
type Planner struct {
	configs   memo[*v1alpha1.NodeConfig, *parsedConfig]
	merges    memo[string, *mergedLayers]
	conflicts memo[[2]v1alpha1.Source, string]
	edits     memo[editKey, edit]
	// looks has when each watched node's pods were last seen.
	looks memo[types.UID, *time.Time]
	// orphanSoaks stands in for the status of each NodeConfig that went without its finalizer. Losing it costs one more soak.
	orphanSoaks map[types.UID][]v1alpha1.ProvenSoak
}

// Decide takes time in proportion to the nodes times the NodeConfigs.
func (p *Planner) Decide(w World) Plan {
	defer func() {
		p.configs.rotate()
		p.merges.rotate()
		p.conflicts.rotate()
		p.edits.rotate()
		p.looks.rotate()
	}()
	var plan Plan
	for name, state := range w.States {
		if node := w.Nodes[name]; node == nil || node.UID != state.Spec.NodeUID {
			plan.Steps = append(plan.Steps, Step{Name: name, DeleteState: true})
		}
	}
	configs := p.readConfigs(w.Configs)
	round := &round{World: w, plan: &plan, nodes: make(map[string]*node, len(w.Nodes))}

	// Every rollback and every node at work must be known before any node starts.
	var nodes []*node
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		n := p.observe(round, name, configs)
		n.count()
		nodes, round.nodes[name] = append(nodes, n), n
	}
	// A change that breaks a control-plane node could take away the means to stop it, so those come last.
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(a.rank(), b.rank()) })
	// One bad new machine must not lock out those that replace it.
	p.orphanSoaks = map[types.UID][]v1alpha1.ProvenSoak{}
	for _, c := range configs.byUID {
		if c.gone {
			p.orphanSoaks[c.UID] = c.soaks
		}
		if c.halt == nil && !c.proven {
			c.halt = c.joiningHalt
		}
	}
	round.reserveNodes(nodes)
	for _, n := range nodes {
		n.advance()
		n.requestSlot()
		if drain, due := n.drain(); due {
			plan.Drains = append(plan.Drains, drain)
		}
		// The state of an earlier Node with this name has to go first.
		if step := n.step(); (n.state != nil || w.States[n.Name] == nil) && (step.Node != nil || step.Spec != nil || step.DeleteState) {
			plan.Steps = append(plan.Steps, step)
		}
		n.tally(w.WriteErrors[n.Name].Message)
	}
	for _, c := range configs.live {
		plan.Configs = append(plan.Configs, c.summary(round))
	}
	plan.Idle = len(plan.Steps)+len(plan.Requests) == 0 && !slices.ContainsFunc(nodes, (*node).inHand)
	return plan
}

// inHand tells whether a change is under way on the node, is being watched, still has its slot, or waits for another node to take a controller.
func (n *node) inHand() bool {
	return n.heldBack || n.spec.Record.Attempt != nil || n.slot != nil && n.slot.Holder.Kind == v1alpha1.NodeConfigKind
}

// round is one plan in the making.
type round struct {
	World
	plan  *Plan
	nodes map[string]*node
}

func (r *round) reached(t time.Time) bool { return timing.Reached(r.Now, t, &r.plan.Wake) }

func (n *node) rank() int {
	if disruption.ControlPlane(n.Node) {
		return 1
	}
	return 0
}

func (n *node) step() Step {
	edit := n.edit()
	step := Step{Name: n.Name, Node: edit.node, Repaired: edit.repaired}
	switch {
	case len(n.entries) == 0 && n.spec.Progress.Phase == v1alpha1.Done && len(n.spec.Record.Rejections) == 0:
		step.DeleteState = n.state != nil
	case n.state == nil || !sameSpec(&n.state.Spec, &n.spec):
		step.Spec = &n.spec
	}
	return step
}

// sameSpec tells revisions apart by ID, since comparing every node's settings would be most of a plan's cost.
func sameSpec(a, b *v1alpha1.StateSpec) bool {
	return idOf(a.Target) == idOf(b.Target) && idOf(a.Next) == idOf(b.Next) && idOf(a.DryRun) == idOf(b.DryRun) &&
		a.Drained == b.Drained && a.Soak == b.Soak && slices.Equal(a.PodCIDRs, b.PodCIDRs) && sameProgress(&a.Progress, &b.Progress) &&
		a.Record.Revision == b.Record.Revision && a.Record.Attempt == b.Record.Attempt && slices.Equal(a.Record.Rejections, b.Record.Rejections)
}

// sameProgress avoids reflection, which would be a quarter of a plan's cost.
func sameProgress(a, b *v1alpha1.Progress) bool {
	return a.Phase == b.Phase && a.Reason == b.Reason && a.Message == b.Message && a.Since.Equal(&b.Since) && slices.Equal(a.InEffect, b.InEffect)
}

func idOf(revision *v1alpha1.Revision) string {
	if revision == nil {
		return ""
	}
	return revision.ID
}

func layerOf(layers []v1alpha1.Layer, uid types.UID) *v1alpha1.Layer {
	for i := range layers {
		if layers[i].UID == uid {
			return &layers[i]
		}
	}
	return nil
}

// memo caches results from one plan to the next. It drops those that a whole plan has not asked for.
type memo[K comparable, V any] struct{ now, last map[K]V }

func (m *memo[K, V]) get(key K, work func() V) V {
	value, found := m.now[key]
	if found {
		return value
	}
	value, found = m.last[key]
	if !found {
		value = work()
	}
	if m.now == nil {
		m.now = make(map[K]V, len(m.last))
	}
	m.now[key] = value
	return value
}

func (m *memo[K, V]) rotate() { m.now, m.last = nil, m.now }
