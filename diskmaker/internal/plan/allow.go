package plan

import (
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/wipe"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
)

// answer is the result of a safety check. It is yes only on evidence, and notYet while something must still be read or done.
type answer int

const (
	notYet answer = iota
	no
	yes
)

// offerBasis has the facts that can make a disk fit to offer though it is not blank.
type offerBasis struct {
	// digest is of contents that are known to be safe: what a clean left on the disk, or what was found fit to offer before.
	digest string
	// withData means that an administrator asked for the disk with whatever is on it, and no record knows the disk as used.
	withData bool
	// block means that the tenant could read every byte, and not only the files.
	block bool
}

// mayOffer is the one function that allows a disk to have a PV with no claim. It is called before
// each PV is made, and again for as long as that PV is Available.
func mayOffer(e *evidence, d *disk.Disk, basis offerBasis) answer {
	switch contents := e.contents(d); {
	case contents.Kind == disk.Unread:
		return notYet
	case looksEmpty(contents, basis.block), contents.Digest == basis.digest, basis.withData:
		return yes
	}
	return no
}

// looksEmpty reports whether a tenant would find nothing on a disk. A Block volume's tenant could read an empty filesystem's free blocks.
func looksEmpty(contents disk.Contents, block bool) bool {
	return contents.Kind == disk.Blank || (contents.Kind == disk.EmptyFilesystem && !block)
}

// samplesBlank reports whether d is a device whose samples are blank, which leaves room for data between them.
// It is false for a directory, because a directory that looks empty is empty.
func samplesBlank(e *evidence, d *disk.Disk) bool {
	return d.Type != disk.Directory && e.contents(d).Kind == disk.Blank
}

// acceptsData reports whether the selector asks for disks with whatever is on them.
func acceptsData(e *evidence, s *Selector) bool {
	switch {
	case e.Mode == Static:
		return s.Preloaded
	case s.Filter != nil:
		return !s.Filter.RequireBlank
	}
	return true
}

// offerBasisOf returns the basis for offering a volume that has had no tenant since it was last cleaned.
func offerBasisOf(e *evidence, v *volume) offerBasis {
	basis := offerBasis{digest: v.Contents, block: v.Identity.Raw}
	if basis.digest == "" && v.CleanedBy == "" && isRecordedPV(&v.Record, &v.Seen) {
		basis.digest = v.Seen.Contents
	}
	if basis.digest != "" {
		return basis
	}
	// No digest was recorded, because the replaced tool or an earlier release offered the disk. The configuration has to tell.
	asked := v.Owner.Kind == localv1.LocalVolumeKind || (v.selector != nil && acceptsData(e, v.selector))
	cleaned := v.CleanedBy != "" || v.Publication == ""
	// A class whose cleaner leaves data readable has asked for such disks.
	leavesData := !slices.Contains(cleanerOf(e, v).Passes, wipe.Zero) && len(v.Disk.Probe.Signatures) == 0
	basis.withData = (asked && v.CleanedBy == "") || (cleaned && leavesData)
	return basis
}

// mayClean is the one function that allows a disk to be written to. When the answer is no, the reasons say what stands in the way.
// Consent comes from followClaim and followClaimRefChange, from an administrator's decision, or from a force-wipe.
func mayClean(e *evidence, o *occupancy, v *volume) (answer, []report.Reason) {
	if v.State != ledger.Cleaning || v.Consent == "" {
		return no, nil
	}
	if !v.diskFound() || (entryMisplaced(e, v) && v.Consent != ledger.ByDecision) {
		return no, []report.Reason{reason(report.ReasonDiskMissing, "its disk is not in its place")}
	}
	if blocker := o.blockedBy(v, func(other *volume) bool {
		return other.pvStatus == unmanaged || !slices.Contains([]ledger.State{ledger.Clean, ledger.Cleaning, ledger.Cleaned}, other.State)
	}); blocker != "" {
		return no, []report.Reason{reason(report.ReasonOverlapsVolume, "it shares its disk with %s, which must be released first", blocker)}
	}
	if cleansBeforeFirstPV(v) {
		if named := o.identifiedByPV(v.Disk); named != nil {
			return no, named
		}
	}
	if remote := remoteConflict(e, v.Disk, cleanCheck(v)); remote != nil {
		return no, []report.Reason{usedElsewhere(remote)}
	}
	if attached := attachedByCSI(e, v.Disk); attached != nil {
		return no, attached
	}
	if mixed := e.mixedPaths(v.Disk); mixed != nil {
		return no, mixed
	}
	// The disk's holders, such as LVM volumes, are no obstacle: the clean stops them, unless they are open or also lie on another disk.
	if users := podUses(v.Disk); len(users) > 0 {
		return no, users
	}
	// The PV must be seen to end first, or a claim could bind it during the clean.
	if v.hasPV() && deletesPVFirst(v) && !v.Ended {
		return notYet, nil
	}
	// While a PV says that its clean is delayed, whoever changes that version of the PV may rely on the data being whole.
	if v.hasPV() && !deletesPVFirst(v) && v.Seen.showsDelay() {
		return notYet, nil
	}
	return yes, nil
}

// cleansBeforeFirstPV reports whether a volume's clean comes before its first PV.
func cleansBeforeFirstPV(v *volume) bool { return v.PV == "" && v.Publication == "" }

// deletesPVFirst reports whether a volume's PV must be deleted before its clean begins. The only PV that stays is
// a Released one whose policy gave the consent: it shows the clean, and changing its policy calls the clean off.
func deletesPVFirst(v *volume) bool {
	return v.State == ledger.Cleaning && (v.Consent != ledger.ByPolicy || v.pvStatus == pvStale)
}

// cleanerOf returns how a volume's disk is cleaned. The default is to zero it.
func cleanerOf(e *evidence, v *volume) Cleaner {
	s := v.selector
	// After a class is renamed, the volume has no selector of its own, but the renamed class still lists its path.
	for i := 0; s == nil && e.Mode == Static && i < len(e.Selectors); i++ {
		if e.selectsPath(&e.Selectors[i], v.Path) {
			s = &e.Selectors[i]
		}
	}
	if s == nil || v.Disk.Type == disk.Directory || len(s.Cleaner.Passes)+len(s.Cleaner.Command) == 0 {
		return Cleaner{Passes: []wipe.Method{wipe.Zero}}
	}
	return s.Cleaner
}
