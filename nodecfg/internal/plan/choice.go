package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/merge"
)

// entry is one NodeConfig on one node.
type entry struct {
	*config
	selected bool
	// kept is the version that the node has, and pick the one that it is to have. Nil is none.
	kept, pick *v1alpha1.Layer
	// blocked says why pick is not what the NodeConfig asks for.
	blocked *verdict
	// conflict is set on both sides, though one of them may have nothing to change.
	conflict string
	// repairs is set if the node has strayed from the kept version, and can't simply be put back.
	repairs bool
}

func (e *entry) changes() bool { return !sameLayer(e.kept, e.pick) }

// due tells whether the NodeConfig has work to do on the node.
func (e *entry) due() bool { return e.changes() || e.repairs }

func sameLayer(a, b *v1alpha1.Layer) bool {
	return a == b || a != nil && b != nil && a.Source == b.Source
}

func (e *entry) markConflict(why string) {
	e.conflict = cmp.Or(e.conflict, why)
	if e.changes() {
		e.pick, e.blocked = e.kept, &verdict{v1alpha1.Failed, v1alpha1.ReasonConflict, why}
	}
}

// mergedLayers is a set of layers, merged.
type mergedLayers struct {
	key      string
	layers   []v1alpha1.Layer
	sources  []v1alpha1.Source
	settings v1alpha1.Settings
	fault    string
}

// choose picks the version of each NodeConfig that the node is to have.
func (n *node) choose(entries []entry, ignoreDryRun bool) *mergedLayers {
	for i := range entries {
		e := &entries[i]
		e.pick, e.blocked, e.conflict = nil, nil, ""
		if e.selected {
			e.pick = &e.layer
		}
		if !e.changes() {
			continue
		}
		e.blocked = e.obstacle(ignoreDryRun)
		if !e.isDryRun() {
			e.blocked = cmp.Or(n.rejection(e.config), e.blocked)
		}
		if e.blocked != nil {
			e.pick = e.kept
		}
	}
	n.blockStranding(entries)
	for n.planner.blockConflicts(entries) {
	}
	if b := n.planner.mergeLayers(picks(entries)); b.fault == "" {
		return b
	}
	// Valid settings can make an invalid whole. Let through the changes that don't.
	asked := slices.Clone(entries)
	for i := range entries {
		entries[i].pick = entries[i].kept
	}
	for i := range entries {
		entries[i].pick = asked[i].pick
		if !entries[i].changes() {
			continue
		}
		if b := n.planner.mergeLayers(picks(entries)); b.fault != "" {
			entries[i].markConflict(fmt.Sprintf("with the change to %s, the node's NodeConfigs (%s) would be invalid together: %s", entries[i].Name, namesOf(b.sources), b.fault))
		}
		for n.planner.blockConflicts(entries) {
		}
	}
	return n.planner.mergeLayers(picks(entries))
}

// blockConflicts blocks every pair that disagrees at one priority, and tells whether there was one.
// The pair is blocked even if a third NodeConfig overrides both, because the third could be deleted.
// So the layers that a node has never disagree.
func (p *Planner) blockConflicts(entries []entry) bool {
	type party struct {
		*entry
		why string
	}
	var parties []party
	for i := range entries {
		for j := range i {
			a, b := &entries[j], &entries[i]
			if a.pick == nil || b.pick == nil || a.pick.Priority != b.pick.Priority || !a.changes() && !b.changes() {
				continue
			}
			why := p.conflicts.get([2]v1alpha1.Source{a.pick.Source, b.pick.Source}, func() string {
				if _, fields := merge.Overlay(a.pick.Settings, b.pick.Settings); len(fields) > 0 {
					return clip(fmt.Sprintf("%s and %s both have priority %d and disagree on %s; give one a higher priority, or make them agree",
						a.Name, b.Name, a.pick.Priority, strings.Join(fields, ", ")))
				}
				return ""
			})
			if why != "" {
				parties = append(parties, party{a, why}, party{b, why})
			}
		}
	}
	for _, party := range parties {
		party.markConflict(party.why)
	}
	return len(parties) > 0
}

func picks(entries []entry) []v1alpha1.Layer {
	var layers []v1alpha1.Layer
	for _, e := range entries {
		if e.pick != nil {
			layers = append(layers, *e.pick)
		}
	}
	slices.SortFunc(layers, func(a, b v1alpha1.Layer) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return layers
}

// mergeLayers takes layers with the weakest first.
func (p *Planner) mergeLayers(layers []v1alpha1.Layer) *mergedLayers {
	var key strings.Builder
	for _, l := range layers {
		key.WriteString(string(l.UID) + " " + l.Digest + " " + strconv.Itoa(int(l.Priority)) + " " + strconv.Itoa(int(l.Retry)) + "\n")
	}
	return p.merges.get(key.String(), func() *mergedLayers {
		b := &mergedLayers{key: key.String(), layers: layers}
		for _, layer := range layers {
			b.sources = append(b.sources, layer.Source)
			b.settings, _ = merge.Overlay(b.settings, layer.Settings)
		}
		if len(layers) > 1 {
			b.fault = faultOf(&v1alpha1.NodeConfigSpec{Settings: b.settings})
		}
		return b
	})
}

// revision gives merged layers an ID that also depends on the present target. So no report is ever taken for that of a
// later change, and a node can return to settings that it once failed to reach.
func (n *node) revision(b *mergedLayers) *v1alpha1.Revision {
	sum := sha256.Sum256([]byte(string(n.UID) + "\n" + idOf(n.spec.Target) + "\n" + b.key))
	return &v1alpha1.Revision{ID: hex.EncodeToString(sum[:8]), Sources: b.sources, Settings: b.settings}
}

func namesOf(sources []v1alpha1.Source) string {
	var names []string
	for _, source := range sources {
		names = append(names, source.Name)
	}
	return strings.Join(names, ", ")
}
