package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
)

// followPV updates a volume's record from the present state of its PV, and says whether that PV may be given the disk's contents.
// Events can be missed and etcd can be restored, so this file and claimref.go compare states, and hold the volume when in doubt.
func followPV(e *evidence, o *occupancy, v *volume) (ledger.Record, pvStatus) {
	r, pv := v.Record, &v.Seen
	f := pvFollower{e: e, selector: v.selector, pv: pv, class: e.Classes[v.Class], diskVerified: v.Identity.Known() && v.diskStatus != diskFoundByLink}
	switch {
	case v.pvStatus == unmanaged, v.pvStatus == pvUnknown:
		return r, v.pvStatus
	case v.pvStatus == pvAbsent:
		// A PV that was last seen terminating can't have been bound since, so its last known state is its final one.
		if pv.Terminating && !pv.Exists() && !r.Ended && isRecordedPV(&r, pv) {
			r, _ = f.followRecordedPV(r)
		}
		return withoutPV(r), pvAbsent
	case v.origin == adopted && adoptedPVIsObsolete(e, o, v):
		return hold(r, ledger.Rewound), pvStale
	case isRecordedPV(&r, pv):
		return f.followRecordedPV(r)
	case !r.State.MayHaveData() && pv.Claim != "" && v.Disk != nil && pvRulesOutDisk(e, v):
		// An unrecorded PV has a claim, but was made for another disk than this unused one.
		return hold(r, ledger.Rewound), pvStale
	default:
		return f.followUnrecordedPV(r)
	}
}

// isRecordedPV reports whether pv is the PV that the record is about. Until the UID is recorded, the token in Publication identifies it.
func isRecordedPV(r *ledger.Record, pv *PV) bool {
	return pv.UID == r.PV || (r.PV == "" && r.State == ledger.Offered && pv.Publication == r.Publication)
}

// withoutPV returns the record of a volume whose PV has gone. The loss of a PV is never consent to clean.
func withoutPV(r ledger.Record) ledger.Record {
	switch {
	case r.State == ledger.Used && r.Ended:
		return hold(r, ledger.Retained)
	case r.State == ledger.Used, r.State == ledger.Cleaning && !r.Ended:
		return hold(r, ledger.Vanished)
	case r.Ended && (r.State == ledger.Offered || r.State == ledger.Cleaned):
		r.State = ledger.Clean
	}
	return r
}

// adoptedPVIsObsolete reports whether a PV that had no record belongs to a volume that has ended, and was brought back by a backup.
// The ledger shows that, by a former volume of the PV's name or disk, or by another record that has the disk now.
func adoptedPVIsObsolete(e *evidence, o *occupancy, v *volume) bool {
	pv := &v.Seen
	// Only nodekit writes these two on a PV.
	annotated := pv.Publication != "" || pv.Identity.Known()
	byAdministrator := !annotated && pv.ClaimName != "" && !pv.Matched
	if slices.ContainsFunc(e.Ledger.Former, func(f ledger.Former) bool {
		same := f.Volume == v.Name || (!f.Succeeded && f.Identity.Same(v.Identity)) || (v.Disk != nil && o.of(v.Disk).former != nil && *o.of(v.Disk).former == f)
		return same && (annotated || predates(pv, &f) || (f.Cleaned == "" && !byAdministrator))
	}) {
		return true
	}
	if v.Disk == nil {
		return slices.ContainsFunc(e.Ledger.Volumes, func(r ledger.Record) bool { return r.Identity.Same(v.Identity) })
	}
	// A PV that nodekit never annotated, and whose link reaches the disk, is simply new to the agent.
	return (annotated || v.reached != v.Disk) && slices.ContainsFunc(o.of(v.Disk).users, func(other *volume) bool { return other.origin == recorded })
}

// pvFollower updates a record from one PV.
type pvFollower struct {
	e *evidence
	// selector is nil if none asks for the volume's class any more.
	selector *Selector
	pv       *PV
	class    ClassSettings
	// diskVerified means that the disk is known to be the one that the PV's tenant used.
	diskVerified bool
}

