package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
	"nodekit.dev/nodekit/nodecfg/internal/host/staging"
	"nodekit.dev/nodekit/nodecfg/internal/plugins"
)

// advance takes the node one step along: preview, slot, drain, target, soak, outcome.
func (n *node) advance() {
	wanted := n.choose(n.entries, false)
	n.noteLostTaints()
	n.noteRepairs()
	n.noteRollbacks()
	previous := idOf(n.spec.Next)
	n.spec.Next = nil
	var v verdict
	switch {
	case n.spec.Record.Attempt != nil && n.rollbackWaits():
		v = n.rollBackWithSlot()
	case n.spec.Record.Attempt != nil:
		v = n.applying()
	case !n.mustChange():
		v = n.idleVerdict()
	case disruption.Excluded(n.Node):
		v = verdict{v1alpha1.Waiting, v1alpha1.ReasonNodeExcluded, "no change starts on a node with the label " + disruption.ExcludeLabel}
	case disruption.Leaving(n.Node):
		v = verdict{v1alpha1.Waiting, v1alpha1.ReasonNodeLeaving, "no change starts on a node that is being emptied for termination or maintenance"}
	default:
		n.spec.Next = n.revision(wanted)
		v = n.approach(wanted, n.wasDraining() && previous == n.spec.Next.ID, n.round.Drains[drains.Drain{Node: n.Name, ID: n.spec.Next.ID}])
	}
	n.requestDryRun()
	if v.reason == v1alpha1.ReasonDryRun {
		v.message += "; " + n.dryRun().message
	}
	if v.phase != n.spec.Progress.Phase || v.reason != n.spec.Progress.Reason {
		n.spec.Progress.Since = metav1.NewTime(n.round.Now.Truncate(time.Second))
	}
	n.spec.Progress.Phase, n.spec.Progress.Reason, n.spec.Progress.Message = v.phase, v.reason, v.message
}

func (n *node) mustChange() bool {
	// A failed target stays as evidence while its NodeConfig is unchanged.
	abandoned := idOf(n.spec.Target) != n.spec.Record.Revision && len(n.spec.Record.Rejections) == 0
	return abandoned || slices.ContainsFunc(n.entries, func(e entry) bool { return e.due() })
}

func (n *node) approach(wanted *mergedLayers, draining bool, drain drains.Report) verdict {
	preview, obstacle := n.preview(n.report.Next, n.spec.Next)
	if obstacle != nil {
		return *obstacle
	}
	if !draining {
		if wait := n.takeSlot(); wait != nil {
			return *wait
		}
	}
	drainFor := n.drainFor(preview, wanted)
	// A drain that has begun is finished, even if the node comes to have few enough pods before then.
	needsDrain := len(drainFor) > 0 || draining
	if needsDrain && (!draining || !drain.Empty || !n.cordoned()) {
		message := "draining the node for " + cmp.Or(strings.Join(drainFor, ", "), "its new settings")
		if drain.WaitingFor != "" {
			message += ": " + drain.WaitingFor
		}
		return verdict{v1alpha1.Draining, v1alpha1.ReasonEvicting, clip(message)}
	}
	if draining {
		if wait := n.recheck(); wait != nil {
			return *wait
		}
	}
	n.spec.Target, n.spec.Next, n.spec.Drained = n.spec.Next, nil, needsDrain
	n.spec.Soak = n.newSoak(preview, needsDrain)
	n.spec.Record.Attempt = &v1alpha1.Attempt{Layers: wanted.layers, Suspects: n.suspects()}
	return n.applying()
}

// preview returns the agent's preview of a revision, or what is in the way.
func (n *node) preview(preview *v1alpha1.Preview, revision *v1alpha1.Revision) (*v1alpha1.Preview, *verdict) {
	switch {
	case preview == nil || preview.Revision != revision.ID:
		return nil, n.noAnswer(v1alpha1.Waiting)
	case preview.Reason == staging.ReasonAwaiting:
		return nil, &verdict{v1alpha1.Waiting, preview.Reason, clip(plugins.Explain(n.state))}
	case preview.Reason != "":
		return nil, &verdict{v1alpha1.Failed, preview.Reason, clip(preview.Message)}
	}
	return preview, nil
}

func (n *node) noAnswer(phase v1alpha1.Phase) *verdict {
	if n.isDown() {
		return &verdict{phase, v1alpha1.ReasonNodeNotReady, "the node is not Ready, and its agent has not answered; bring it back, or exclude or delete the Node"}
	}
	return &verdict{phase, v1alpha1.ReasonAwaitingAgent, "waiting for the node's agent; if this lasts, check its nodekit-nodecfg-agent pod"}
}

