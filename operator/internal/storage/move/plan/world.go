// Package plan decides a VolumeMove's next step. It is pure, and each step can be repeated, so the operator may be killed at any instant.
//
// A move rests on four rules:
//
//   - While it is being written, the target is bound to a staging claim in the operator's namespace. So no tenant can have it, and its agent cleans it if the move fails.
//   - The claim is deleted before its pods are evicted, and only the move's finalizer keeps it. No pod starts with such a claim, and no other claim can take its name.
//   - The claim is let go only when the volume that comes next is reserved for its name.
//   - Both volumes have the policy Retain for as long as either may be the only whole copy. A mark on each says what comes after.
//
// The moves of one pod's claims each keep to those rules by themselves. They are coordinated only so that the pod can start: see group.go.
package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
)

// World is what the API server and the movers have said. An object that does not exist is nil.
type World struct {
	Now  time.Time
	Move *move.VolumeMove
	// Claim has the move's claimName. It may be a later claim than the one that the move began with.
	Claim *corev1.PersistentVolumeClaim
	// Pods use a claim of that name, and have not ended. They are read after the Claim.
	Pods []corev1.Pod
	// Set is the StatefulSet that creates claims of that name. It is read only for the phases that replace the claim.
	Set *appsv1.StatefulSet
	// NamespaceEnding means that the claim's namespace is being deleted, so nothing can be created there.
	NamespaceEnding bool

	Source, Target         *corev1.PersistentVolume
	SourceNode, TargetNode *corev1.Node
	Staging                *corev1.PersistentVolumeClaim
	Sender, Receiver       End

	// Leader is the move that the status names as such. Companions has one element for each of the status's.
	Leader     *move.VolumeMove
	Companions []*move.VolumeMove
	// Siblings are the Leader's Companions. They are read only for the phase Starting.
	Siblings []*move.VolumeMove
	// Repair has the move's RepairName. It is read only if the move is Stranded.
	Repair *move.VolumeMove

	// Refusal is why the claim can't be moved after all, and Blocker why its pods can't be stopped yet. They are set if ReadyToStop.
	// Just before the switch, Refusal is why the pods would be better off on the source's node.
	Refusal, Blocker string
	// PodDue means that the claim is in use even if it has no pod at present. It too is set if ReadyToStop.
	PodDue bool
}

// End is one of the movers.
type End struct {
	Pod *corev1.Pod
	// Report is about the present pass. If there is none, Waiting says why.
	Report  *mover.Report
	Waiting string
}

// Step is what to do next. The actions are taken in order until one fails, and the status is stored either way. A step that changes the phase has no actions.
type Step struct {
	Status  move.VolumeMoveStatus
	Actions []Action
	// Movers says that the two movers should be running.
	Movers bool
}

// Verb is a kind of write.
type Verb string

// The verbs. Each but Create fails if the object has been replaced, and Patch also if it has changed.
const (
	Create Verb = "create"
	Patch  Verb = "patch"
	Delete Verb = "delete"
	// DeleteUnchanged is a Delete that fails if the object has changed. It leaves the object's dependents alone.
	DeleteUnchanged Verb = "delete unchanged"
	Evict           Verb = "evict"
	// Touch sets the TouchedAnnotation to the time, so that the object's controller looks at it now, and not after its back-off.
	Touch Verb = "touch"
)

// TouchedAnnotation is what a Touch sets. A new claim also gets it along with the earlier claim's metadata.
const TouchedAnnotation = "nodekit.dev/moved-at"

// Action is one write. Before is what a Patch starts from.
type Action struct {
	Verb           Verb
	Object, Before client.Object
}

func patch[T client.Object](before T, change func(T)) Action {
	after := before.DeepCopyObject().(T)
	change(after)
	return Action{Verb: Patch, Object: after, Before: before}
}

// StagingName is that of the claim that has the target during the copy.
func StagingName(uid types.UID) string { return "move-" + string(uid) }

// MoverNames are those of the movers' pods.
func MoverNames(uid types.UID) (sender, receiver string) {
	return StagingName(uid) + "-send", StagingName(uid) + "-receive"
}

// original tells whether the claim is the one that the move began with.
func (w *World) original() bool { return w.Claim != nil && w.Claim.UID == w.Move.Status.ClaimUID }

// held tells whether the original claim has been deleted, and the move's finalizer keeps it.
func (w *World) held() bool {
	return w.original() && w.Claim.DeletionTimestamp != nil && slices.Contains(w.Claim.Finalizers, move.Finalizer)
}

// Scheduled lists the pods that have a node, and so may be writing to the volume.
func (w *World) Scheduled() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

// names tells whether a PV's claimRef has the name of the move's claim.
func (w *World) names(pv *corev1.PersistentVolume) bool {
	return refersTo(pv, w.Move.Namespace, w.Move.Spec.ClaimName)
}

// staged tells whether the target's claimRef has the name of the staging claim.
func (w *World) staged() bool {
	return refersTo(w.Target, w.Move.Status.Operator, StagingName(w.Move.UID))
}

func refersTo(pv *corev1.PersistentVolume, namespace, name string) bool {
	return pv != nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == namespace && pv.Spec.ClaimRef.Name == name
}

func reference(namespace, name string, uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name, UID: uid}
}

func micro(t time.Time) metav1.MicroTime { return metav1.NewMicroTime(t.Truncate(time.Microsecond)) }
