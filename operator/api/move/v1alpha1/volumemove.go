package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Kind is the kind of a VolumeMove.
	Kind = "VolumeMove"
	// Finalizer is on a VolumeMove until it has ended, and on its claim while the claim is being replaced.
	Finalizer = "nodekit.dev/volume-move"
	// DefaultKeepSourceFor is the default of spec.keepSourceFor.
	DefaultKeepSourceFor = 24 * time.Hour
)

// VolumeMove copies a claim's data to another volume while its pod runs. It then stops the pod, copies what has changed, and gives the claim the new volume.
// Deleting it cancels the move, unless the phase Switching has been reached.
// If the pod changes node, its other local volumes go too, each with a VolumeMove of its own.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=vmove
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Claim,type=string,JSONPath=`.spec.claimName`
// +kubebuilder:printcolumn:name=From,type=string,JSONPath=`.status.source.node`
// +kubebuilder:printcolumn:name=To,type=string,JSONPath=`.status.target.node`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type VolumeMove struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   VolumeMoveSpec   `json:"spec"`
	Status VolumeMoveStatus `json:"status,omitzero"`
}

// VolumeMoveList is a list of VolumeMoves.
//
// +kubebuilder:object:root=true
type VolumeMoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeMove `json:"items"`
}

// VolumeMoveSpec says what to move, and where. It can't be changed.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="can't be changed: delete this VolumeMove, and create another"
type VolumeMoveSpec struct {
	// ClaimName names a PersistentVolumeClaim in the same namespace.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	ClaimName string `json:"claimName"`
	// TargetNode names the node to move to, which may be the present one. By default nodekit chooses a node where the pod can run.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	TargetNode string `json:"targetNode,omitempty"`
	// TargetVolume names the PV to move to, which must be free, blank and of the claim's class. By default nodekit chooses one that is at least as large as the source.
	// A Filesystem volume can go to a smaller PV that you name here, if the claim's request and the data fit.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	TargetVolume string `json:"targetVolume,omitempty"`
	// KeepSourceFor is how long the source keeps its data after the pod has become Ready on the target. The source then follows its reclaim policy. The default is 24h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]{1,6}([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	KeepSourceFor *metav1.Duration `json:"keepSourceFor,omitempty"`
	// SkipUnreadable copies sectors that can't be read as zeros, which damages the data. By default such a sector fails the move.
	SkipUnreadable bool `json:"skipUnreadable,omitempty"`
}

// Phase is how far a move has come.
type Phase string

// The phases, in order.
const (
	// Pending waits for its turn. Nothing has been changed.
	Pending Phase = "Pending"
	// Copying copies while the pod runs, and then waits until the pod may be stopped.
	Copying Phase = "Copying"
	// Stopping evicts the pod.
	Stopping Phase = "Stopping"
	// Syncing copies what has changed, and verifies the copy.
	Syncing Phase = "Syncing"
	// Switching gives the claim the target. It can't be cancelled.
	Switching Phase = "Switching"
	// Starting waits for the pod to be Ready on the target.
	Starting  Phase = "Starting"
	Completed Phase = "Completed"
	// Cancelling gives the claim its source back, and leads to Failed.
	Cancelling Phase = "Cancelling"
	Failed     Phase = "Failed"
)

// Ended tells whether nothing more will happen.
func (p Phase) Ended() bool { return p == Completed || p == Failed }

// ConditionComplete is true once the move has Completed.
const ConditionComplete = "Complete"

// Why a move has failed, beside the reasons that its movers give.
const (
	ReasonCancelled     = "Cancelled"
	ReasonUnmovable     = "Unmovable"
	ReasonNoTarget      = "NoTarget"
	ReasonClaimChanged  = "ClaimChanged"
	ReasonSourceLost    = "SourceLost"
	ReasonTargetLost    = "TargetLost"
	ReasonPodNotStopped = "PodNotStopped"
	ReasonNoProgress    = "NoProgress"
	// ReasonGroupFailed is for a move whose leader has failed, or one of whose companions has.
	ReasonGroupFailed = "GroupFailed"
)

