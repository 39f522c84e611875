package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// switchOver is the phase Switching. For as long as the original claim is held, nothing can have written to either volume.
func (p *planner) switchOver() {
	target := p.Target
	switch {
	case p.held() && p.targetLoss() != "":
		p.cancel(move.ReasonTargetLost, "%s", p.targetLoss())
	case p.held() && !p.staged() && !p.reserved(target):
		p.cancel(move.ReasonTargetLost, "the PV %s has been given to another claim", target.Name)
	case p.NamespaceEnding && (p.held() || p.reserved(target)):
		p.cancel(move.ReasonClaimChanged, "the claim's namespace is being deleted")
	case p.held() && p.leaderIn(move.Starting, move.Completed):
		// The pod can no longer run on the source's node.
		p.unlessDisturbed(p.handOver)
	case p.held() && p.groupFault() != "":
		p.cancel(move.ReasonGroupFailed, "%s", p.groupFault())
	case p.held() && p.Follows():
		p.unlessDisturbed(func() { p.awaitLeader("The copy is verified") })
	case p.held():
		p.unlessDisturbed(func() { p.unlessBarred(p.handOver) })
	case p.staged():
		p.cancel(move.ReasonClaimChanged, "someone removed the claim's finalizer")
	case p.marked(target) && volumekeys.ReadMoveMark(target).Claim != "", target != nil && !p.marked(target) && p.Claim != nil && p.Claim.Spec.VolumeName == target.Name:
		p.started()
	case !p.marked(target) || target.DeletionTimestamp != nil || !p.names(target):
		p.abandon()
	default:
		p.handOver()
	}
}

// handOver takes the target from the staging claim, and gives it to the tenant's.
func (p *planner) handOver() {
	if p.staged() {
		p.reserve(p.Target)
		return
	}
	p.dismiss()
	switch p.rebind(p.Target) {
	case forfeited:
		p.abandon()
	case bound:
		p.wakeSet()
		p.do(amend(p.Target, func(m *volumekeys.MoveMark) {
			// Whoever gave the source the policy Retain meant that for the data.
			if volumekeys.ReadMoveMark(p.Source).Policy != corev1.PersistentVolumeReclaimDelete {
				m.Policy = corev1.PersistentVolumeReclaimRetain
			}
			m.Claim = p.Claim.UID
		}))
	}
}

func (p *planner) started() {
	p.enter(move.Starting, "The claim has the PV %s.", p.Status.Target.Name)
}

// abandon ends a move that someone has interfered with, at a point where either volume may have the latest data.
func (p *planner) abandon() {
	p.dismiss()
	if len(p.Actions) > 0 {
		return
	}
	p.Status.Failure = &move.Failure{Reason: move.ReasonClaimChanged, Message: "someone changed the claim or the target during the switch", PodStopped: true}
	p.enter(move.Failed, "The move failed, because %s. The PVs %s and %s keep their data, with the policy Retain. Give one to the claim with `kubectl nodekit volume restore`.",
		p.Status.Failure.Message, p.Status.Source.Name, p.Status.Target.Name)
}

// start is the phase Starting.
func (p *planner) start() {
	p.dismiss()
	source, target := p.Status.Source, p.Status.Target
	moved := p.Claim != nil && p.Claim.Spec.VolumeName == target.Name
	ready := slices.ContainsFunc(p.Pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Spec.NodeName == target.Node && condition(&pod, corev1.PodReady).Status == corev1.ConditionTrue
	})
	hopeless := !moved || p.Move.DeletionTimestamp != nil || p.leftBehind() != ""
	if moved {
		p.evictStrays()
	}
	switch mark := volumekeys.ReadMoveMark(p.Source); {
	case len(p.Actions) > 0:
	// A companion that found its leader gone would cancel.
	case slices.ContainsFunc(p.Companions, func(m *move.VolumeMove) bool { return m != nil && verified(&m.Status) }):
		p.say("The claim has the PV %s. Waiting for the pod's other claims to get theirs.", target.Name)
	case !p.marked(p.Source) && (ready || !p.Status.InUse || hopeless):
		p.complete("")
	case p.marked(p.Source) && mark.Claim != "":
		p.complete(fmt.Sprintf(" The PV %s on %s keeps the earlier data until %s, and then follows its policy, %s.", source.Name, source.Node, mark.Until.UTC().Format(time.RFC3339), mark.Policy))
	case moved && (ready || !p.Status.InUse) && p.Status.Copy.SkippedCount > 0:
		// A disk that is coming loose fails every read, and may work again when it is put back.
		p.complete(fmt.Sprintf(" So the PV %s on %s keeps the earlier data, with the policy Retain.", source.Name, source.Node))
	case moved && (ready || !p.Status.InUse):
		p.do(amend(p.Source, func(m *volumekeys.MoveMark) {
			keep := ptr.Deref(p.Move.Spec.KeepSourceFor, metav1.Duration{Duration: move.DefaultKeepSourceFor})
			m.Claim, m.Until, m.Successor = p.Status.ClaimUID, p.Now.Add(keep.Duration).UTC().Truncate(time.Second), target.Name
		}))
	case hopeless:
		p.complete(fmt.Sprintf(" No pod was seen to be Ready there, so the PV %s on %s keeps the earlier data, with the policy Retain.", source.Name, source.Node))
	default:
		p.say("The claim has the PV %s. Waiting for its pod to be Ready on %s.%s", target.Name, target.Node, p.unscheduled())
	}
}

// evictStrays removes the pods that the scheduler, going by the earlier claim, has put where they can never start.
func (p *planner) evictStrays() {
	for _, pod := range p.Scheduled() {
		if pod.Spec.NodeName != p.Status.Target.Node && pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && evictable(pod) {
			p.do(Action{Verb: Evict, Object: &pod})
		}
	}
}

func (p *planner) complete(aboutSource string) {
	var damage string
	if n := p.Status.Copy.SkippedCount; n > 0 {
		damage = fmt.Sprintf(" %d parts could not be read, and are now zeros: see status.copy.skipped.", n)
	}
	var split string
	if claim := p.leftBehind(); claim != "" {
		split = " The move of the claim " + claim + " failed at the last moment, so the pod can't start until that claim has moved too. If its target was lost, a new VolumeMove does that."
	}
	p.enter(move.Completed, "The claim was moved to the PV %s on %s.%s%s%s", p.Status.Target.Name, p.Status.Target.Node, split, damage, aboutSource)
}

// leftBehind names a companion's claim that has failed to switch, or gives "".
func (w *World) leftBehind() string {
	for _, m := range slices.Concat(w.Companions, w.Siblings) {
		if m != nil && m.Status.Failure != nil {
			return m.Spec.ClaimName
		}
	}
	return ""
}

// unscheduled quotes the scheduler, once it has had time to see the new claim.
func (p *planner) unscheduled() string {
	for _, pod := range p.Pods {
		if c := condition(&pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && p.Now.Sub(p.Status.Since.Time) > 10*time.Second {
			return " The pod " + pod.Name + " can't be scheduled: " + c.Message
		}
	}
	return ""
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}