// suspects returns the changes to blame if the attempt fails: those to kubelet, else those that need the agent, else all, else the repairs.
func (n *node) suspects() (suspects []v1alpha1.Version) {
	for _, risky := range []func(*v1alpha1.Layer) bool{setsKubelet, needsAgent, func(*v1alpha1.Layer) bool { return true }} {
		for _, e := range n.entries {
			if e.changes() && (risky(e.kept) || risky(e.pick)) {
				suspects = append(suspects, e.version)
			}
		}
		if len(suspects) > 0 {
			return suspects
		}
	}
	for _, e := range n.entries {
		if e.repairs {
			suspects = append(suspects, e.version)
		}
	}
	return suspects
}

func (n *node) applying() verdict {
	switch outcome := n.outcome(); {
	case outcome.Reason == staging.ReasonAwaiting:
		return verdict{v1alpha1.Applying, outcome.Reason, clip(plugins.Explain(n.state))}
	case n.spec.Soak != nil && n.spec.Soak.Verdict == v1alpha1.SoakFailed && outcome.Message != "":
		return verdict{v1alpha1.Applying, string(v1alpha1.Changing), clip(outcome.Message)}
	case n.spec.Soak != nil && n.spec.Soak.Verdict == v1alpha1.SoakFailed:
		return verdict{v1alpha1.Applying, string(v1alpha1.Changing), "rolling the change back, because " + n.spec.Soak.Message}
	case n.soaking() && n.round.reached(endOf(n.spec.Soak).Add(soakOverdue)):
		return *n.noAnswer(v1alpha1.Applying)
	case n.soaking():
		return verdict{v1alpha1.Applying, v1alpha1.ReasonSoaking, fmt.Sprintf("the change is soaking on this node for %d s", n.spec.Soak.Seconds)}
	case n.isDown():
		return *n.noAnswer(v1alpha1.Applying)
	case outcome.Message != "":
		return verdict{v1alpha1.Applying, string(v1alpha1.Changing), clip(outcome.Message)}
	}
	return verdict{v1alpha1.Applying, string(v1alpha1.Changing), "the agent is making the change"}
}

// idleVerdict is the verdict on a node that has nothing to start. A failure comes before a wait.
func (n *node) idleVerdict() verdict {
	var failure, wait *verdict
	for _, e := range n.entries {
		if e.blocked != nil && e.blocked.phase == v1alpha1.Failed {
			failure = cmp.Or(failure, e.blocked)
		}
		wait = cmp.Or(wait, e.blocked)
	}
	if failure == nil && len(n.spec.Progress.InEffect) < len(n.spec.Record.Layers) {
		failure = n.unverified()
	}
	if outcome := n.outcome(); failure == nil && failed(outcome.Result) && len(n.spec.Record.Rejections) == 0 {
		failure = &verdict{v1alpha1.Failed, string(outcome.Result), clip(outcome.Message)}
	}
	return *cmp.Or(failure, wait, &verdict{phase: v1alpha1.Done})
}

func (n *node) unverified() *verdict {
	message := "something on the node overrides a setting"
	if outcome := n.outcome(); outcome.Revision == n.spec.Record.Revision {
		message = cmp.Or(outcome.Message, message)
	}
	return &verdict{v1alpha1.Failed, string(v1alpha1.Unverified), clip(message)}
}

// requestDryRun asks the agent what the dry runs would do.
func (n *node) requestDryRun() {
	n.spec.DryRun = nil
	if slices.ContainsFunc(n.entries, func(e entry) bool { return e.isDryRun() && e.fault == "" }) {
		n.dryRunEntries = slices.Clone(n.entries)
		n.spec.DryRun = n.revision(n.choose(n.dryRunEntries, true))
	}
}

// dryRun returns a verdict with the phase Done if nothing would change, and with ReasonDryRun if something would.
func (n *node) dryRun() verdict {
	preview, obstacle := n.preview(n.report.DryRun, n.spec.DryRun)
	if obstacle != nil {
		return *obstacle
	}
	var effects []string
	wanted := n.planner.mergeLayers(picks(n.dryRunEntries))
	if len(n.drainFor(preview, wanted)) > 0 {
		effects = append(effects, "drain the node")
	}
	if preview.Diff != "" {
		effects = append(effects, "change its files")
	}
	if preview.RestartsKubelet {
		effects = append(effects, "restart kubelet")
	}
	effects = append(effects, n.markChanges(wanted)...)
	if len(effects) == 0 {
		return verdict{v1alpha1.Done, "", "it would change nothing"}
	}
	return verdict{v1alpha1.Waiting, v1alpha1.ReasonDryRun, clip("it would " + strings.Join(effects, ", "))}
}
