package controller

import (
	"sync/atomic"

	"nodekit.dev/nodekit/internal/kube/loop"
)

// othersWork starts a pass for another component's slot or cordon, unless the plan is idle.
//
// A change during a pass is judged by that pass's plan. If it always started another pass, the steps of a
// Maintenance would keep the loop running, since a pass in a large cluster outlasts a step.
type othersWork struct {
	trigger loop.Trigger
	// matters is set between passes, if the last one's plan was not idle.
	matters atomic.Bool
	// seen is set if there has been a change since the last pass began.
	seen atomic.Bool
}

func (o *othersWork) changed() {
	o.seen.Store(true)
	if o.matters.Load() {
		o.trigger.Notify()
	}
}

// beginPass must come before the pass reads anything.
func (o *othersWork) beginPass() {
	o.matters.Store(false)
	o.seen.Store(false)
}

func (o *othersWork) endPass(idle bool) {
	o.matters.Store(!idle)
	if !idle && o.seen.Load() {
		o.trigger.Notify()
	}
}
