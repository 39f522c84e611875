// Package fit says whether a claim can be moved, and finds a volume to move it to. The operator and the kubectl plugin share it, so a dry run and a move agree.
package fit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// ProtectionFinalizer is the one that Kubernetes puts on every claim.
const ProtectionFinalizer = "kubernetes.io/pvc-protection"

// Workload is a claim, and what uses it.
type Workload struct {
	Claim *corev1.PersistentVolumeClaim
	// Source is nil unless the claim is bound.
	Source *corev1.PersistentVolume
	// Pods use the claim, and have not ended.
	Pods []corev1.Pod
	// InUse means that there is such a pod, or that a StatefulSet has yet to create one.
	InUse bool
	// Along names the claims that are moved with this one, once those have been chosen.
	Along []string

	// set is the StatefulSet that would create the claim again, and template is the claim that it would create.
	set      *appsv1.StatefulSet
	template *corev1.PersistentVolumeClaim
	// placed are the pods that must fit the target's node. Where the claim has none, they are those that a StatefulSet, a Deployment or a CronJob would create.
	placed []corev1.Pod
	// others are those pods' other claims that have a volume.
	others []otherClaim
}

type otherClaim struct {
	claim *corev1.PersistentVolumeClaim
	pv    *corev1.PersistentVolume
}

// Get reads an object, and returns nil if there is none.
func Get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if name == "" {
		return nil, nil
	}
	if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// PodsExcept lists pods a page at a time, so that the unwanted ones are never all in memory.
func PodsExcept(ctx context.Context, from client.Reader, unwanted func(corev1.Pod) bool, options ...client.ListOption) (pods []corev1.Pod, _ error) {
	for token, more := "", true; more; more = token != "" {
		var page corev1.PodList
		if err := from.List(ctx, &page, append(slices.Clip(options), client.Limit(250), client.Continue(token))...); err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		pods, token = append(pods, slices.DeleteFunc(page.Items, unwanted)...), page.Continue
	}
	return pods, nil
}

// Ended tells whether a pod's containers have stopped for good.
func Ended(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Read reads what uses a claim.
func Read(ctx context.Context, from client.Reader, claim *corev1.PersistentVolumeClaim) (_ *Workload, err error) {
	w := &Workload{Claim: claim}
	w.Source, err = Get[corev1.PersistentVolume](ctx, from, "", claim.Spec.VolumeName)
	if err != nil {
		return nil, err
	}
	if w.Source != nil && (w.Source.Spec.ClaimRef == nil || w.Source.Spec.ClaimRef.UID != claim.UID) {
		w.Source = nil
	}
	pods, err := PodsExcept(ctx, from, Ended, client.InNamespace(claim.Namespace))
	if err != nil {
		return nil, err
	}
	w.Pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !claims.Uses(&pod, claim.Name) })
	w.placed = slices.DeleteFunc(slices.Clone(w.Pods), RunsToCompletion)
	var ordinal string
	w.set, w.template, ordinal, err = StatefulSetOf(ctx, from, claim.Namespace, claim.Name)
	if err != nil {
		return nil, err
	}
	w.InUse = len(w.Pods) > 0 || w.set != nil && wants(w.set, ordinal)
	if w.set != nil && len(w.placed) == 0 {
		w.placed = []corev1.Pod{podOf(w.set, ordinal)}
	}
	if len(w.placed) == 0 {
		w.placed, err = futurePods(ctx, from, claim)
		if err != nil {
			return nil, err
		}
	}
	return w, w.readOthers(ctx, from)
}

// RunsToCompletion tells whether a pod is a task, such as a Job's. A move waits for it, since an eviction would fail it.
func RunsToCompletion(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Kind == "Job"
}

func (w *Workload) readOthers(ctx context.Context, from client.Reader) error {
	for _, pod := range w.placed {
		for _, v := range pod.Spec.Volumes {
			// An ephemeral volume is made afresh wherever the pod goes.
			if v.PersistentVolumeClaim == nil || v.PersistentVolumeClaim.ClaimName == w.Claim.Name {
				continue
			}
			claim, err := Get[corev1.PersistentVolumeClaim](ctx, from, pod.Namespace, v.PersistentVolumeClaim.ClaimName)
			if err != nil {
				return err
			}
			if claim == nil || slices.ContainsFunc(w.others, func(o otherClaim) bool { return o.claim.Name == claim.Name }) {
				continue
			}
			pv, err := Get[corev1.PersistentVolume](ctx, from, "", claim.Spec.VolumeName)
			if err != nil {
				return err
			}
			if pv != nil {
				w.others = append(w.others, otherClaim{claim, pv})
			}
		}
	}
	return nil
}