// followUnrecordedPV follows a PV that has the volume's name but is not the recorded one: an earlier PV, a copy from saved manifests,
// or one made by hand. The PV's UID is recorded only once it is seen Bound, so until then it can give no consent to clean.
func (f pvFollower) followUnrecordedPV(r ledger.Record) (ledger.Record, pvStatus) {
	pv := f.pv
	unannotated := pv.Publication == "" && !pv.Identity.Known()
	// A rebuilt cluster counts resourceVersions from the start again. A PV that names the disk's last claim is not an earlier PV, however low its version.
	if r.Claim != "" && (pv.Claim == r.Claim || pv.UsedBy == r.Claim) && older(pv.Version, r.ClaimedAt) {
		r.ClaimedAt = pv.Version
	}
	earlier := older(pv.Version, r.ClaimedAt) || (!unannotated && pv.Publication != r.Publication) || (pv.UsedBy != "" && r.Claim != "" && pv.UsedBy != r.Claim)
	switch {
	case r.State == ledger.Clean && pv.Claim == "":
		return r, pvStale
	case earlier:
		return hold(r, ledger.Rewound), pvStale
	case unannotated && (r.State == ledger.Clean || r.State == ledger.Offered):
		// The replaced tool made the PV, so adopt it. The old digest is kept, so that the disk must still be as it was when it was found fit to offer.
		contents := r.Contents
		r = enterState(enterState(r, ledger.Used), ledger.Offered)
		r.Contents = contents
		r.PV, r.Publication, r.Claim, r.ClaimName, r.ClaimedAt, r.Tenancy, r.Ended = "", "", "", "", "", ledger.Tenancy{}, false
		return f.followRecordedPV(r)
	case r.State == ledger.Cleaning, r.State == ledger.Cleaned, r.State == ledger.Forgotten, r.Tenancy.Phase != "" && r.Claim != "" && r.ClaimName == "":
		// A clean may have destroyed some of the data, or an administrator has given the data up.
		return hold(r, ledger.Reclaimed), pvStale
	case wouldFormat(pv, &r):
		return hold(r, ledger.WrongMode), pvStale
	case pv.claimExists() && !needsTrust(r.Cause) && (pv.Claim == r.Claim || !pv.Matched || pv.ClaimName == r.ClaimName):
		// The PV is bound to the disk's last claim, or to a claim that an administrator chose.
		r.PV, r.Publication, r.Ended = pv.UID, pv.Publication, false
		return f.followClaim(f.beginTenancy(r))
	}
	return hold(r, ledger.Restored), pvStale
}

// wouldFormat reports whether kubelet would look for a filesystem on a Block volume's data, and make one if it found none.
func wouldFormat(pv *PV, r *ledger.Record) bool { return r.Identity.Raw && !pv.Block }

// followRecordedPV follows the PV that the record is about.
func (f pvFollower) followRecordedPV(r ledger.Record) (ledger.Record, pvStatus) {
	pv := f.pv
	next, status := r, pvStale
	switch {
	case needsTrust(r.Cause):
		// Nothing that happens to the PV ends this kind of hold.
	case r.State == ledger.Clean && pv.Claim == "":
		// A restore has brought back a PV that was withdrawn.
		return r, pvStale
	case r.State == ledger.Clean, r.State == ledger.Offered && r.Ended && !pv.Terminating && pv.Claim != "":
		return hold(r, ledger.Rewound), pvStale
	case r.State == ledger.Offered:
		next, status = f.followOffer(r)
	case pv.Claim != "" && pv.Claim == r.Claim:
		next, status = f.followClaim(r)
	default:
		next, status = f.followClaimRefChange(r)
	}
	next.Ended = pv.inFinalState()
	return next, status
}

// followOffer follows a PV that had no claim when it was last seen.
func (f pvFollower) followOffer(r ledger.Record) (ledger.Record, pvStatus) {
	pv := f.pv
	switch {
	case pv.Claim == "" && (pv.Matched || pv.Reserved && pv.UsedBy != "") && pv.Policy == policyRetain:
		// The PV had a tenant while the agent was away, and an administrator has removed or changed the claimRef to pass on that tenant's data.
		r = enterState(r, ledger.Used)
		r.PV, r.Tenancy = pv.UID, ledger.Tenancy{Phase: corev1.VolumeAvailable, Policy: pv.Policy, Inherited: true}
	case pv.Claim == "" && pv.Matched:
		r.PV = pv.UID
		return hold(r, ledger.Unclaimed), pvStale
	case pv.Claim == "":
		// The UID is recorded only once the disk has been found fit to offer.
		if r.Contents != "" {
			r.PV, r.ClaimedAt = pv.UID, cmp.Or(r.ClaimedAt, pv.Version)
		}
	case r.PV == "" && pv.Binding:
		// A PV that is first seen with a claim gives no consent to clean unless it is seen Bound.
	case r.PV == "" && pv.Released:
		r.PV = pv.UID
		return f.followClaim(hold(f.beginTenancy(r), ledger.FoundReleased))
	default:
		// A claim may bind a PV before the agent can replace it to match a changed class. The claim's owner then relies on the class's Retain.
		outdated := r.PV != "" && f.class.Policy == policyRetain && pv.Policy != policyRetain && pv.lagsClass(f.class)
		r = f.beginTenancy(r)
		r.PV, r.Tenancy.ClassRetains = pv.UID, outdated
		return f.followClaim(r)
	}
	return r, pvCurrent
}

