package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// unlessEnded takes a step of a phase that can be cancelled, if nothing calls for that.
func (p *planner) unlessEnded(step func()) {
	switch sourceFault, targetFault := p.sourceFault(), p.targetFault(); {
	case p.Move.DeletionTimestamp != nil:
		p.cancel(move.ReasonCancelled, "the VolumeMove was deleted")
	case sourceFault != "" && !p.outlivesSource():
		p.cancel(move.ReasonSourceLost, "%s", sourceFault)
	case !p.original(), p.Claim.DeletionTimestamp != nil && !p.held(), p.NamespaceEnding:
		p.cancel(move.ReasonClaimChanged, "the claim was deleted")
	case p.Source != nil && (!p.names(p.Source) || p.Source.Spec.ClaimRef.UID != p.Claim.UID):
		p.cancel(move.ReasonClaimChanged, "the PV %s no longer belongs to the claim", p.Source.Name)
	case targetFault != "":
		p.cancel(move.ReasonTargetLost, "%s", targetFault)
	case p.groupFault() != "":
		p.cancel(move.ReasonGroupFailed, "%s", p.groupFault())
	default:
		step()
	}
}

// sourceFault says why the source can't be copied, or gives "".
func (w *World) sourceFault() string {
	switch source := w.Move.Status.Source; {
	case w.SourceNode == nil:
		return "the Node " + source.Node + " is gone"
	case w.Source == nil:
		return "the PV " + source.Name + " is gone"
	}
	pv := *w.Source
	if w.held() {
		// A deleted PV lasts as long as the held claim, and no other claim can bind it. So only the target can give the pod its data.
		pv.DeletionTimestamp = nil
	}
	return fit.SourceFault(&pv)
}

// outlivesSource tells whether the copy is verified, and nothing suggests that it was made from the wrong disk.
func (w *World) outlivesSource() bool {
	plainLoss := []report.ReasonCode{"", report.ReasonDiskFailing, report.ReasonDiskMissing, report.ReasonProbeFailed}
	return w.Move.Status.Copy.Verified && w.held() && (w.Source == nil || slices.Contains(plainLoss, fit.Problem(w.Source)))
}

// sourceInDoubt tells whether the pod might be unable to run on the source again.
func (w *World) sourceInDoubt() bool {
	return w.SourceNode == nil || !lifecycle.Ready(w.SourceNode) || w.Source == nil || fit.SourceFault(w.Source) != ""
}

// targetLoss says what has become of a target that can't be used, or gives "".
func (w *World) targetLoss() string {
	switch pv, target := w.Target, w.Move.Status.Target; {
	case w.TargetNode == nil:
		return "the Node " + target.Node + " is gone"
	case pv == nil || pv.DeletionTimestamp != nil || metav1.HasAnnotation(pv.ObjectMeta, volumekeys.GivenUpAnnotation):
		return "the PV " + target.Name + " is gone"
	case fit.Problem(pv) != "":
		return "the PV " + pv.Name + " has a problem: " + pv.Annotations[volumekeys.ProblemAnnotation]
	}
	return ""
}

// targetFault says why the target can't be copied to, or gives "".
func (w *World) targetFault() string {
	switch pv, status, loss := w.Target, w.Move.Status, w.targetLoss(); {
	case loss != "":
		return loss
	case status.Copy.Pass == 0 && fit.Free(pv):
		return ""
	case !w.marked(pv) || !w.staged():
		return "the PV " + pv.Name + " has been given to another claim"
	case pv.Spec.ClaimRef.UID != "" && (w.Staging == nil || w.Staging.UID != pv.Spec.ClaimRef.UID || w.Staging.DeletionTimestamp != nil):
		return "the claim " + status.Operator + "/" + StagingName(w.Move.UID) + ", which held the target, was deleted"
	}
	return ""
}

// unlessDisturbed takes a step for which the claim must be held, with no pod, and both volumes must be retained.
func (p *planner) unlessDisturbed(step func()) {
	switch pods := p.Scheduled(); {
	case !p.held(), p.Source != nil && !p.retained(p.Source), !p.retained(p.Target):
		p.cancel(move.ReasonClaimChanged, "someone has changed the claim's finalizers or a PV's reclaim policy")
	case len(pods) > 0:
		p.cancel(move.ReasonPodNotStopped, "the pod %s was put on a node, and may have written to the source", pods[0].Name)
	default:
		step()
	}
}

// unlessBarred takes a step towards the switch, unless the pod would be better off on the source.
func (p *planner) unlessBarred(step func()) {
	if (!lifecycle.Ready(p.TargetNode) || p.TargetNode.Spec.Unschedulable) && !p.sourceInDoubt() {
		p.cancel(move.ReasonTargetLost, "the node %s has been cordoned, or is not Ready", p.TargetNode.Name)
		return
	}
	step()
}
