package plan_test

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

type (
	Claim = corev1.PersistentVolumeClaim
	PV    = corev1.PersistentVolume
	Pod   = corev1.Pod
	Move  = move.VolumeMove
)

var (
	errConflict = errors.New("conflict")
	errRefused  = errors.New("refused")
)

// untilStopped stands for the grace period of a pod that has a node.
const untilStopped = "kubelet"

// api is the API server. A stored object never changes, so whoever has read one has a snapshot.
type api struct {
	objects  []client.Object
	revision int
	now      time.Time
	// ending means that the tenant's namespace is being deleted, or is gone.
	ending bool
	// progress counts whatever has got done, here or on a node.
	progress int
}

func all[P client.Object](a *api) (found []P) {
	for _, o := range a.objects {
		if p, ok := o.(P); ok {
			found = append(found, p)
		}
	}
	return found
}

func is[P client.Object](o client.Object) bool {
	_, ok := o.(P)
	return ok
}

func get[P client.Object](a *api, namespace, name string) (none P) {
	for _, o := range a.objects {
		if p, ok := o.(P); ok && o.GetName() == name && o.GetNamespace() == namespace {
			return p
		}
	}
	return none
}

func (a *api) index(o client.Object) int {
	kind, name, namespace := reflect.TypeOf(o), o.GetName(), o.GetNamespace()
	return slices.IndexFunc(a.objects, func(other client.Object) bool {
		return reflect.TypeOf(other) == kind && other.GetName() == name && other.GetNamespace() == namespace
	})
}

func (a *api) current(o client.Object) bool {
	i := a.index(o)
	return i >= 0 && a.objects[i].GetResourceVersion() == o.GetResourceVersion()
}

// put stores an object, which goes once it has been deleted and has no finalizers.
func (a *api) put(o client.Object) {
	a.revision++
	a.progress++
	o.SetResourceVersion(strconv.Itoa(a.revision))
	switch i := a.index(o); {
	case i < 0:
		a.objects = append(a.objects, o)
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0:
		a.objects = slices.Delete(a.objects, i, i+1)
	default:
		a.objects[i] = o
	}
}

// edit is an update, which returns nil if the object has changed since it was read.
func edit[P client.Object](a *api, o P, change func(P)) (next P) {
	if a.current(o) {
		next = o.DeepCopyObject().(P)
		change(next)
		a.put(next)
	}
	return next
}

func (a *api) create(o client.Object) error {
	switch {
	case a.ending && o.GetNamespace() == tenant:
		return errRefused
	case a.index(o) >= 0:
		return errConflict
	}
	o.SetUID(types.UID("uid" + strconv.Itoa(a.revision)))
	switch o := o.(type) {
	case *Claim:
		o.Finalizers, o.Status.Phase = append(o.Finalizers, fit.ProtectionFinalizer), corev1.ClaimPending
	case *Pod:
		o.Status.Phase = corev1.PodPending
	}
	a.put(o)
	return nil
}

func (a *api) delete(o client.Object, finalizers ...string) {
	if o.GetDeletionTimestamp() != nil {
		return
	}
	edit(a, o, func(o client.Object) {
		if pod, ok := o.(*Pod); ok && pod.Spec.NodeName != "" {
			pod.DeletionGracePeriodSeconds, pod.Finalizers = new(int64(30)), []string{untilStopped}
		}
		o.SetDeletionTimestamp(&metav1.Time{Time: a.now})
		o.SetFinalizers(append(o.GetFinalizers(), finalizers...))
	})
}

// purge deletes an object, and strips its finalizers.
func (a *api) purge(o client.Object) {
	edit(a, o, func(o client.Object) {
		o.SetDeletionTimestamp(&metav1.Time{Time: a.now})
		o.SetFinalizers(nil)
	})
}

func (a *api) dropFinalizer(o client.Object, name string) {
	if hasFinalizer(o, name) {
		edit(a, o, func(o client.Object) {
			o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == name }))
		})
	}
}

func hasFinalizer(o client.Object, name string) bool { return slices.Contains(o.GetFinalizers(), name) }
