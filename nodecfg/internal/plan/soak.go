package plan

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const (
	defaultSoakSeconds = 60
	// restartGrace is how long a restarted kubelet may report its node as not Ready.
	restartGrace = 15 * time.Second
	// soakOverdue is how long after its end a soak should have an outcome, even if that is the guard's rollback.
	soakOverdue = 2 * time.Minute
	// soakPoll is the time between looks at a soaking node's pods.
	soakPoll = time.Second
)

func (c *config) soakSeconds() int32 { return ptr.Deref(c.Spec.SoakSeconds, defaultSoakSeconds) }

// unproven tells whether the entry's change has yet to soak on any node.
func (e *entry) unproven() bool { return !e.soakedWith("") }

func (e *entry) soakedWith(workload types.UID) bool {
	return e.soakSeconds() == 0 || slices.Contains(e.soaks, v1alpha1.ProvenSoak{Removal: e.pick == nil, Workload: workload})
}

// newSoak returns only a watch if every change has already soaked on a node with the same workloads.
// A node without a database says little about one, so the first node with each pinned workload soaks too.
func (n *node) newSoak(preview *v1alpha1.Preview, drained bool) *v1alpha1.Soak {
	var seconds int32
	for _, e := range n.entries {
		if !e.changes() || lifecycle.Preparing(n.Node) && e.pick != nil && e.proven {
			continue
		}
		if slices.ContainsFunc(n.witnesses(drained), func(workload types.UID) bool { return !e.soakedWith(workload) }) {
			seconds = max(seconds, e.soakSeconds())
		}
	}
	soak := &v1alpha1.Soak{Seconds: seconds, Faults: slices.Sorted(maps.Keys(faultsOf(n.Node))), RestartsKubelet: preview.RestartsKubelet}
	if seconds == 0 {
		soak.Seconds, soak.Watch, soak.Pods = n.watchSeconds(), true, n.pinnedPods()
	}
	if soak.Seconds == 0 {
		return nil
	}
	return soak
}

func endOf(soak *v1alpha1.Soak) time.Time {
	return soak.Since.Add(time.Duration(soak.Seconds) * time.Second)
}

// witnesses are the workloads that run through a soak on this node, after the empty one that stands for the node itself.
func (n *node) witnesses(drained bool) []types.UID {
	all := []types.UID{""}
	if n.slot != nil && !drained {
		all = append(all, n.slot.Before.Workloads()...)
	}
	return all
}

// faultsOf describes the Node's bad conditions, by type.
func faultsOf(node *corev1.Node) map[string]string {
	faults := map[string]string{}
	if !lifecycle.Ready(node) {
		faults[string(corev1.NodeReady)] = "the node is no longer Ready"
	}
	for _, c := range node.Status.Conditions {
		switch c.Type {
		case corev1.NodeReady:
			if c.Status != corev1.ConditionTrue && c.Message != "" {
				faults[string(c.Type)] += " (" + c.Message + ")"
			}
		case corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable:
			if c.Status == corev1.ConditionTrue {
				faults[string(c.Type)] = "the node reports " + string(c.Type)
			}
		}
	}
	return faults
}

// newFaults leaves out those that the node had before the change.
func (n *node) newFaults(soak *v1alpha1.Soak) map[string]string {
	faults := faultsOf(n.Node)
	for _, old := range soak.Faults {
		delete(faults, old)
	}
	return faults
}

