package plan

import (
	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
)

// followClaimRefChange follows a PV whose claimRef no longer names the recorded claim: someone removed or changed it, or etcd was restored.
// Only under the policy Retain does that mean that the next claim is to have the data.
func (f pvFollower) followClaimRefChange(r ledger.Record) (ledger.Record, pvStatus) {
	pv := f.pv
	decided := r.State == ledger.Forgotten || r.Consent == ledger.ByDecision
	switch {
	case decided && pv.bindable() && pv.Terminating:
		return r, pvStale
	case decided:
		return hold(r, ledger.Reclaimed), pvStale
	case f.isEarlierState(r):
		return hold(r, ledger.Rewound), pvStale
	case r.Consent == ledger.ByPolicy && pv.bindable() && (pv.Policy == policyDelete || r.State == ledger.Cleaned):
		return finishClean(r), pvStale
	case !f.isLaterState(r):
		return hold(r, ledger.Rewound), pvStale
	case f.handsOver(r):
		return f.handOver(r)
	case r.State == ledger.Held && pv.Claim == "":
		return r, pvStale
	case !pv.bindable():
		return hold(r, ledger.Reclaimed), pvStale
	case f.followDelay(r.Tenancy).CleanAfter > 0, f.e.Behind:
		// Whoever removes the claimRef during the delay is likely to want the data back. An agent that is behind may have an old PV.
		return hold(r, ledger.Unclaimed), pvStale
	// The PV must still have the annotation that names the recorded claim. Otherwise it may be a restored PV that has since lost another claim.
	case r.Tenancy.Policy == policyDelete && !r.Tenancy.ClassRetains && !pv.GivenUp && f.diskVerified && pv.UsedBy == r.Claim:
		return finishClean(consentToClean(r, ledger.ByPolicy)), pvStale
	}
	return hold(r, ledger.Unclaimed), pvStale
}

// isEarlierState reports whether the PV is shown to be older than the state that the record saw, as when it comes from a backup.
func (f pvFollower) isEarlierState(r ledger.Record) bool {
	pv := f.pv
	noted := r.Claim != "" && (pv.UsedBy != "" || r.Tenancy.Noted)
	return older(pv.Version, r.ClaimedAt) || r.Cause == ledger.Vanished || (r.Ended && !pv.Terminating) || (noted && pv.UsedBy != r.Claim)
}

// isLaterState reports whether the PV is shown to be newer than the state that the record saw. Often neither can be shown.
func (f pvFollower) isLaterState(r ledger.Record) bool {
	pv := f.pv
	switch {
	case r.Claim == "", pv.UsedBy == r.Claim, r.Tenancy.Phase == corev1.VolumeAvailable && pv.Frozen:
		return true
	case pv.bindable():
		// The agent had no permission, or no time, to annotate the PV with the claim.
		return pv.Matched && !r.Tenancy.Inherited
	}
	// If the PV had another claim before the recorded one, its present claim may be that earlier one, restored.
	return r.Tenancy.Phase != corev1.VolumeBound && !r.Tenancy.Inherited && (pv.Frozen || !pv.Matched || pv.ClaimName == r.ClaimName)
}

// handsOver reports whether an administrator means the PV's next claim to have the data.
func (f pvFollower) handsOver(r ledger.Record) bool {
	pv, retained := f.pv, f.pv.Policy != policyDelete
	switch r.State {
	case ledger.Used:
		// A PV that has both another claim and the policy Delete doesn't show which came first. A reservation does show a choice.
		return retained || r.Tenancy.Phase == corev1.VolumeAvailable || (pv.Reserved && r.Tenancy.Policy == policyRetain)
	case ledger.Held:
		chosen := pv.Claim != "" && (!pv.Matched || pv.ClaimName == r.ClaimName)
		return r.Claim != "" && r.Tenancy.Phase != corev1.VolumeBound && r.Cause != ledger.Unclaimed && (retained || chosen)
	default:
		return retained && r.State == ledger.Cleaning
	}
}

func (f pvFollower) handOver(r ledger.Record) (ledger.Record, pvStatus) {
	switch {
	case f.pv.Claim == "":
		r = enterState(r, ledger.Used)
		r.Tenancy.Phase, r.Tenancy.Policy = corev1.VolumeAvailable, f.pv.Policy
		return r, pvCurrent
	case r.State == ledger.Held && !f.pv.claimExists():
		// A claimRef that names no claim ends no hold.
		return r, pvStale
	}
	return f.followClaim(f.beginTenancy(r))
}

// finishClean goes on with the clean of a volume whose PV lost its claimRef. The PV is withdrawn first, and the clean starts over,
// as a tenant may have come and gone. If the claim was not seen to be deleted, ClaimName stays so that the engine can check.
func finishClean(r ledger.Record) ledger.Record {
	if r.Tenancy.Phase == corev1.VolumeAvailable {
		return r
	}
	if r.Tenancy.Phase != corev1.VolumeBound {
		r.ClaimName = ""
	}
	r.Tenancy.Phase, r.Nonce = corev1.VolumeAvailable, digest(16, r.Nonce)
	return consentToClean(r, ledger.ByPolicy)
}
