package lostvolume

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

type action string

const (
	// note stores the step's record, and nothing more.
	note action = "note"
	// release gives the volume up, or goes on doing so.
	release action = "release"
	// retreat stops a release as far as it still can be stopped.
	retreat action = "retreat"
	// reinstate takes the given-up mark off a PV that an administrator has bound again.
	reinstate action = "reinstate"
)

type step struct {
	action action
	pv     *corev1.PersistentVolume
	record record
	grace  time.Duration
	// standing is set if the PV's Node is gone, and the cloud has yet to say so of its machine.
	standing bool
}

// final reports whether the step may give up or delete something.
func (s step) final() bool { return s.action == release || s.action == retreat }

type plan struct {
	steps []step
	// next is the time until a grace period may end, or 0.
	next    time.Duration
	byStage map[Stage]int
	// malformed lists the classes whose grace period can't be read. They count as not opted in.
	malformed []*storagev1.StorageClass
}

// verdict is where one PV stands. Its step has no action if nothing is due.
type verdict struct {
	step
	// stage is empty if the volume is not lost.
	stage Stage
	// inDoubt has the PV's host, if that counts towards the halt. A terminated machine doesn't.
	inDoubt []string
	// machines has the keys of the termination records that the verdict rests on.
	machines []string
	// until is the end of a grace period that is running.
	until time.Time
}

// judge decides on one PV at a time.
type judge struct {
	*inventory.View
	gracePeriods map[string]time.Duration
	ended        terminationsOf
	now          time.Time
	// tooMany halts every release of a claimed PV that hasn't begun.
	tooMany bool
}

func (j judge) verdict(name string) (v verdict) {
	pv := j.Volume(name)
	if pv == nil || pv.Spec.Local == nil {
		return v
	}
	if namespace := inventory.OwnerNamespace(pv); namespace != "" && namespace != j.Namespace {
		return v
	}
	cause, stored := j.causeOf(pv), readRecord(pv)
	v.step = step{pv: pv, record: stored, grace: j.gracePeriods[pv.Spec.StorageClassName]}
	begun := stored.stage == Releasing && givenUp(pv)
	switch {
	case begun && cause != "":
		v.action, v.stage = release, Releasing
		if stored.inDoubt(pv) {
			v.inDoubt = []string{host(pv)}
		}
	case begun:
		v.action = retreat
	case cause != "" && releasable(pv):
		j.advance(&v, cause)
	case stored.stage != "":
		v.step = step{action: note, pv: pv}
	case pv.Annotations[volumekeys.GivenUpAnnotation] != "" && !givenUp(pv) && pv.Status.Phase == corev1.VolumeBound && tenant(pv) != unclaimed:
		v.step = step{action: reinstate, pv: pv}
	}
	return v
}

// causeOf is empty for a PV that is not lost, or whose class has not opted in. It leaves the cloud's word to advance.
func (j judge) causeOf(pv *corev1.PersistentVolume) Cause {
	if _, optedIn := j.gracePeriods[pv.Spec.StorageClassName]; !optedIn {
		return ""
	}
	if j.Gone(pv) {
		return NodeGone
	}
	if node := j.NodeOf(pv); node != nil && j.replaced(pv, node.Name) {
		return DisksReplaced
	}
	return ""
}

// replaced believes only the PV's own node, since a report can name any PV, and only a report from the present boot of a node that is up.
func (j judge) replaced(pv *corev1.PersistentVolume, node string) bool {
	r, found := j.Report(node)
	return found && r.BootID != "" && r.Current() && lifecycle.Ready(r.Node) && slices.ContainsFunc(r.Volumes, func(v reportv1alpha1.Volume) bool {
		return v.UID == pv.UID && v.Problem != nil && v.Problem.Code == reportv1alpha1.ReasonDisksReplaced
	})
}

// advance completes the verdict on a lost volume whose release has not begun.
func (j judge) advance(v *verdict, cause Cause) {
	if cause == NodeGone {
		v.machines = machinesOf(v.pv)
		ended := j.ended(v.machines)
		if ended.lostDiskOf(v.pv) {
			cause, v.grace = InstanceTerminated, 0
		} else {
			v.standing = ended.mayKeepDiskOf(v.pv)
		}
	}
	r, stored := &v.record, v.record
	if stored.since.IsZero() || stored.cause != cause || stored.stage == "" || stored.stage == Releasing {
		*r = record{Waiting, cause, j.now}
	}
	if r.stage != Confirmed && r.inDoubt(v.pv) {
		v.inDoubt = []string{host(v.pv)}
	}
	end := r.since.Add(v.grace)
	switch {
	case r.stage == Confirmed:
	case !r.inDoubt(v.pv):
		r.stage = Waiting
	case j.tooMany || r.stage != Waiting: // A misspelt confirmation confirms nothing.
		r.stage = Halted
	case v.standing && !end.After(j.now): // A repair can outlast any grace period.
		r.stage = Halted
	}
	v.stage = r.stage
	switch {
	case r.stage != stored.stage || r.cause != stored.cause || !r.since.Equal(stored.since):
		// Even with no grace period the loss is stored first. That change starts the next pass.
		v.action = note
	case r.stage == Halted:
	case end.After(j.now):
		v.until = end
	default:
		v.action, r.stage = release, Releasing
	}
}

func readGracePeriods(classes []storagev1.StorageClass) (gracePeriods map[string]time.Duration, malformed []*storagev1.StorageClass) {
	gracePeriods = map[string]time.Duration{}
	for i := range classes {
		_, optedIn := classes[i].Annotations[volumekeys.LostAfterAnnotation]
		if grace, valid := volumekeys.GracePeriod(classes[i].Annotations); valid {
			gracePeriods[classes[i].Name] = grace
		} else if optedIn {
			malformed = append(malformed, &classes[i])
		}
	}
	return gracePeriods, malformed
}

// inDoubt reports whether a PV may have a tenant's data, on a machine that may come back. A routine scale-down loses many that don't.
// A claimRef without a UID counts, since that is how old data is kept for a new claim.
func (r record) inDoubt(pv *corev1.PersistentVolume) bool {
	return pv.Spec.ClaimRef != nil && r.cause != InstanceTerminated
}

// releasable reports whether there is a claim or a PV left to delete.
func releasable(pv *corev1.PersistentVolume) bool {
	released := pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
	if tenant(pv) != unclaimed && !released && !givenUp(pv) {
		return true
	}
	if pv.DeletionTimestamp != nil {
		return slices.Contains(pv.Finalizers, volumekeys.PVFinalizer)
	}
	return pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func host(pv *corev1.PersistentVolume) string { return strings.Join(inventory.Hosts(pv), ", ") }
