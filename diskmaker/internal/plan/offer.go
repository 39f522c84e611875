package plan

import (
	"slices"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// keep marks a volume as still wanted, and gives it a PV if it is ready for one.
func (p *selectorPass) keep(v *volume) {
	e, d := p.e, v.Disk
	if v.fate != unwanted {
		return
	}
	if v.State != ledger.Clean || v.pvStatus != pvAbsent || v.diskStatus == diskPending {
		v.fate = wanted
		return
	}
	if !v.diskFound() || entryMisplaced(e, v) || p.o.blockedBy(v, func(*volume) bool { return true }) != "" || remoteConflict(e, d, blankDiskCheck) != nil {
		return
	}
	v.fate = wanted
	if e.NodeStage != Serving {
		return
	}
	e.probeSinceServing(d)
	basis := offerBasisOf(e, v)
	basis.block = p.Block || p.Filter != nil
	allowed := mayOffer(e, d, basis)
	if allowed == yes && neverHadPV(v) && samplesBlank(e, d) && forgottenElsewhere(e, d) {
		// The search of other nodes before the volume's first PV has found that the disk was used.
		allowed = e.blankThroughout(d, time.Time{})
		if allowed == no {
			v.Record = hold(v.Record, ledger.Vanished)
			return
		}
	}
	// A probe from before the old PV went says nothing about the disk now.
	if d.Probe.At.Before(v.Seen.GoneAt) && !e.probedSince(d, v.Seen.GoneAt) {
		return
	}
	refused := slices.Concat(e.unfit(d), attachedByCSI(e, d), ambiguousEntry(e, v.Path, d), p.pathTaken(&v.Record))
	if p.Filter != nil && allowed == yes {
		refused = append(refused, SignsOfOtherOwner(d)...)
	}
	if neverHadPV(v) {
		refused = append(refused, p.o.identifiedByPV(d)...)
	}
	if neverHadPV(v) && p.Filter != nil {
		refused = append(refused, maybeAttachedByCSI(e, d)...)
	}
	if p.Blocked != nil {
		refused = append(refused, *p.Blocked)
	}
	if v.Seen.Exists() {
		refused = append(refused, reason(report.ReasonNameTaken, "something else has made a PV called %s", v.Name))
	}
	switch {
	case len(refused) > 0:
		v.Problem = &refused[0]
	case !e.mayStart(Lane{Volume: v.Name}, Publish) || !e.justProbed(d) || !probedSinceSearch(e, d), allowed == notYet:
	case allowed == yes:
		p.offer(v)
	case p.Filter != nil:
		// A Set lets go of a disk that someone has put to another use, and takes it again once it is blank.
		v.fate = unwanted
	case basis.digest == "":
		v.Record = hold(v.Record, ledger.Unrecorded)
	default:
		v.Record = hold(v.Record, ledger.Overwritten)
	}
}

// unsampledData stands in for the digest of a disk that an administrator has offered with its data, if no sample meets that data.
// The digest of its samples would tell a VolumeMove that it may overwrite the disk.
const unsampledData = "unsampled"

// offeredDigest is what a record and its PV say of a disk's contents.
func offeredDigest(d *disk.Disk, withData bool) string {
	if withData && d.Type != disk.Directory && d.Probe.Contents.Kind == disk.Blank {
		return unsampledData
	}
	return d.Probe.Contents.Digest
}

// neverHadPV reports whether a volume is not known to have had a PV.
func neverHadPV(v *volume) bool { return v.PV == "" && v.CleanedBy == "" }

// offer records the intent to make a PV, which mayOffer has allowed.
func (p *selectorPass) offer(v *volume) {
	v.fate = offered
	if v.origin == taken || neverHadPV(v) {
		v.fate = offeredFirst
	}
	v.Record = enterState(v.Record, ledger.Offered)
	v.Publication, v.Witness, v.Contents = p.e.token(v.Name), v.Disk.Probe.Witness, offeredDigest(v.Disk, v.Contents == unsampledData)
	v.Nonce, v.Identity.Raw = v.Publication, p.Block
	v.PV, v.Claim, v.ClaimName, v.ClaimedAt, v.Tenancy, v.Ended = "", "", "", "", ledger.Tenancy{}, false
}
