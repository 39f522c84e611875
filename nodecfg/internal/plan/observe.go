package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// node is a Node in the course of one plan.
type node struct {
	*corev1.Node
	planner *Planner
	round   *round
	// state is as observed, or nil. spec starts as a shallow copy of its spec.
	state  *v1alpha1.NodeConfigState
	spec   v1alpha1.StateSpec
	report v1alpha1.Report

	// entries are the NodeConfigs that select the node, or that it has or is getting.
	entries []entry
	// dryRunEntries are the entries as they would be if none were a dry run, if one is.
	dryRunEntries []entry
	// begun is set if a change is on record as under way, and wantsSlot if one waits only for a slot.
	begun, wantsSlot bool
	// rechecks is set if the change waits only for another look at the other nodes.
	rechecks bool
	// inDoubt is set if it has begun only by a write that seemed to fail.
	inDoubt bool
	// slot is the node's, whoever holds it, or nil.
	slot *disruption.Slot
	// blocker is why it has none.
	blocker disruption.Blocker
	// reservedFor has the controllers that must stay able to run on the node, and heldBack is set if that blocks a NodeConfig.
	reservedFor []controller
	heldBack    bool
}

// verdict is the phase, reason and message that a node's Progress is to have.
type verdict struct {
	phase           v1alpha1.Phase
	reason, message string
}

func (p *Planner) observe(w *round, name string, all *configs) *node {
	n := &node{Node: w.Nodes[name], planner: p, round: w}
	n.slot = w.Slots[n.UID]
	if state := w.States[name]; state != nil && state.Spec.NodeUID == n.UID {
		n.state, n.spec, n.report = state, state.Spec, state.Status
	}
	n.spec.NodeUID, n.spec.PodCIDRs = n.UID, n.Spec.PodCIDRs
	// A slot is free only once that is on record.
	inService := n.watched() && n.spec.Soak.Verdict != v1alpha1.SoakFailed
	n.begun = n.spec.Record.Attempt != nil && !inService || n.wasDraining()
	n.inDoubt = !n.begun && !inService && n.state != nil && w.InDoubt[name]
	n.begun = n.begun || n.inDoubt

	for _, c := range all.live {
		if c.selector.Matches(labels.Set(n.Labels)) {
			n.entries = append(n.entries, entry{config: c, selected: true})
		}
	}
	involve := func(layers []v1alpha1.Layer) {
		for _, layer := range layers {
			c := all.of(layer.Source)
			if c.gone {
				c.Spec.SoakSeconds = layer.SoakSeconds
			}
			if !slices.ContainsFunc(n.entries, func(e entry) bool { return e.config == c }) {
				n.entries = append(n.entries, entry{config: c})
			}
		}
	}
	involve(n.spec.Record.Layers)
	if attempt := n.spec.Record.Attempt; attempt != nil {
		involve(attempt.Layers)
	}

	n.judgeSoak(all)
	n.recordOutcome(all)
	record := &n.spec.Record
	record.Rejections = slices.DeleteFunc(slices.Clone(record.Rejections), func(r v1alpha1.Rejection) bool {
		c := all.of(r.Source)
		return c.version != r.Version || r.Deleted && layerOf(record.Layers, r.UID) == nil
	})
	for _, r := range record.Rejections {
		if r.Result == v1alpha1.RolledBack {
			n.halt(all, r.Version, r.Message)
		}
	}
	for i := range n.entries {
		e := &n.entries[i]
		e.kept = layerOf(record.Layers, e.UID)
		e.proven = e.proven || slices.Contains(n.spec.Progress.InEffect, e.version.Source)
	}
	return n
}

func (n *node) halt(all *configs, version v1alpha1.Version, message string) {
	switch c, halt := all.of(version.Source), (&v1alpha1.Halt{Version: version, Node: n.Name, Message: message}); {
	case c.version != version:
	case lifecycle.Preparing(n.Node):
		c.joiningHalt = cmp.Or(c.joiningHalt, halt)
	default:
		c.halt = cmp.Or(c.halt, halt)
	}
}

