package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// riskySteps are those at which the work may be what has killed a node.
var riskySteps = []v1alpha1.Step{v1alpha1.StepAfterDrain, v1alpha1.StepRebooting, v1alpha1.StepAfterReboot}

// haltForLostNodes stops a Maintenance whose node was deleted in mid-work. A cloud replaces a machine that does not boot
// long before the reboot's timeout, and the Maintenance would then destroy one after another.
func (p *planner) haltForLostNodes() {
	check := func(m *maintenance, name string, uid types.UID, step v1alpha1.Step) {
		node, halt := p.Nodes[name], m.Status.Halt
		// A retry after a halt for this very node is a decision to go on without it.
		if node != nil && node.UID == cmp.Or(uid, node.UID) || !slices.Contains(riskySteps, step) || halt != nil && halt.Node == name {
			return
		}
		m.halt = cmp.Or(m.halt, &v1alpha1.MaintenanceHalt{
			Node: name, Reason: v1alpha1.ReasonNodeNotReturned, Message: "the Node was deleted at the step " + string(step), Retry: m.Spec.Retry,
		})
	}
	// A state is deleted with its Node, and a status may be behind, so both are read.
	for _, m := range p.all {
		for _, at := range m.Status.Order {
			check(m, at.Node, at.NodeUID, at.Step)
		}
	}
	for _, name := range sets.List(p.memo.orphans) {
		state := p.States[name]
		if run := state.Spec.Run; run != nil {
			check(p.of(run), name, state.Spec.NodeUID, run.Step)
		}
	}
}
