package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
)

// revert is the phase Cancelling. No pod has had the target, so the source has the latest data.
func (p *planner) revert() {
	target := p.Target
	switch {
	case p.marked(target) && p.reserved(target):
		// Two PVs that are reserved for one name would leave the choice to Kubernetes.
		p.do(patch(target, func(pv *corev1.PersistentVolume) {
			pv.Spec.ClaimRef = reference(p.Status.Operator, StagingName(p.Move.UID), lastClaim(pv))
		}))
	case p.marked(target) && p.names(target) && p.Status.Copy.Verified && !p.original() && !p.NamespaceEnding:
		// Someone let the claim go before the reservation was taken back, so a pod may have written to the target.
		p.Status.Failure = nil
		p.enter(move.Switching, "A new claim has got the PV %s, so the move goes on.", target.Name)
	case !p.giveBack():
	case p.marked(target) && p.staged() && !volumekeys.ReadMoveMark(target).Keep && p.keepsTarget():
		p.do(amend(target, func(m *volumekeys.MoveMark) { m.Keep = true }))
	case p.Stranded() && p.Repair == nil:
		p.repair()
	default:
		p.dismiss()
		if len(p.Actions) == 0 {
			p.enter(move.Failed, "The claim was not moved, because %s.%s%s", p.Status.Failure.Message, p.aboutSource(), p.aboutTarget())
		}
	}
}

// keepsTarget tells whether the target may have the best copy that is left, or someone else's data.
func (p *planner) keepsTarget() bool {
	reason := p.Status.Failure.Reason
	sourceInDoubt := reason == move.ReasonSourceLost || reason == string(mover.Unreadable) || p.sourceInDoubt()
	// A claim that its user has deleted must leave no data behind. Once the pod is being stopped, it is more likely the move that has deleted it.
	deleted := reason == move.ReasonClaimChanged || p.Source == nil && p.SourceNode != nil && !p.original()
	discarded := p.NamespaceEnding || deleted && !p.Status.Failure.PodStopped
	return reason == string(mover.TargetNotBlank) || sourceInDoubt && !discarded && p.Status.Copy.Copies > 0
}

func (p *planner) aboutSource() string {
	switch {
	case p.marked(p.Source) && volumekeys.ReadMoveMark(p.Source).Claim == "":
		return " The claim could not be given the PV " + p.Source.Name + " back, which keeps the data, with the policy Retain. See `kubectl nodekit volume restore`."
	case p.Status.InUse && p.Status.Failure.PodStopped && p.SourceNode != nil && p.SourceNode.Spec.Unschedulable:
		return " The node " + p.SourceNode.Name + " is cordoned, so the pod can't start until you uncordon it or move the claim again."
	}
	return ""
}

func (p *planner) aboutTarget() string {
	switch {
	case !p.marked(p.Target) || p.staged() && !volumekeys.ReadMoveMark(p.Target).Keep:
		return ""
	case !p.staged(), p.Status.Failure.Reason == string(mover.TargetNotBlank):
		return " The PV " + p.Target.Name + " is left as it is, with the policy Retain."
	}
	return " The source is in doubt, so the PV " + p.Target.Name + " keeps its unfinished copy, with the policy Retain. Set that to Delete to have the disk cleaned."
}

// giveBack leaves the claim as it was before the move, and tells whether that is done.
func (p *planner) giveBack() bool {
	source := p.Source
	usable := (p.marked(source) || p.held()) && p.names(source) && source.DeletionTimestamp == nil && !metav1.HasAnnotation(source.ObjectMeta, volumekeys.GivenUpAnnotation)
	intact := p.original() && p.Claim.DeletionTimestamp == nil
	switch {
	case p.original() && slices.Contains(p.Claim.Finalizers, move.Finalizer) && (!p.held() || !usable || p.NamespaceEnding):
		p.do(withoutFinalizers(p.Claim, move.Finalizer))
	case !usable || volumekeys.ReadMoveMark(source).Claim != "":
		return true
	case p.NamespaceEnding && p.reserved(source):
		p.do(patch(source, func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef.UID = p.Status.ClaimUID }))
	case source.Spec.ClaimRef.UID == p.Status.ClaimUID && (intact || p.NamespaceEnding):
		p.returnPolicy()
	// It was the move that deleted the claim, so the claim's absence is no consent to clean, even if someone else removed the finalizer.
	case source.Spec.ClaimRef.UID == p.Status.ClaimUID && p.Claim != nil && !p.original() && p.Claim.Spec.VolumeName != "":
		return true
	case source.Spec.ClaimRef.UID == p.Status.ClaimUID:
		p.reserve(source)
	default:
		switch p.rebind(source) {
		case forfeited:
			return true
		case bound:
			p.wakeSet()
			p.returnPolicy()
		}
	}
	return false
}

func (p *planner) returnPolicy() {
	p.do(patch(p.Source, func(pv *corev1.PersistentVolume) {
		m := volumekeys.ReadMoveMark(pv)
		m.Claim, m.Successor = pv.Spec.ClaimRef.UID, ""
		m.Write(pv)
		delete(pv.Annotations, volumekeys.SetAsideAnnotation)
	}))
}