// Ours tells whether a PV is a local volume that a storage agent looks after.
func Ours(pv *corev1.PersistentVolume) bool {
	return pv.Spec.Local != nil && strings.HasPrefix(pv.Annotations[volumekeys.ProvisionedByAnnotation], volumekeys.ProvisionerPrefix)
}

// shared tells whether a PV's class has a selector, by which other nodes reach its disk too.
func shared(pv *corev1.PersistentVolume) bool {
	affinity := pv.Spec.NodeAffinity
	return affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1
}

// Problem returns what a PV's agent finds wrong with the volume, if that endangers its data, or else "".
func Problem(pv *corev1.PersistentVolume) report.ReasonCode {
	text := pv.Annotations[volumekeys.ProblemAnnotation]
	name, _, _ := strings.Cut(text, ":")
	// A disk with no serial number serves well, until its agent no longer recognises it and asks for a decision.
	if code := report.ReasonCode(name); code.Endangers() || code == report.ReasonNoStableIdentity && strings.Contains(text, volumekeys.DecisionPrefix) {
		return code
	}
	return ""
}

// SourceFault says why a PV's data can't be copied, or gives "". A failing disk can still be read.
func SourceFault(pv *corev1.PersistentVolume) string {
	switch problem := Problem(pv); {
	case pv.DeletionTimestamp != nil:
		return "the PV " + pv.Name + " is being deleted"
	case metav1.HasAnnotation(pv.ObjectMeta, volumekeys.GivenUpAnnotation):
		return "the PV " + pv.Name + " has been given up as lost"
	case problem != "" && problem != report.ReasonDiskFailing:
		return "the PV " + pv.Name + " has a problem: " + pv.Annotations[volumekeys.ProblemAnnotation]
	}
	return ""
}

// ForeignFinalizers lists those of a claim's finalizers that a move may not remove.
func ForeignFinalizers(claim *corev1.PersistentVolumeClaim) []string {
	return slices.DeleteFunc(slices.Clone(claim.Finalizers), func(f string) bool { return f == ProtectionFinalizer || f == move.Finalizer })
}

// Refusal says why the claim can't be moved to any volume, or gives "".
func (w *Workload) Refusal() string {
	claim := w.Claim
	foreign := ForeignFinalizers(claim)
	switch {
	case claim.DeletionTimestamp != nil:
		return "the claim is being deleted"
	case w.Source == nil:
		return "the claim is not bound to a PV, so it has no data"
	case !Ours(w.Source):
		return "the PV " + w.Source.Name + " is not a local volume of nodekit's"
	case shared(w.Source):
		return "the PV " + w.Source.Name + " can be used on several nodes"
	case claim.Labels[volumekeys.MoveLabel] != "":
		return "the claim is part of another move"
	case SourceFault(w.Source) != "":
		return SourceFault(w.Source)
	case len(foreign) > 0:
		return "the claim must be deleted and created again, which the controller of its finalizer " + foreign[0] + " would take for the end of the data"
	case slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Pod" }):
		return "the claim belongs to a pod, and would be deleted when that pod stops"
	case w.templateFault(w.Source) != "":
		return "a cancelled move might leave the pod with a blank volume, as " + w.templateFault(w.Source)
	}
	for _, pod := range w.Pods {
		switch owner := metav1.GetControllerOf(&pod); {
		case owner == nil:
			return "the pod " + pod.Name + " uses the claim, and has no controller that would create it again. Delete the pod first"
		// Only the scheduler, and a StatefulSet for its own claims, keep a new pod from a node while the claim is being replaced.
		case namesItsNode(&pod) && !RunsToCompletion(pod) && (w.set == nil || owner.UID != w.set.UID):
			return "the pod " + pod.Name + " was created with a nodeName, so it would be back on its node as soon as it was evicted. Scale its workload down first"
		}
	}
	return ""
}

// namesItsNode tells whether a pod was created with its nodeName. The scheduler's binding leaves no entry among the managed fields.
func namesItsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && (pod.UID == "" || slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	}))
}

// templateFault says why a claim that the StatefulSet created in the operator's place would pass a PV over, or gives "".
func (w *Workload) templateFault(pv *corev1.PersistentVolume) string {
	if w.template == nil {
		return ""
	}
	template := w.template.DeepCopy()
	// The class matters though the PV is reserved, since the scheduler looks only among the PVs of a claim's class. The default class is taken to be the PV's.
	if template.Spec.StorageClassName == nil {
		template.Spec.StorageClassName = new(volume.GetPersistentVolumeClass(pv))
	}
	if err := claims.Fits(template, pv); err != nil {
		return fmt.Sprintf("the claim template of StatefulSet %s does not fit: %v", w.set.Name, err)
	}
	return ""
}
