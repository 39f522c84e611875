package v1alpha1

import "strings"

// Reason is one cause of a refusal or a wait.
type Reason struct {
	Code ReasonCode `json:"code"`
	// Message gives the particulars, and the fix where there is one.
	Message string `json:"message"`
}

// IsFault reports whether a volume's problem needs someone's attention. The problem may be nil.
func (r *Reason) IsFault() bool { return r != nil && r.Code != ReasonCleanDelayed }

// KeptUntil returns the time that the message of a delayed clean gives, or "" for any other message.
func KeptUntil(message string) string {
	_, rest, _ := strings.Cut(message, "its data is kept until ")
	at, _, _ := strings.Cut(rest, ";")
	return at
}

// Outdated is in the message of each hold whose disk may since have been cleaned, or have had another tenant.
// The static provisioner has only events to say so in, and kubectl-nodekit restores no such volume.
const Outdated = "older than what is on the disk"

// ReasonCode names a kind of Reason for programs. Later releases may add codes.
type ReasonCode string

// Endangers reports whether a bound volume's claim and pods are told of this problem. They are told
// of every fault but one, since a disk that has no serial number serves all the same.
func (c ReasonCode) Endangers() bool {
	return c != "" && c != ReasonNoStableIdentity && c != ReasonCleanDelayed
}

// Why a disk is unfit, whoever asks for it.
const (
	ReasonProbeFailed    ReasonCode = "ProbeFailed"
	ReasonReadOnly       ReasonCode = "ReadOnly"
	ReasonSuspended      ReasonCode = "Suspended"
	ReasonMounted        ReasonCode = "Mounted"
	ReasonHasHolders     ReasonCode = "HasHolders"
	ReasonBusy           ReasonCode = "Busy"
	ReasonHasPartitions  ReasonCode = "HasPartitions"
	ReasonSharedIdentity ReasonCode = "SharedIdentity"
	ReasonOverlapsVolume ReasonCode = "OverlapsVolume"
	ReasonLinkedByOther  ReasonCode = "LinkedByOther"
	ReasonMayBeVolume    ReasonCode = "MayBeVolume"
	// ReasonZoned means that it can be written only in order, which no tenant expects.
	ReasonZoned ReasonCode = "Zoned"
	// ReasonPartOfOther means that it is an inner part of something else, such as an LVM thin pool.
	ReasonPartOfOther ReasonCode = "PartOfOther"
	// ReasonDiskFailing means that its Health is Failing.
	ReasonDiskFailing ReasonCode = "DiskFailing"
	// ReasonUsedElsewhere means that another node has a volume on it.
	ReasonUsedElsewhere ReasonCode = "UsedElsewhere"
	// ReasonForgotten means that it still has the data of a volume that was forgotten.
	ReasonForgotten ReasonCode = "Forgotten"
	// ReasonCSIVolume means that it is, or may be, a volume that a CSI driver has attached to the node.
	ReasonCSIVolume ReasonCode = "CSIVolume"
)

// Why automatic selection passes over a disk.
const (
	ReasonRemovable     ReasonCode = "Removable"
	ReasonBootPartition ReasonCode = "BootPartition"
	ReasonHasSignature  ReasonCode = "HasSignature"
	ReasonNotBlank      ReasonCode = "NotBlank"
	ReasonNetworkVolume ReasonCode = "NetworkVolume"
	ReasonWrongType     ReasonCode = "WrongType"
	ReasonWrongSize     ReasonCode = "WrongSize"
	ReasonWrongProperty ReasonCode = "WrongProperty"
	ReasonWrongModel    ReasonCode = "WrongModel"
	ReasonWrongVendor   ReasonCode = "WrongVendor"
	ReasonExcluded      ReasonCode = "Excluded"
	ReasonTooNew        ReasonCode = "TooNew"
	ReasonMaxCount      ReasonCode = "MaxCountReached"
	ReasonDryRun        ReasonCode = "DryRun"
	ReasonNotSelected   ReasonCode = "NotSelected"
)

// Why a wanted disk is not published.
const (
	ReasonDeviceNotFound  ReasonCode = "DeviceNotFound"
	ReasonWantedTwice     ReasonCode = "WantedTwice"
	ReasonNameTaken       ReasonCode = "NameTaken"
	ReasonNoStorageClass  ReasonCode = "NoStorageClass"
	ReasonNoFinalizer     ReasonCode = "NoFinalizer"
	ReasonWrongVolumeMode ReasonCode = "WrongVolumeMode"
	ReasonForceWipeSpent  ReasonCode = "ForceWipeSpent"
	ReasonPreparing       ReasonCode = "Preparing"
	ReasonPublishFailed   ReasonCode = "PublishFailed"
	// ReasonWrongReclaimPolicy means that the owner asks for Retain, and its class says Delete.
	ReasonWrongReclaimPolicy ReasonCode = "WrongReclaimPolicy"
	// ReasonAwaitingOperator means that the operator has yet to look for hand-made PVs since the owner changed.
	ReasonAwaitingOperator ReasonCode = "AwaitingOperator"
	// ReasonNodePreparing means that the node is joining, and its jobs may still change its disks.
	ReasonNodePreparing ReasonCode = "NodePreparing"
	// ReasonNodeLeaving means that the node is being emptied.
	ReasonNodeLeaving ReasonCode = "NodeLeaving"
)

// What is wrong with a volume.
const (
	// ReasonDiskMissing means that no disk on the node is the recorded one.
	ReasonDiskMissing ReasonCode = "DiskMissing"
	// ReasonDifferentDisk means that the disk is missing, and another is in its place.
	ReasonDifferentDisk ReasonCode = "DifferentDisk"
	// ReasonDisksReplaced means that the node has rebooted, has none of its
	// earlier disks of this class, and has new blank ones.
	ReasonDisksReplaced ReasonCode = "DisksReplaced"
	// ReasonNoStableIdentity means that the disk can't be recognised after a reboot.
	ReasonNoStableIdentity ReasonCode = "NoStableIdentity"
	// ReasonCleanDelayed means that the volume's claim was deleted, and its data is kept until cleanAfter has passed. It is no fault.
	ReasonCleanDelayed ReasonCode = "CleanDelayed"
	// ReasonCleanInterrupted means that the PV's policy was changed after its clean had begun, so part of the data may be gone.
	ReasonCleanInterrupted ReasonCode = "CleanInterrupted"
	// ReasonDiskShrunk means that the disk is smaller than its PV says.
	ReasonDiskShrunk      ReasonCode = "DiskShrunk"
	ReasonHeld            ReasonCode = "Held"
	ReasonCleanFailed     ReasonCode = "CleanFailed"
	ReasonOldAgentRunning ReasonCode = "OldAgentRunning"
	ReasonUnsupported     ReasonCode = "UnsupportedReclaimPolicy"
	ReasonStepFailed      ReasonCode = "StepFailed"
)
