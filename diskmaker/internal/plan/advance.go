package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/wipe"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// advance returns a volume after the changes of state that do not come from its PV, but from decisions, its disk or other volumes.
func advance(e *evidence, o *occupancy, v volume) volume {
	if v.pvStatus == unmanaged && decisionFor(e, v.Name, decisionCode(&v, nil)) == Forget {
		e.noteObeyed(v.Name, decisionCode(&v, nil))
		v.fate = dropped
	}
	if v.pvStatus == unmanaged || v.pvStatus == pvUnknown {
		return v
	}
	v.Nonce = nonceAfterNewClaim(&v)
	v.Record = expireDecisionsOnWrite(e, &v)
	v = applyDecision(e, o, v)
	switch {
	case sharedSinceConsent(o, &v):
		v.Record = hold(v.Record, ledger.Shared)
	case v.State == ledger.Cleaning && v.Consent == ledger.ByForce:
		v.Record = followForceWipe(e, &v)
	case v.State == ledger.Cleaning && v.Consent == ledger.ByPolicy && replacedByBlankDisk(e, o, &v):
		v.Record = enterState(v.Record, ledger.Forgotten)
	case v.Cause == ledger.Unrecorded && !v.hasPV() && v.selector != nil && v.selector.Preloaded:
		v.Record = enterState(v.Record, ledger.Clean)
	case v.State == ledger.Offered && v.pvStatus == pvCurrent && v.Contents == "" && v.Seen.Claim == "":
		v.Contents = verifyAdoptedOffer(e, &v)
	case v.hasPV():
	case v.State == ledger.Offered, v.State == ledger.Cleaned:
		v.Record = verifyUnwatchedVolume(e, &v)
	case v.State == ledger.Clean && v.Seen.Exists() && v.Seen.Elsewhere:
		// A PV's name has only 32 bits of hash, so in a large cluster two nodes do get the same name.
		v.Name, v.pvStatus = v.Name+"-"+digest(8, e.Node, v.Path), pvUnknown
	}
	return v
}

// sharedSinceConsent reports whether a pending clean must be cancelled because another volume or PV overlaps its disk.
// By the time that the clean could start, the disk might have data that the consent never covered.
func sharedSinceConsent(o *occupancy, v *volume) bool {
	if v.State != ledger.Cleaning || v.Disk == nil {
		return false
	}
	if foreign := o.of(v.Disk).foreign; foreign != nil && foreign.Bound() {
		return true
	}
	// A clean by policy can wait for a used volume's own policy, but not for a held one. A decision covers held data, but not a tenant's.
	states := []ledger.State{ledger.Used}
	if v.Consent == ledger.ByPolicy {
		states = []ledger.State{ledger.Held, ledger.Forgotten}
	}
	for _, other := range o.of(v.Disk).users {
		if other.Name != v.Name && other.Disk != nil && slices.Contains(states, other.State) && slices.Contains(o.e.overlap(v.Disk), o.e.vertex(other.Disk)) {
			return true
		}
	}
	return false
}

// replacedByBlankDisk reports whether a volume that was to be cleaned has lost its disk, and a blank disk is in its place, as after
// an ephemeral disk is replaced. The volume is then forgotten, which still protects the old disk if that returns.
func replacedByBlankDisk(e *evidence, o *occupancy, v *volume) bool {
	place := diskInPlace(e, v)
	if v.diskStatus != diskMissing || v.Retired || place == nil || o.of(place).own != nil || v.Tenancy.Phase != corev1.VolumeReleased {
		return false
	}
	// A Set takes no disk that has a filesystem, even an empty one.
	return looksEmpty(e.contents(place), v.Identity.Raw || takenBySet(v))
}

// verifyAdoptedOffer returns the digest of an Available PV's disk if the disk is fit to offer, and otherwise nothing.
// The record lacks a digest because the replaced tool or an earlier release made the PV, or because the record was lost.
func verifyAdoptedOffer(e *evidence, v *volume) string {
	if !v.diskFound() || !v.Disk.Probed() || mayOffer(e, v.Disk, offerBasisOf(e, v)) != yes {
		return ""
	}
	// Whoever binds the PV from now on gets a disk that was checked, so plan again at once to record the PV's UID.
	e.wakeAt(e.Now)
	return offeredDigest(v.Disk, v.Seen.Contents == unsampledData)
}

