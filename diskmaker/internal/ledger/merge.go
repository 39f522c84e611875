package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
)

// byCaution has every state. Of two records with one revision, the one whose state is later here wins.
var byCaution = []State{Clean, Offered, Cleaned, Cleaning, Forgotten, Used, Held}

// Disputed is the Contents of a record that another copy has as used. No disk has that digest, so the disk must prove blank.
const Disputed = "disputed"

// replica is one sound copy, with its volumes in order of name.
type replica struct {
	*Ledger
	onNode bool
}

// covers reports whether a volume is in one of the directories. An empty list covers every volume.
func covers(dirs []string, r *Record) bool {
	return len(dirs) == 0 || slices.Contains(dirs, filepath.Dir(r.Path))
}

// merge returns the ledger that the copies amount to, with no revisions. It also returns the
// highest revision and the winning records as they are stored, by which a save knows what changed.
func merge(copies []replica, dirs []string) (merged, chosen Ledger) {
	if len(copies) == 0 {
		return Ledger{}, Ledger{}
	}
	// The latest copy goes first, so that its order and its identities of disks are the ones that are kept.
	slices.SortStableFunc(copies, func(a, b replica) int { return cmp.Compare(b.Revision, a.Revision) })
	merged.Surveyed, chosen.Revision = copies[0].Surveyed, copies[0].Revision
	names := make([]string, 0, len(copies)*len(copies[0].Volumes))
	for _, c := range copies {
		for i := range c.Volumes {
			names = append(names, c.Volumes[i].Name)
			chosen.Revision = max(chosen.Revision, c.Volumes[i].Revision)
		}
		merged.ForceWipes = union(merged.ForceWipes, c.ForceWipes, func(a, b ForceWipe) bool {
			return a.Owner == b.Owner && a.Source == b.Source && oneDisk(a.Identity, b.Identity)
		})
		merged.Spares = union(merged.Spares, c.Spares, func(a, b Spare) bool { return a.Class == b.Class && oneDisk(a.Identity, b.Identity) })
		merged.Former = mergeFormer(merged.Former, c.Former)
		merged.Obeyed = union(merged.Obeyed, c.Obeyed, equal)
		merged.Failing = union(merged.Failing, c.Failing, func(a, b Failing) bool { return oneDisk(a.Identity, b.Identity) })
		merged.Unlabelled = union(merged.Unlabelled, c.Unlabelled, equal)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		winner, source := latestRecord(copies, name, dirs)
		r, kept := crossCheck(*winner, source, copies, dirs)
		if kept {
			r.Revision = 0
			merged.Volumes, chosen.Volumes = append(merged.Volumes, r), append(chosen.Volumes, *winner)
		}
	}
	return merged, chosen
}

// latestRecord returns the latest record of a volume, and the copy that has it: the node's, if both do.
func latestRecord(copies []replica, name string, dirs []string) (winner *Record, source replica) {
	for _, c := range copies {
		r := c.Find(name)
		if r == nil {
			continue
		}
		if winner == nil || cmp.Or(
			// Two installations can come by one name, and a ledger has each name once.
			prefer(covers(dirs, r), covers(dirs, winner)),
			cmp.Compare(r.Revision, winner.Revision),
			cmp.Compare(slices.Index(byCaution, r.State), slices.Index(byCaution, winner.State)),
			prefer(c.onNode, source.onNode),
		) > 0 {
			winner, source = r, c
		}
	}
	return winner, source
}

// crossCheck returns as much of a winning record as the other copies don't put in doubt.
func crossCheck(r Record, source replica, copies []replica, dirs []string) (_ Record, kept bool) {
	// missingLater means that a copy later than the source lacks the volume. dropped is the revision of
	// a node's copy that lacks the volume although it was written after the record, and so would have known of it.
	var onNode, inCluster, missingLater, contradicted bool
	var dropped int64
	for _, c := range copies {
		if other := c.Find(r.Name); other != nil {
			onNode, inCluster = onNode || c.onNode, inCluster || (!c.onNode && *other == r)
			contradicted = contradicted || other.State == Used || other.State == Held
		} else if covers(c.Dirs, &r) {
			missingLater = missingLater || c.Revision > source.Revision
			if c.onNode && c.Revision > r.Revision {
				dropped = max(dropped, c.Revision)
			}
		}
	}
	if !covers(dirs, &r) {
		// Another installation keeps its own records current in the cluster. A node's copy of them may be out of date.
		if inCluster {
			return r, true
		}
		return r.Weakened(), r.State.MayHaveData() || !missingLater
	}
	if !onNode && dropped != 0 {
		return r.rewound(dropped), r.State.MayHaveData() && r.State != Forgotten
	}
	if contradicted && !r.State.MayHaveData() {
		r.Contents, r.Witness, r.CleanedBy = Disputed, "", ""
	}
	if !source.onNode && r.State == Held && r.Revision > 0 {
		// The cluster may have been restored, with a decision that the node's lost copy knew as obeyed.
		r.Nonce = fmt.Sprintf("%x", sha256.Sum256([]byte(r.Nonce)))[:16]
	}
	if !source.onNode || missingLater {
		return r.Weakened(), true
	}
	return r, true
}

// mergeFormer lets a copy that says that a disk has data win over one that says that the disk was cleaned.
func mergeFormer(have, more []Former) []Former {
	if slices.Equal(have, more) {
		return have
	}
	have = slices.DeleteFunc(have, func(f Former) bool {
		return !f.Succeeded && slices.ContainsFunc(more, func(m Former) bool { return m.caution() > f.caution() && oneDisk(f.Identity, m.Identity) })
	})
	return union(have, more, func(a, b Former) bool {
		return a.Succeeded == b.Succeeded && oneDisk(a.Identity, b.Identity) && (!a.Succeeded || a.Volume == b.Volume)
	})
}

// caution ranks accounts of one disk. Those that keep the disk from being offered rank highest.
func (f Former) caution() int {
	switch {
	case f.Cleaned == Preloaded:
		return 1
	case f.Cleaned != "":
		return 0
	case f.LeftBlank:
		return 2
	}
	return 3
}

// union appends the items of more that are not in have. It never compares two items of one list.
func union[T comparable](have, more []T, same func(a, b T) bool) []T {
	if slices.Equal(have, more) {
		return have
	}
	before := len(have)
	for _, item := range more {
		if !slices.ContainsFunc(have[:before], func(had T) bool { return same(had, item) }) {
			have = append(have, item)
		}
	}
	return have
}

func equal[T comparable](a, b T) bool { return a == b }

func oneDisk(a, b identity.Identity) bool { return a == b || a.Same(b) }

// prefer orders true after false.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