// judgeSoak starts a soak's clock, or gives its verdict. A failure halts the rollout at once, as the node may be cut off.
func (n *node) judgeSoak(all *configs) {
	attempt, stored := n.spec.Record.Attempt, n.spec.Soak
	if attempt == nil || stored == nil {
		return
	}
	if outcome := n.outcome(); stored.Verdict == "" && (outcome.Reason == v1alpha1.ReasonSoaking || stored.Watch && committed(outcome.Result)) {
		soak := *stored
		if soak.Since.IsZero() {
			// The API keeps whole seconds.
			soak.Since = metav1.NewTime(n.round.Now.Truncate(time.Second).Add(time.Second))
		}
		switch {
		case soak.Message != "":
			soak.Verdict = v1alpha1.SoakFailed
		case soak.Watch && n.watchIsMoot(all):
			soak.Verdict = v1alpha1.SoakPassed
		default:
			soak.Verdict, soak.Message = n.soakVerdict(&soak)
		}
		// The agent rolls back as soon as it hears the verdict.
		if soak.Verdict == v1alpha1.SoakFailed && n.rollbackNeedsSlot(&soak) {
			soak.Verdict = ""
		}
		if soak.Verdict != "" || soak.Message != stored.Message || stored.Since.IsZero() {
			n.spec.Soak = &soak
		}
		if n.lookIsDue(&soak) {
			n.round.plan.Soaking = append(n.round.plan.Soaking, n.Name)
		}
		n.round.reached(n.round.Now.Add(soakPoll))
	}
	if soak := n.spec.Soak; soak.Verdict == v1alpha1.SoakFailed || n.rollbackWaits() {
		for _, suspect := range attempt.Suspects {
			n.halt(all, suspect, soak.Message)
		}
	}
}

func (n *node) soakVerdict(soak *v1alpha1.Soak) (v1alpha1.SoakVerdict, string) {
	harm, looked := n.round.Harm[n.Name]
	faults := n.newFaults(soak)
	notReady := faults[string(corev1.NodeReady)]
	delete(faults, string(corev1.NodeReady))
	settled := !soak.RestartsKubelet || n.round.reached(soak.Since.Add(restartGrace))
	over := n.round.reached(endOf(soak))

	var failure string
	switch {
	case len(faults) > 0:
		failure = slices.Min(slices.Collect(maps.Values(faults)))
	case harm.Stopped != "":
		failure = harm.Stopped
	case notReady != "" && settled:
		failure = notReady
	// A new kubelet takes its pods for unready until it has probed them, which may take a whole period of their probes.
	case harm.Unready != "" && settled && (over || !soak.RestartsKubelet && !n.spec.Drained):
		failure = harm.Unready
	case over && looked && notReady == "" && harm.Unready == "":
		return v1alpha1.SoakPassed, ""
	default:
		return "", ""
	}
	// A termination does all of that to a sound node. If the node outlives it, its guard rolls back for want of a verdict.
	if disruption.Leaving(n.Node) {
		return "", ""
	}
	return v1alpha1.SoakFailed, clip("during the soak, " + failure)
}

// recordProof notes what a verified attempt has shown. A node that isn't Ready shows nothing about those that are.
func (n *node) recordProof(all *configs) {
	if soak := n.spec.Soak; soak == nil || soak.Watch || soak.Verdict != v1alpha1.SoakPassed || n.isDown() {
		return
	}
	before, after := n.spec.Record.Layers, n.spec.Record.Attempt.Layers
	prove := func(c *config, removal bool) {
		// Another NodeConfig's shorter soak may have carried this one, if it has been edited since.
		if n.spec.Soak.Seconds < c.soakSeconds() {
			return
		}
		for _, workload := range n.witnesses(n.spec.Drained) {
			if soak := (v1alpha1.ProvenSoak{Removal: removal, Workload: workload}); !slices.Contains(c.soaks, soak) && len(c.soaks) < v1alpha1.MaxProvenSoaks {
				c.soaks = append(slices.Clip(c.soaks), soak)
			}
		}
	}
	for _, layer := range after {
		if c := all.of(layer.Source); c.version.Source == layer.Source && !sameLayer(&layer, layerOf(before, layer.UID)) {
			prove(c, false)
		}
	}
	for _, layer := range before {
		if layerOf(after, layer.UID) == nil {
			prove(all.of(layer.Source), true)
		}
	}
}

// soaking tells whether the attempt's labels and taints are on trial with the rest of it.
func (n *node) soaking() bool {
	soak := n.spec.Soak
	return n.spec.Record.Attempt != nil && soak != nil && !soak.Since.IsZero() && soak.Verdict != v1alpha1.SoakFailed
}