// beginTenancy records that the PV's claim now has the disk.
func (f pvFollower) beginTenancy(r ledger.Record) ledger.Record {
	r.Tenancy = ledger.Tenancy{Inherited: r.State != ledger.Offered}
	r.Claim, r.ClaimName, r.ClaimedAt = f.pv.Claim, f.pv.ClaimName, f.pv.Version
	return enterState(r, ledger.Used)
}

// followClaim follows a PV that still names the recorded claim. This is where a Released PV with the policy Delete becomes consent to clean.
func (f pvFollower) followClaim(r ledger.Record) (ledger.Record, pvStatus) {
	pv := f.pv
	// The clean of a PV that lost its claimRef starts only once the PV is gone, so the data is whole until then.
	cleanNotStarted := r.Tenancy.Phase == corev1.VolumeAvailable && r.ClaimName != "" && !r.Ended
	cleaningOrCleaned := r.State == ledger.Cleaning || r.State == ledger.Cleaned
	r.Tenancy.Phase, r.Tenancy.Policy = corev1.VolumeBound, pv.Policy
	r.Tenancy.Noted = r.Tenancy.Noted || pv.UsedBy == r.Claim
	if pv.Released {
		r.Tenancy.Phase = corev1.VolumeReleased
	}
	r.Tenancy = f.followDelay(r.Tenancy)
	if r.State == ledger.Used {
		r.ClaimName = pv.ClaimName
	}
	switch {
	case !pv.Released && (r.State == ledger.Forgotten || (cleaningOrCleaned && !cleanNotStarted)):
		return hold(r, ledger.Reclaimed), pvStale
	case pv.Released && (r.State == ledger.Held || r.State == ledger.Forgotten || r.State == ledger.Cleaned || r.Consent == ledger.ByDecision):
		// A hold, a decision or a finished clean outranks the PV's policy.
	case pv.GivenUp:
		r = hold(r, ledger.GivenUp)
	case pv.Released && !f.diskVerified:
		r = hold(r, ledger.FoundReleased)
	case !pv.Released || pv.Policy != policyDelete:
		r.Tenancy.PartlyCleaned = r.Tenancy.PartlyCleaned || r.Zeroed > 0
		r = enterState(r, ledger.Used)
	case r.Tenancy.ClassRetains:
		r = hold(r, ledger.ClassRetains)
	case !cleaningOrCleaned && (!f.e.due(r.Tenancy.CleanAt()) || f.e.Behind):
		r = enterState(r, ledger.Used)
	case !cleaningOrCleaned:
		r = consentToClean(r, ledger.ByPolicy)
	}
	return r, pvCurrent
}

// followDelay keeps a tenancy's delay current, and starts it when the claim has gone.
// The node's own clock times it, as an agent that was away would otherwise clean before anyone was told of the delay.
func (f pvFollower) followDelay(t ledger.Tenancy) ledger.Tenancy {
	switch s := f.selector; {
	case s == nil:
	case s.Idle && !s.Deleting:
		// An owner that is invalid may have lost its delay by a slip.
		t.CleanAfter = max(t.CleanAfter, s.CleanAfter)
	default:
		t.CleanAfter = s.CleanAfter
	}
	switch {
	case !f.pv.Released || t.CleanAfter == 0:
		t.ReleasedAt = 0
	case t.ReleasedAt == 0:
		// Rounding up keeps the delay from being cut short.
		t.ReleasedAt = f.e.Now.Unix() + 1
	}
	return t
}

// older compares two resourceVersions. It is false if either is missing or malformed.
func older(version, than string) bool {
	if than == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
