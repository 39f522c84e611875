package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
)

// Decide works out the next steps, in stages that each build on the earlier ones.
// Whatever the stages find, a PV is made only if mayOffer allows it, and a disk is cleaned only if mayClean does.
func Decide(w *World) *Plan {
	e := &evidence{World: w, topology: newTopology(w.Disks), sampled: sets.New[string](), selectorPaths: map[*Selector]sets.Set[string]{}}
	e.csi = locateCSIVolumes(e)
	failing := followErrors(e)
	// Find each volume's PV and disk, and from those, who has each disk.
	volumes, foreign := pairWithPVs(e)
	locations := locateDisks(e, volumes)
	findDiscarded(e, volumes, locations)
	for i, where := range locations {
		volumes[i].setLocation(where)
	}
	occupied := findOccupants(e, volumes, foreign)
	// Every record follows its PV before any advances, because advance looks at the other volumes on a disk.
	for _, v := range volumes {
		v.Record, v.pvStatus = followPV(e, occupied, v)
	}
	for _, v := range volumes {
		*v = advance(e, occupied, *v)
	}
	// The selectors keep the volumes that they still want, and take new disks.
	chosen := runSelectors(e, occupied, volumes)
	volumes = append(volumes, chosen.taken...)
	slices.SortFunc(volumes, func(a, b *volume) int { return cmp.Compare(a.Name, b.Name) })
	for _, v := range volumes {
		v.fate = finalFate(e, v)
	}

	// The records are now final, and the links, steps and reports follow from them.
	p := &Plan{Ledger: nextLedger(e, occupied, volumes, chosen, failing), Takes: len(chosen.taken) > 0, Tallies: chosen.tallies, Volumes: make([]Volume, 0, len(volumes))}
	replaced := findReplacedClasses(e, volumes, chosen)
	links := decideLinks(e, volumes)
	var due []*disk.Disk
	for i, v := range volumes {
		p.addLink(links[i])
		cleanable := p.addVolume(e, occupied, replaced, links[i], v)
		if cleanable {
			due = append(due, v.Disk)
		}
	}
	p.Verdicts = verdicts(e, occupied, chosen)
	p.UsedDecisions = usedDecisions(e, chosen.obeyed)
	var foreignUIDs []types.UID
	for i := range foreign {
		foreignUIDs = append(foreignUIDs, foreign[i].UID)
	}
	for i := range p.Steps {
		p.Steps[i].Foreign, p.Steps[i].Due = foreignUIDs, due
	}
	p.Steps = append(p.Steps, e.searches...)
	p.Probes, p.Sampled, p.WakeAt, p.AwaitsDecision = e.probes, sets.List(e.sampled), e.wake, e.decisionProposed
	return p
}

func (p *Plan) addLink(link linkPlan) {
	if link.remove != "" {
		p.Unlinks = append(p.Unlinks, link.remove)
	}
	if link.park != "" {
		p.Parks = append(p.Parks, link.park)
	}
	if link.make.Path != "" {
		p.Links = append(p.Links, link.make)
	}
}

// volume is a Volume with what Decide has worked out about it so far.
type volume struct {
	Volume
	selector *Selector
	origin   origin
	pvStatus pvStatus
	location
	fate fate
}

// origin is where a volume's record came from.
type origin int

const (
	recorded origin = iota
	// adopted means that the volume has a PV, and had no record before this plan.
	adopted
	// taken means that a selector has just taken the disk.
	taken
)

// pvStatus says how the PV that has a volume's name relates to that volume.
type pvStatus int

const (
	// pvUnknown means that nothing shows whether there is a PV.
	pvUnknown pvStatus = iota
	// pvAbsent means that there is no PV of that name, or only a foreign one.
	pvAbsent
	// pvCurrent means that the PV is the one that the disk's contents belong to.
	pvCurrent
	// pvStale means that the PV is this agent's, but must not be given the disk's contents. A PV restored from a backup is an example.
	pvStale
	// unmanaged means that the volume's path is outside this agent's directories. The volume only keeps its disk from being taken.
	unmanaged
)

// fate is what this plan does with a volume.
type fate int

const (
	// unwanted means that no selector has asked for the volume, and wanted that one has.
	unwanted fate = iota
	wanted
	// offered gets a PV now, and offeredFirst its first.
	offered
	offeredFirst
	// dropped leaves the ledger.
	dropped
)

// hasPV reports whether the volume has a PV that this agent may act on.
func (v *volume) hasPV() bool { return v.pvStatus == pvCurrent || v.pvStatus == pvStale }

// enterState changes a record's state, and clears the fields that applied only to the old state.
func enterState(r ledger.Record, state ledger.State) ledger.Record {
	r.State, r.Cause, r.Consent, r.Zeroed = state, "", "", 0
	if state != ledger.Offered {
		r.Witness, r.Contents, r.CleanedBy = "", "", ""
	}
	return r
}

// hold makes a record wait for an administrator's decision. A cause for which needsTrust is true is never replaced by a milder one.
func hold(r ledger.Record, cause ledger.Cause) ledger.Record {
	if needsTrust(r.Cause) {
		return r
	}
	if r.State == ledger.Cleaning || r.State == ledger.Cleaned {
		// The claim's data is no longer whole.
		r.ClaimName = ""
	}
	r = enterState(r, ledger.Held)
	r.Cause = cause
	return r
}

// needsTrust reports whether a volume that is held for this cause may have another claim's data, or only part of its own.
// No change to its PV ends such a hold; only an administrator's decision does.
func needsTrust(cause ledger.Cause) bool { return cause == ledger.Rewound || cause == ledger.Reclaimed }

// consentToClean puts a record in the state Cleaning, and notes who agreed to that.
func consentToClean(r ledger.Record, by ledger.Consent) ledger.Record {
	r = enterState(r, ledger.Cleaning)
	r.Consent = by
	return r
}