// outcome returns the agent's report on the present target, or Changing until there is one.
func (n *node) outcome() v1alpha1.Outcome {
	if o := n.report.Target; o != nil && o.Revision == idOf(n.spec.Target) {
		return *o
	}
	return v1alpha1.Outcome{Result: v1alpha1.Changing}
}

func failed(result v1alpha1.Result) bool {
	return result == v1alpha1.RolledBack || result == v1alpha1.Refused
}

// recordOutcome takes the agent's result into the record.
func (n *node) recordOutcome(all *configs) {
	record, outcome := &n.spec.Record, n.outcome()
	if outcome.Result == v1alpha1.Changing {
		// The node has changed since its preview, so it starts again.
		if outcome.Reason == v1alpha1.ReasonAwaitingDrain {
			record.Attempt, n.spec.Soak = nil, nil
		}
		return
	}
	if n.watched() && committed(outcome.Result) {
		switch soak := n.spec.Soak; soak.Verdict {
		case "":
			return
		case v1alpha1.SoakFailed:
			outcome.Result, outcome.Message = v1alpha1.RolledBack, soak.Message
		}
	}
	if attempt := record.Attempt; attempt != nil {
		if outcome.Result == v1alpha1.Verified {
			n.recordProof(all)
		}
		record.Attempt, n.spec.Drained, n.spec.Soak = nil, false, nil
		if failed(outcome.Result) {
			for _, suspect := range attempt.Suspects {
				rejection := v1alpha1.Rejection{Version: suspect, Result: outcome.Result, Message: clip(cmp.Or(outcome.Message, outcome.Reason))}
				record.Rejections = append(slices.Clip(record.Rejections), rejection)
			}
		} else {
			record.Revision, record.Layers = outcome.Revision, attempt.Layers
		}
	}
	if record.Revision != outcome.Revision {
		return
	}
	confirmed := func(keep func(*v1alpha1.Layer) bool) (sources []v1alpha1.Source) {
		for _, layer := range record.Layers {
			if keep(&layer) || !needsAgent(&layer) {
				sources = append(sources, layer.Source)
			}
		}
		return sources
	}
	// The agent doesn't say whose setting is overridden. Doubt what is new, or if nothing is, everything.
	before, verified := n.spec.Progress.InEffect, outcome.Result == v1alpha1.Verified
	n.spec.Progress.InEffect = confirmed(func(l *v1alpha1.Layer) bool { return verified || slices.Contains(before, l.Source) })
	if !verified && len(n.spec.Progress.InEffect) == len(record.Layers) {
		n.spec.Progress.InEffect = confirmed(func(*v1alpha1.Layer) bool { return false })
	}
}

func needsAgent(l *v1alpha1.Layer) bool {
	return l != nil && (setsKubelet(l) || l.Settings.KubeProxy != nil || l.Settings.Network != nil || len(l.Settings.Sysctls) > 0)
}

func setsKubelet(l *v1alpha1.Layer) bool {
	return l != nil && (l.Settings.Kubelet != nil || len(l.Settings.KubeletUnset) > 0)
}

func (n *node) rejection(c *config) *verdict {
	for _, r := range n.spec.Record.Rejections {
		if r.Version == c.version {
			return &verdict{v1alpha1.Failed, string(r.Result), fmt.Sprintf("%s: %s; %s", c.Name, r.Message, c.remedy())}
		}
	}
	return nil
}

func (c *config) remedy() string {
	switch {
	case c.gone:
		return "to leave the node as it is, delete its NodeConfigState"
	case c.version.Deleted:
		return "change spec.retry to try again"
	}
	return "edit or delete the NodeConfig, or change spec.retry to try again"
}

func (n *node) wasDraining() bool {
	return n.state != nil && n.state.Spec.Progress.Phase == v1alpha1.Draining
}

func (n *node) isDown() bool { return !lifecycle.Ready(n.Node) }
