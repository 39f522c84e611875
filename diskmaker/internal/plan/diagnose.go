package plan

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

var heldBecause = map[ledger.Cause]string{
	ledger.Vanished:      "its PV vanished, and may have been in use",
	ledger.Retained:      "its PV was deleted with no consent to clean it, such as under the policy Retain",
	ledger.GivenUp:       "it was given up as lost, which is no consent to clean it",
	ledger.FoundReleased: "its PV was already Released when nodekit first saw it, so its disk can't be verified",
	ledger.Rewound:       "the cluster's account of it may be " + report.Outdated + ", as after a restore of etcd or a reinstall",
	ledger.Leftover:      "it has a link from an earlier PV, and its disk is not blank",
	ledger.Foreign:       "its disk backed a PV that something else made",
	ledger.CalledOff:     "its force-wipe was called off before it finished",
	ledger.Restored:      "its PV was made again, as from saved manifests; kubectl nodekit volume restore gives it back to its claim",
	ledger.Reclaimed:     "its PV's claim was not given the data, or is " + report.Outdated + ", as after a change of claimRef while a clean was due",
	ledger.Unclaimed:     "its PV lost its claimRef, and nothing shows that the claim was deleted under the policy Delete",
	ledger.Unrecorded:    "it has data that no record accounts for, and its class doesn't ask for such disks",
	ledger.Overwritten:   "its disk was written to while it had no claim that nodekit knows of, as after a restore of etcd",
	ledger.WrongMode:     "its PV was made again as a Filesystem volume, and kubelet would format the data of a Block volume; make it with volumeMode Block",
	ledger.Shared:        "another PV has had its disk too, and may have left data that nobody has agreed to lose",
	ledger.ClassRetains:  "its class said Retain when its claim was bound, though its PV still said Delete",
}

const offerEffect = "offer it with its data to any claim of the class"

// diagnose finds the gravest thing that is wrong with a volume, and says how to mend it.
func diagnose(e *evidence, o *occupancy, l replacedClasses, v *volume, all []choice, cleanObstacles []report.Reason) *report.Reason {
	problem := diskProblem(e, o, l, v)
	if problem.Code == "" {
		problem = lifecycleProblem(e, o, v, cleanObstacles)
	}
	if problem.Code == "" {
		return nil
	}
	for _, c := range all {
		problem.Message += proposal(e, effect(c), v.Name, c.Decision, decisionCode(v, c.candidate))
	}
	return new(problem)
}

func effect(c choice) string {
	switch {
	case c.Decision == Wipe:
		return "destroy its data and offer it again"
	case c.Decision == Forget:
		return "drop the volume and leave the disk as it is"
	case c.Decision == Offer:
		return offerEffect
	case c.candidate != nil:
		return "declare that " + c.candidate.Path + " is its disk"
	default:
		return "let this PV have the data"
	}
}

func diskProblem(e *evidence, o *occupancy, l replacedClasses, v *volume) report.Reason {
	place, candidates := diskInPlace(e, v), o.candidates[v.Name]
	switch {
	case v.diskStatus == diskPending, v.diskFound() && !entryMisplaced(e, v) && v.Disk.Probed():
		return report.Reason{}
	case v.diskFound() && !entryMisplaced(e, v):
		return reason(report.ReasonProbeFailed, "%s can't be read: %s", v.Disk.Path, v.Disk.Probe.Error)
	case len(candidates) > 0 && isAnonymous(&v.Identity):
		return reason(report.ReasonNoStableIdentity, "its disk has no WWID or serial, and neither size, bus nor contents prove which disk it is now. Look at each before you decide")
	case len(candidates) > 0:
		return reason(report.ReasonDifferentDisk, "its disk is missing. %s may be that disk under another identity, and is left alone", candidates[0].Path)
	case v.diskStatus == diskMissing && l.replaced(e, v):
		return reason(report.ReasonDisksReplaced, "the node has come back with new blank disks in place of its old ones")
	case place != nil && !v.Retired:
		return reason(report.ReasonDifferentDisk, "%s now leads to a different disk, %s. Put the volume's own disk back", cmp.Or(v.Target, v.Path), place.Path)
	}
	return reason(report.ReasonDiskMissing, "its disk is missing from %s. Attach or mount it again", cmp.Or(v.Target, v.Path))
}