// VolumeMoveStatus is all that the operator needs to go on after a restart.
type VolumeMoveStatus struct {
	// Phase is Pending, Copying, Stopping, Syncing, Switching, Starting and Completed in turn, or else Cancelling and Failed. The pod is down from Stopping until Starting.
	Phase Phase `json:"phase,omitempty"`
	// Since is when the phase began.
	Since metav1.MicroTime `json:"since,omitzero"`
	// Message says what the move is doing or waiting for, or why it failed.
	Message string `json:"message,omitempty"`
	// Queued means that the move waits for other moves, and for nothing else.
	Queued bool `json:"queued,omitempty"`
	// BlockedSince is when the move, having copied the data, first could not stop the pod. It is unset outside the phase Copying.
	BlockedSince metav1.MicroTime `json:"blockedSince,omitzero"`
	// Failure is set from the phase Cancelling on.
	Failure *Failure `json:"failure,omitempty"`
	// Operator is the namespace of the operator that makes the move. The pods that copy run there.
	Operator string `json:"operator,omitempty"`
	// ClaimUID is that of the claim when the move began.
	ClaimUID types.UID `json:"claimUID,omitempty"`
	// SavedClaim is the claim as JSON, from which the claim is created again.
	SavedClaim string `json:"savedClaim,omitempty"`
	// InUse means that a pod was using the claim, or waiting to.
	InUse bool `json:"inUse,omitempty"`
	// Source is the volume that the claim had.
	Source Volume `json:"source,omitzero"`
	// Target is the volume that the claim is to have.
	Target Volume `json:"target,omitzero"`
	// Companions move the pod's other local volumes to the target's node. This move leads them, so that the pod stops once, and either all of its claims switch or none does.
	// +listType=atomic
	Companions []Companion `json:"companions,omitempty"`
	// Leader is the VolumeMove that has this one among its companions.
	Leader Reference `json:"leader,omitzero"`
	// Copy is the progress of the copy.
	Copy Copy `json:"copy,omitzero"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Reference names another VolumeMove in the same namespace.
type Reference struct {
	Name string `json:"name"`
	// UID is empty until that VolumeMove has been created.
	UID types.UID `json:"uid,omitempty"`
}

// Companion is a move that another one leads.
type Companion struct {
	Reference `json:",inline"`
	// ClaimName names the claim that it moves.
	ClaimName string `json:"claimName"`
	// TargetVolume names the PV that the leader has chosen for that claim.
	TargetVolume string `json:"targetVolume"`
}

// Failure is why a move did not complete.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// PodStopped means that the move had begun to stop the pod.
	PodStopped bool `json:"podStopped,omitempty"`
}

// Volume is one end of a move.
type Volume struct {
	// Name and UID are the PV's.
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	Node string    `json:"node"`
}

// Copy describes the passes over the data. Each reads the whole volume, and sends what differs.
type Copy struct {
	// Pass counts the passes that have been started.
	Pass int32 `json:"pass,omitempty"`
	// Task is the present pass's: Check, Copy or Finish. It is empty between passes.
	Task string `json:"task,omitempty"`
	// StartedAt is when the present pass was ordered.
	StartedAt metav1.MicroTime `json:"startedAt,omitzero"`
	// ProgressedAt is when anything last got done.
	ProgressedAt metav1.MicroTime `json:"progressedAt,omitzero"`
	// TotalBytes is an estimate of what the latest pass must read.
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// CheckedBytes is how much that pass has read.
	CheckedBytes int64 `json:"checkedBytes,omitempty"`
	// SentBytes is how much that pass has sent.
	SentBytes int64 `json:"sentBytes,omitempty"`
	// Activity changes while the movers are at work.
	Activity int64 `json:"activity,omitempty"`
	// Interruptions counts the passes that have been cut short since one was finished.
	Interruptions int32 `json:"interruptions,omitempty"`
	// Copies counts the passes that have copied the whole volume while the pod ran.
	Copies int32 `json:"copies,omitempty"`
	// Verified means that the target has been compared with the source, after the pod had stopped.
	Verified bool `json:"verified,omitempty"`
	// Skipped names the first few files or offsets that skipUnreadable has replaced with zeros.
	Skipped []string `json:"skipped,omitempty"`
	// SkippedCount counts them all.
	SkippedCount int64 `json:"skippedCount,omitempty"`
}