// verifyUnwatchedVolume decides about an unused volume whose PV vanished while nobody watched, and so may have had a tenant.
// The kernel's write counters tell whether anything was written. If they have been reset, the disk must be blank. Otherwise the volume is held.
func verifyUnwatchedVolume(e *evidence, v *volume) ledger.Record {
	r := v.Record
	if v.diskStatus == diskPending {
		return r
	}
	if v.diskFound() && v.Disk.Probed() {
		contents := e.contents(v.Disk)
		if contents.Kind == disk.Unread || !e.probedSince(v.Disk, v.Seen.GoneAt) {
			e.keepScan(v.Disk)
			return r
		}
		unwritten := r.Witness != "" && v.Disk.Probe.Witness == r.Witness && mayOffer(e, v.Disk, offerBasisOf(e, v)) == yes
		blank := !v.Disk.Continues(r.Witness) && r.State == ledger.Offered && v.Seen.Claim == "" && looksEmpty(contents, r.Identity.Raw)
		if (unwritten || blank) && len(inUse(v.Disk)) == 0 {
			switch noHiddenWrites(e, v) {
			case yes:
				r.State = ledger.Clean
				return r
			case notYet:
				v.Problem = new(reason(report.ReasonPreparing, "its PV vanished, and may have been in use, so all of %s is being read", v.Disk.Path))
				return r
			}
		}
	}
	return hold(r, ledger.Vanished)
}

// noHiddenWrites rules out that a Block volume's tenant wrote between the samples, by passthrough commands that no counter shows.
func noHiddenWrites(e *evidence, v *volume) answer {
	switch cleaner := cleanerOf(e, v); {
	case !v.Identity.Raw:
		return yes
	case e.contents(v.Disk).Kind == disk.Blank:
		return e.blankThroughout(v.Disk, v.Seen.GoneAt)
	case len(cleaner.Command) == 0 && !slices.Contains(cleaner.Passes, wipe.Zero):
		// The class's cleaner leaves one tenant's data to the next anyway.
		return yes
	}
	return no
}

// nonceAfterNewClaim returns a held volume's nonce, which changes once when its PV names another claim. Earlier decisions then no longer fit.
func nonceAfterNewClaim(v *volume) string {
	if v.State != ledger.Held || v.Seen.Claim == "" || v.Seen.Claim == v.Claim {
		return v.Nonce
	}
	claim := digest(8, string(v.Seen.Claim))
	if strings.HasSuffix(v.Nonce, claim) {
		return v.Nonce
	}
	return digest(8, v.Nonce) + claim
}

// expireDecisionsOnWrite changes the nonce when data with no known owner changes, so that a decision about the old data no longer fits.
func expireDecisionsOnWrite(e *evidence, v *volume) ledger.Record {
	r := v.Record
	if !mayOfferData(e, v) {
		return r
	}
	contents := v.Disk.Probe.Contents.Digest
	if r.Contents != "" && r.Contents != contents {
		r.Nonce = digest(16, r.Nonce, contents)
	}
	r.Contents = contents
	return r
}

// finalFate says whether a volume leaves the ledger, now that the selectors have run.
func finalFate(e *evidence, v *volume) fate {
	finished := v.State == ledger.Forgotten || (v.State == ledger.Clean && v.fate == unwanted)
	if !finished || v.pvStatus != pvAbsent || v.diskStatus == diskPending {
		return v.fate
	}
	// The disk must be probed after its last tenant has gone, since the ledger and the next selector rely on that probe.
	if d := v.Disk; d != nil && d.Probed() && (e.contents(d).Kind == disk.Unread || !e.probedSince(d, v.Seen.GoneAt)) {
		return v.fate
	}
	return dropped
}
