package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/kube/status"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// planner builds one Step.
type planner struct {
	*World
	Step
}

func newPlanner(w *World) *planner {
	p := &planner{World: w, Step: Step{Status: *w.Move.Status.DeepCopy()}}
	p.Status.Queued = false
	return p
}

// Next plans for a move that has a target, and has not ended.
func Next(w *World) Step {
	p := newPlanner(w)
	if w.original() {
		p.Status.SavedClaim = save(w.Claim)
	}
	if p.gainedPod() {
		// That is on record before the pod is evicted, so that the move will wait for it to run again.
		p.Status.InUse = true
		return p.finish()
	}
	switch p.Status.Phase {
	case move.Copying:
		p.unlessEnded(p.copyLive)
	case move.Stopping:
		p.unlessEnded(p.stop)
	case move.Syncing:
		p.unlessEnded(func() { p.unlessDisturbed(p.sync) })
	case move.Switching:
		p.switchOver()
	case move.Starting:
		p.start()
	case move.Cancelling:
		p.revert()
	}
	return p.finish()
}

// gainedPod tells whether a claim that had no pod at the end of the phase Copying has one now.
func (w *World) gainedPod() bool {
	s := &w.Move.Status
	// The leader may have evicted the pod before a companion saw it.
	inUse := slices.ContainsFunc(w.Pods, evictable) || w.Leader != nil && w.Leader.Status.InUse
	return !s.InUse && s.Phase != move.Copying && s.Phase != move.Cancelling && inUse
}

func (p *planner) finish() Step {
	s := &p.Status
	s.Message = wording.Clip(s.Message)
	complete := metav1.Condition{Type: move.ConditionComplete, Status: metav1.ConditionFalse, Reason: string(s.Phase), ObservedGeneration: p.Move.Generation}
	if s.Phase == move.Completed {
		complete.Status = metav1.ConditionTrue
	}
	if s.Phase.Ended() {
		s.SavedClaim, complete.Message = "", s.Message
	}
	s.Conditions = status.Conditions(s.Conditions, p.Now, complete)
	return p.Step
}

func (p *planner) say(format string, args ...any) { p.Status.Message = fmt.Sprintf(format, args...) }

func (p *planner) do(actions ...Action) { p.Actions = append(p.Actions, actions...) }

// enter begins a phase. It drops the actions, so that the phase is on record before anything is done for it.
func (p *planner) enter(phase move.Phase, format string, args ...any) {
	p.Status.Phase, p.Status.Since, p.Actions = phase, micro(p.Now), nil
	p.Status.BlockedSince, p.Status.Queued = metav1.MicroTime{}, false
	p.say(format, args...)
}

func (p *planner) cancel(reason, format string, args ...any) {
	failure := &move.Failure{Reason: reason, Message: wording.Clip(fmt.Sprintf(format, args...)), PodStopped: p.Status.Phase != move.Copying}
	p.Status.Failure, p.Status.Copy.Task, p.Movers = failure, "", false
	p.enter(move.Cancelling, "Cancelling, because %s.", failure.Message)
}

// stage binds the target to the staging claim, and tells whether that is done.
func (p *planner) stage() bool {
	pv, namespace, name := p.Target, p.Status.Operator, StagingName(p.Move.UID)
	switch {
	case !p.retained(pv):
		p.do(patch(pv, func(pv *corev1.PersistentVolume) {
			p.retain(pv)
			if pv.Spec.ClaimRef == nil {
				pv.Spec.ClaimRef = reference(namespace, name, "")
			}
		}))
		p.say("Reserving the PV %s.", pv.Name)
	case p.Staging == nil:
		p.do(Action{Verb: Create, Object: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, Labels: map[string]string{volumekeys.MoveLabel: namespace},
				Annotations: map[string]string{"nodekit.dev/moving": p.Move.Namespace + "/" + p.Move.Spec.ClaimName},
			},
			Spec: corev1.PersistentVolumeClaimSpec{
				VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName, VolumeMode: pv.Spec.VolumeMode, AccessModes: pv.Spec.AccessModes,
				Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
			},
		}})
	case p.Staging.Status.Phase != corev1.ClaimBound:
		p.do(Action{Verb: Touch, Object: p.Staging})
		p.say("Waiting for Kubernetes to bind the PV %s.", pv.Name)
	case !noted(pv):
		p.say("Waiting for the storage agent on %s to record that the PV %s is in use.", p.Status.Target.Node, pv.Name)
	default:
		return true
	}
	return false
}

// dismiss removes the movers and the staging claim.
func (p *planner) dismiss() {
	p.stopMovers()
	if p.Staging != nil && p.Staging.DeletionTimestamp == nil {
		p.do(Action{Verb: Delete, Object: p.Staging})
	}
}

func (p *planner) stopMovers() {
	for _, pod := range []*corev1.Pod{p.Sender.Pod, p.Receiver.Pod} {
		if pod != nil && pod.DeletionTimestamp == nil {
			p.do(Action{Verb: Delete, Object: pod})
		}
	}
}

func withoutFinalizers(claim *corev1.PersistentVolumeClaim, names ...string) Action {
	return patch(claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(f string) bool { return slices.Contains(names, f) })
	})
}