// impairment says what has gone wrong with a disk since its tenant got it.
func impairment(e *evidence, v *volume) report.Reason {
	d := v.Disk
	switch failing := e.failing(d); {
	case len(failing) > 0:
		return reason(report.ReasonDiskFailing, "%s. Move the data off it, and replace it", failing[0].Message)
	case shrunk(v):
		return reason(report.ReasonDiskShrunk, "%s has shrunk to %s, so the end of its data is gone", d.Path, quantity(d.Size))
	case d.ReadOnly && d.Type != disk.Directory:
		return reason(report.ReasonReadOnly, "%s has turned read-only; the node's kernel log may say why", d.Path)
	}
	if attached := attachedByCSI(e, d); attached != nil {
		return reason(report.ReasonCSIVolume, "%s, so two claims may write to it. Move the data off it", attached[0].Message)
	}
	if over := multipathOver(e, d); over != nil {
		return reason(report.ReasonHasHolders, "multipathd holds %s, so it can't be mounted. If every path of %s is this disk, link to %s; otherwise blacklist the disk in multipath.conf",
			d.Path, over.Path, over.BestLink())
	}
	if shared := append(ambiguousEntry(e, v.Path, d), e.mixedPaths(d)...); len(shared) > 0 {
		return shared[0]
	}
	return report.Reason{}
}

func lifecycleProblem(e *evidence, o *occupancy, v *volume, cleanObstacles []report.Reason) report.Reason {
	switch {
	case v.State == ledger.Held && pinnedElsewhere(v):
		return reason(report.ReasonUsedElsewhere, "its PV %s is pinned to another hostname. Give the node its old name back, or delete that PV", v.Name)
	case v.State == ledger.Held:
		return reason(report.ReasonHeld, "it is held because %s", heldBecause[v.Cause])
	case v.diskStatus == diskPending:
		return report.Reason{}
	case len(cleanObstacles) > 0:
		return reason(cleanObstacles[0].Code, "cleaning waits, because %s", cleanObstacles[0].Message)
	}
	if f := e.Failed[Lane{Volume: v.Name, Cleaning: true}]; f.Message != "" && v.State == ledger.Cleaning {
		return reason(cmp.Or(f.Code, report.ReasonCleanFailed), "cleaning failed and will be tried again: %s", f.Message)
	}
	// A failed Stamp is not reported, because writing the report on the PV would need another Stamp.
	if f := e.Failed[Lane{Volume: v.Name}]; f.Message != "" && f.Kind != Stamp {
		code := report.ReasonStepFailed
		if f.Kind == Publish {
			code = report.ReasonPublishFailed
		}
		return reason(cmp.Or(f.Code, code), "%s", f.Message)
	}
	if v.Problem != nil {
		return *v.Problem
	}
	if other := o.blockedBy(v, func(other *volume) bool { return other.State == ledger.Used }); other != "" && v.State == ledger.Used {
		return reason(report.ReasonOverlapsVolume, "it shares its disk with %s, so each overwrites the other. Move the data off one", other)
	}
	if v.State == ledger.Used && v.Seen.Released && v.Tenancy.PartlyCleaned {
		return reason(report.ReasonCleanInterrupted, "its clean was called off after it had begun, so part of the data may be gone")
	}
	if v.State == ledger.Used {
		if problem := impairment(e, v); problem.Code != "" {
			return problem
		}
	}
	if v.Seen.Released && v.State == ledger.Used && v.Seen.Policy == corev1.PersistentVolumeReclaimRecycle {
		return reason(report.ReasonUnsupported, "the reclaim policy Recycle is not supported; set Delete or Retain")
	}
	if at := v.Tenancy.CleanAt(); v.Seen.Released && v.State == ledger.Used && v.Seen.Policy == policyDelete && !at.IsZero() {
		namespace, claim, _ := strings.Cut(v.ClaimName, "/")
		return reason(report.ReasonCleanDelayed, "the claim %s was deleted, and its data is kept until %s; kubectl nodekit volume restore -n %s %s undoes that",
			v.ClaimName, at.UTC().Format(time.RFC3339), namespace, claim)
	}
	if v.Identity.Stable() {
		return report.Reason{}
	}
	return reason(report.ReasonNoStableIdentity, "%s has no WWID, serial or UUID, so after a reboot only its size, bus and contents tell it from others. Give it a serial number", v.Disk.Path)
}
