package plan

import (
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// chosen is the result of running all the selectors.
type chosen struct {
	// taken has the new volumes.
	taken   []*volume
	tallies []Tally
	// refusals has each disk that a selector has passed over, with any reasons that are the selectors' own.
	refusals map[*disk.Disk][]report.Reason
	// wantNewDisk has the classes that want a blank disk that may be new in this boot.
	wantNewDisk map[string]bool

	// These go into the ledger.
	forceWipes []ledger.ForceWipe
	spares     []ledger.Spare
	former     []ledger.Former
	obeyed     []ledger.Obeyed
}

// chooser is the state that the selectors' passes share. Each pass sees the volumes that the earlier ones took.
type chooser struct {
	chosen
	e      *evidence
	o      *occupancy
	byName map[string]*volume
	byPath map[string][]*volume
	// wantedBy has the selector that asked for each disk first.
	wantedBy map[*disk.Disk]*Selector
}

// selectorPass is one selector's pass over the disks.
type selectorPass struct {
	*chooser
	*Selector
	tally Tally
	// count is how many of the class's volumes have their disks here.
	count int32
	// forced has the paths at which the selector's force-wipe has already fired.
	forced map[string]bool
}

// runSelectors lets each selector keep the volumes that it still wants and take new disks. Selectors with paths go before those with filters.
func runSelectors(e *evidence, o *occupancy, volumes []*volume) chosen {
	c := &chooser{
		e: e, o: o, byName: make(map[string]*volume, len(volumes)), byPath: make(map[string][]*volume, len(volumes)), wantedBy: map[*disk.Disk]*Selector{},
		chosen: chosen{refusals: map[*disk.Disk][]report.Reason{}, wantNewDisk: map[string]bool{}, spares: e.Ledger.Spares, forceWipes: liveForceWipes(e)},
	}
	c.obeyed = stillObeyed(e)
	for _, v := range volumes {
		c.index(v)
	}
	for _, automatic := range [...]bool{false, true} {
		for i := range e.Selectors {
			if s := &e.Selectors[i]; (s.Filter != nil) == automatic {
				t := selectorPass{chooser: c, Selector: s, tally: Tally{Selector: s, Skipped: map[report.ReasonCode]int32{}}}
				t.run(slices.Concat(volumes, c.taken))
				c.tallies = append(c.tallies, t.tally)
			}
		}
	}
	return c.chosen
}

func (c *chooser) index(v *volume) {
	c.byName[v.Name] = v
	if !v.Retired {
		c.byPath[v.Path] = append(c.byPath[v.Path], v)
	}
}

func (p *selectorPass) run(volumes []*volume) {
	bySource := make(map[string]*volume, len(p.Paths))
	for _, v := range volumes {
		if v.Class == p.Class && v.Disk != nil && !v.Retired {
			p.count++
		}
		if p.owns(v) && v.Source != "" {
			bySource[v.Source] = v
		}
	}
	if p.Idle {
		return
	}
	if p.Blocked != nil && !p.Untolerated {
		p.tally.Problems = append(p.tally.Problems, *p.Blocked)
	}
	p.forced = p.forcedPaths()
	for _, path := range p.Paths {
		p.considerPath(path, bySource[path])
	}
	for _, d := range p.e.Disks {
		if p.Filter != nil && !d.Pending() && d.Type != disk.Directory {
			p.consider(d, "", p.Filter.mismatches(d))
		}
	}
	for _, v := range volumes {
		if p.owns(v) && v.Disk != nil && v.fate == unwanted {
			p.tally.Orphaned++
		}
	}
}

func (p *selectorPass) owns(v *volume) bool {
	return v.selector == p.Selector && !v.Retired && v.pvStatus != unmanaged
}

// considerPath ties a path to the disk that it first selected, since names such as /dev/sdb pass from disk to disk.
func (p *selectorPass) considerPath(path string, earlier *volume) {
	d := p.e.diskAt(path)
	unrecorded := d != nil && p.o.of(d).own == nil
	if earlier != nil && earlier.Disk != nil && earlier.Disk != d {
		// The id of a multipath disk moves from its first path to the whole, once that is assembled.
		if d != nil && slices.Contains(d.Beneath, earlier.Disk.Name) {
			p.refuse(d, path, p.o.conflicts(d))
			return
		}
		p.keep(earlier)
		if unrecorded {
			p.refuse(d, path, nil, reason(report.ReasonDifferentDisk, "the path selected volume %s, now %s; use a path in /dev/disk/by-id", earlier.Name, earlier.Disk.Path))
		}
		if d == nil || unrecorded {
			return
		}
	}
	switch {
	case p.Untolerated && (d == nil || unrecorded):
	case d == nil:
		p.tally.NotFound++
		ending := " on this node"
		if p.e.Mode == Static {
			ending = " or a mount point"
		}
		p.tally.Problems = append(p.tally.Problems, reason(report.ReasonDeviceNotFound, "%s is not a block device%s", path, ending))
	case d.Pending():
	case d.Type == disk.Directory && p.Block:
		p.refuse(d, path, nil, reason(report.ReasonWrongVolumeMode, "a directory can't be a Block volume"))
	case earlier != nil && unrecorded && p.written(d):
		p.refuse(d, path, p.o.conflicts(d), reason(report.ReasonDifferentDisk, "it is not the disk of volume %s, and is not blank; decide about that volume first", earlier.Name))
	default:
		p.consider(d, path, nil)
	}
}

func (p *selectorPass) written(d *disk.Disk) bool {
	blank, known := p.e.blank(d)
	return known && !blank
}

// consider keeps, takes or refuses one disk. The source is the path that named the disk, and is empty for a filter.
func (p *selectorPass) consider(d *disk.Disk, source string, mismatches []report.Reason) {
	e, v := p.e, p.o.of(d).own
	if v != nil && p.owns(v) && (e.Mode == Managed || v.Path == source) {
		if len(mismatches) == 0 {
			if e.Mode == Managed && v.Source != source && !e.selectsPath(p.Selector, v.Source) {
				v.Source = source
			}
			p.keep(v)
			p.spendForceWipe(v, source)
		}
		return
	}
	if p.Untolerated {
		return
	}
	if len(mismatches) > 0 {
		p.refuse(d, source, nil, mismatches...)
		return
	}
	if v == nil {
		e.probeSinceServing(d)
	}
	p.rememberForeign(d)
	general := append(slices.Concat(p.o.conflicts(d), e.unfit(d)), attachedByCSI(e, d)...)
	refused := append(p.setRefusals(d), ambiguousEntry(e, source, d)...)
	if other := p.competitor(d, v); other != "" {
		twice := reason(report.ReasonWantedTwice, "%s selects it too, and came first; narrow one of them", other)
		refused = append(refused, twice)
		if p.Filter != nil {
			p.tally.Problems = append(p.tally.Problems, reason(twice.Code, "%s: %s", d.Path, twice.Message))
		}
	}
	p.noteNewDisk(d)
	if len(general)+len(refused) > 0 {
		if p.Filter != nil {
			refused = slices.Insert(refused, len(bootPartition(d)), signatures(d)...)
		}
		p.refuse(d, source, general, refused...)
		return
	}
	p.take(d, source)
}
