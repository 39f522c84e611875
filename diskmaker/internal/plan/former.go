package plan

import (
	"cmp"
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
)

// maxFormer bounds the ledger of a node whose disks are new at every start. A former volume whose disk is attached is never evicted.
const maxFormer = 512

// markFormer marks the disks that once were volumes. If such a disk may still have data, disks that only resemble it are marked too.
func (o *occupancy) markFormer() {
	e := o.e
	for i := range e.Ledger.Former {
		f := &e.Ledger.Former[i]
		if f.Succeeded {
			continue
		}
		disks := e.matching(&f.Identity)
		if f.Cleaned != "" {
			for _, d := range disks {
				if s := o.of(d); s.former == nil {
					s.former = f
				}
			}
			continue
		}
		if len(disks) == 0 && isAnonymous(&f.Identity) {
			disks = slices.DeleteFunc(slices.Clone(e.Disks), func(d *disk.Disk) bool { return !couldBe(&f.Identity, d) || o.accountedFor(d) })
		}
		for _, d := range append(disks, o.lookalikes(&f.Identity)...) {
			o.around(d, func(s *occupants) { s.former = f })
		}
	}
}

// asFormer is what to remember of a volume that is dropped.
func asFormer(v *volume) ledger.Former {
	f := ledger.Former{Volume: v.Name, Identity: v.Identity, EndedAt: cmp.Or(v.Seen.Version, v.ClaimedAt)}
	switch {
	case v.State != ledger.Clean, v.Contents == unsampledData:
	case v.Disk == nil:
		f.LeftBlank = v.Empty()
	case v.Disk.Probe.Contents.Digest == v.Contents && v.CleanedBy != "":
		f.Cleaned = v.Contents
	case v.Disk.Probe.Contents.Kind == disk.Blank:
		f.Cleaned = disk.BlankDigest
	case v.Disk.Probe.Contents.Digest == v.Contents:
		// Data that an administrator preloaded is no tenant's, but neither is it fit for whatever selects the disk next.
		f.Cleaned = ledger.Preloaded
	}
	if !f.Empty() {
		f.Nonce = v.Nonce
	}
	return f
}

// predates reports whether a PV has not changed since a former volume ended.
func predates(pv *PV, f *ledger.Former) bool {
	return f.EndedAt == pv.Version || older(pv.Version, f.EndedAt)
}

// successor names the volume that a former volume's disk has been since, if there is one.
func successor(e *evidence, o *occupancy, f *ledger.Former, added []ledger.Former) string {
	if i := slices.IndexFunc(added, func(later ledger.Former) bool { return f.Identity.Same(later.Identity) }); i >= 0 {
		return added[i].Volume
	}
	for _, d := range e.matching(&f.Identity) {
		if v := o.of(d).own; v != nil && v.diskFound() && v.fate != dropped && v.pvStatus != unmanaged {
			return v.Name
		}
	}
	return ""
}

// rememberFormer returns the former volumes after this plan: with the added ones, and without those that are volumes again.
func rememberFormer(e *evidence, o *occupancy, added []ledger.Former) []ledger.Former {
	var kept []ledger.Former
	for _, f := range e.Ledger.Former {
		switch successor(e, o, &f, added) {
		case "":
		case f.Volume:
			continue
		default:
			f.Succeeded, f.Cleaned = true, disk.BlankDigest
		}
		kept = append(kept, f)
	}
	kept = append(kept, added...)
	for excess := len(kept) - maxFormer; excess > 0; excess-- {
		away := func(f ledger.Former) bool { return f.Succeeded || len(e.matching(&f.Identity)) == 0 }
		i := slices.IndexFunc(kept, func(f ledger.Former) bool { return f.Cleaned != "" && away(f) })
		if i < 0 {
			i = slices.IndexFunc(kept, away)
		}
		if i < 0 {
			break
		}
		kept = slices.Delete(kept, i, i+1)
	}
	return kept
}
