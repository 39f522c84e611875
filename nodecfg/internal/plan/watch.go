package plan

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// watchPoll is the time between looks at a watched node's pods. Several waves of nodes may be watched at once.
const watchPoll = 15 * time.Second

// watchSeconds is how long a node that needs no soak is watched. A joining node has no workloads, and must not wait.
func (n *node) watchSeconds() (seconds int32) {
	for _, e := range n.entries {
		if e.changes() && !lifecycle.Preparing(n.Node) {
			seconds = max(seconds, e.soakSeconds())
		}
	}
	return seconds
}

// pinnedPods leaves out the pods that can move. In a large rollout, one of them somewhere is bound to restart.
func (n *node) pinnedPods() *runtime.RawExtension {
	if n.slot == nil {
		return nil
	}
	pods := slices.DeleteFunc(slices.Clone(n.slot.Before.Pods), func(p disruption.Pod) bool { return !p.Pinned })
	raw, _ := json.Marshal(disruption.Baseline{Pods: pods}) // Its fields always encode.
	return &runtime.RawExtension{Raw: raw}
}

// SoakSlot has the pods by which a node's soak is judged. It is nil for a joining node, which has no slot and no workloads yet.
func (w World) SoakSlot(state *v1alpha1.NodeConfigState) *disruption.Slot {
	soak, slot := state.Spec.Soak, &disruption.Slot{Node: state.Name, NodeUID: state.Spec.NodeUID}
	if soak == nil || soak.Pods == nil || json.Unmarshal(soak.Pods.Raw, &slot.Before) != nil {
		return w.Slots[state.Spec.NodeUID]
	}
	return slot
}

// watched tells whether the node has the change, and is back in service while it soaks.
func (n *node) watched() bool {
	soak := n.spec.Soak
	return soak != nil && soak.Watch && !soak.Since.IsZero()
}

// watchIsMoot tells whether the change has been superseded, or other work has the node and may be the cause of what befalls it.
func (n *node) watchIsMoot(all *configs) bool {
	superseded := slices.ContainsFunc(n.spec.Record.Attempt.Suspects, func(v v1alpha1.Version) bool { return all.of(v.Source).version != v })
	return superseded || disruption.Leaving(n.Node) || n.slot != nil && n.slot.Holder.Kind != v1alpha1.NodeConfigKind
}

// lookIsDue tells whether the next plan must know about a soaking node's pods.
func (n *node) lookIsDue(soak *v1alpha1.Soak) bool {
	if !soak.Watch || soak.Message != "" {
		return true
	}
	last := n.planner.looks.get(n.UID, func() *time.Time { return &time.Time{} })
	if _, looked := n.round.Harm[n.Name]; looked {
		*last = n.round.Now
	}
	return n.round.Now.Sub(*last) >= watchPoll || !n.round.Now.Before(endOf(soak))
}

// rollbackNeedsSlot tells whether a watched node must earn a slot to roll back, since a restart of kubelet makes its replicas unready.
// A node that is harmed already does not wait. Its replica may be what holds up, through a budget, the drain that has the slot.
func (n *node) rollbackNeedsSlot(soak *v1alpha1.Soak) bool {
	if !soak.Watch || !soak.RestartsKubelet || committed(n.outcome().Result) {
		return false
	}
	// Other work on this very node takes its replicas down on purpose.
	taken := n.slot != nil && n.slot.Active() && n.slot.Holder.Kind != v1alpha1.NodeConfigKind
	harmed := n.isDown() || len(n.newFaults(soak)) > 0 || n.round.Harm[n.Name].ReplicaDown != ""
	return taken || !harmed
}

// rollbackWaits tells whether the watch has failed, and the agent has yet to be told.
func (n *node) rollbackWaits() bool {
	soak := n.spec.Soak
	return soak != nil && soak.Verdict == "" && soak.Message != ""
}

// rollBackWithSlot gives the verdict once the node has a slot.
func (n *node) rollBackWithSlot() verdict {
	for i := range n.entries {
		e := &n.entries[i]
		e.repairs = e.repairs || slices.ContainsFunc(n.spec.Record.Attempt.Suspects, func(v v1alpha1.Version) bool { return v.UID == e.UID })
	}
	soak := *n.spec.Soak
	if n.takeSlot() != nil {
		return verdict{v1alpha1.Applying, v1alpha1.ReasonAwaitingTurn, "waiting for its turn to roll the change back, because " + soak.Message}
	}
	soak.Verdict = v1alpha1.SoakFailed
	n.spec.Soak = &soak
	return n.applying()
}

// committed tells whether the agent has made a revision final, so that only another can take it back.
func committed(result v1alpha1.Result) bool {
	return result == v1alpha1.Verified || result == v1alpha1.Unverified
}

// noteRollbacks marks the NodeConfigs whose change the agent had committed when its watch failed.
// The way back may need a drain, so it is a change like any other.
func (n *node) noteRollbacks() {
	outcome := n.outcome()
	if n.spec.Record.Attempt != nil || outcome.Revision == n.spec.Record.Revision || !committed(outcome.Result) && outcome.Reason != v1alpha1.ReasonAwaitingDrain {
		return
	}
	for i := range n.entries {
		if e := &n.entries[i]; n.rejection(e.config) != nil {
			e.repairs = true
		}
	}
}
