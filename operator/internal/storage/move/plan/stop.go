package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
)

const (
	// evictionTime is how long evictions may be refused, since a budget can change just after the dry run.
	evictionTime = 30 * time.Second
	// stopTime is how long a pod may outlast its grace period.
	stopTime = 2 * time.Minute
)

// stop is the phase Stopping.
func (p *planner) stop() {
	p.Movers = true
	pods, waited := p.Scheduled(), p.Now.Sub(p.Status.Since.Time)
	running := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	switch {
	case waited > evictionTime && !p.held():
		p.cancel(move.ReasonPodNotStopped, "the claim could not be deleted in time")
	case waited > evictionTime && running >= 0:
		p.cancel(move.ReasonPodNotStopped, "the pod %s could not be evicted in time", pods[running].Name)
	case slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !evictable(pod) }):
		p.cancel(move.ReasonPodNotStopped, "a pod that must not be evicted has begun to use the claim")
	case !p.retained(p.Source):
		p.do(patch(p.Source, func(pv *corev1.PersistentVolume) {
			p.retain(pv)
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumekeys.SetAsideAnnotation, string(p.Claim.UID))
		}))
	case !slices.Contains(p.Claim.Finalizers, move.Finalizer):
		p.do(patch(p.Claim, func(claim *corev1.PersistentVolumeClaim) { claim.Finalizers = append(claim.Finalizers, move.Finalizer) }))
	case !p.held() && len(fit.ForeignFinalizers(p.Claim)) > 0:
		p.cancel(move.ReasonUnmovable, "the claim has gained the finalizer %s", fit.ForeignFinalizers(p.Claim)[0])
	case !p.held():
		p.do(Action{Verb: DeleteUnchanged, Object: p.Claim})
	case slices.Contains(p.Claim.Finalizers, fit.ProtectionFinalizer):
		// Some versions of kubelet start a pod with a deleted claim for as long as it has this finalizer. Such a pod could write, and be gone between two looks.
		p.do(withoutFinalizers(p.Claim, fit.ProtectionFinalizer))
	case len(pods) > 0:
		p.evict(pods)
	default:
		p.enter(move.Syncing, "Copying the last changes, and verifying.")
		p.Status.Copy.ProgressedAt, p.Status.Copy.Interruptions = micro(p.Now), 0
		p.begin(mover.Finish)
	}
}

// evictable tells whether a pod would be created again, and be none the worse for it.
func evictable(pod corev1.Pod) bool {
	return metav1.GetControllerOf(&pod) != nil && !fit.RunsToCompletion(pod)
}

func (p *planner) evict(pods []corev1.Pod) {
	p.say("Waiting for the pod %s to stop.", pods[0].Name)
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			p.do(Action{Verb: Evict, Object: &pod})
			continue
		}
		if grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second; p.Now.Sub(p.Status.Since.Time) > evictionTime+grace+stopTime {
			p.cancel(move.ReasonPodNotStopped, "the pod %s has outlasted its grace period", pod.Name)
			return
		}
	}
}

// sync is the phase Syncing.
func (p *planner) sync() {
	c := &p.Status.Copy
	switch {
	case !c.Verified && !lifecycle.Ready(p.SourceNode):
		// A pod of such a node can be deleted while its containers still run.
		p.cancel(move.ReasonSourceLost, "the node %s is not Ready", p.SourceNode.Name)
	case !c.Verified:
		p.Movers = true
		if p.follow(whileStopped) {
			c.Verified, c.Task, p.Movers = true, "", false
		}
	case p.Receiver.Pod != nil:
		// Nothing but the claim's own pods may write to the target after the switch.
		p.stopMovers()
		p.say("The copy is verified. Waiting for the pod %s to stop.", p.Receiver.Pod.Name)
		if !p.sourceInDoubt() {
			p.giveUpIfStalled(whileStopped)
		}
	case p.awaitCompanions(verified):
	case p.Refusal != "" && !p.sourceInDoubt():
		p.cancel(move.ReasonTargetLost, "on %s, %s", p.Status.Target.Node, p.Refusal)
	default:
		p.unlessBarred(func() { p.enter(move.Switching, "Giving the claim the PV %s.", p.Target.Name) })
	}
}
