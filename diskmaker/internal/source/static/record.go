package static

import (
	"context"
	"path/filepath"
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/directory"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/node"
	"nodekit.dev/nodekit/internal/kube/cache"
)

// record is the ledger.Store of this mode. It keeps a copy wherever the manifests allow one.
type record struct {
	copies ledger.Copies
	// annotation is nil without permission to update the Node, and recordDir without -record-dir.
	annotation  *ledger.Annotation
	recordDir   ledger.Store
	classCopies []*classCopy
	extracts    *volumerecord.Extracts
	// surveyed means that the search for unlabelled PVs has just been made.
	surveyed bool

	node    *node.Node
	source  *directory.Source
	pvs     *pv.View
	logOnce func(message string, why error)
}

// open finds the places for copies. The caller must close the record, even after an error.
func (r *record) open(ctx context.Context) error {
	if err := cache.Await(ctx, r.pvs.Synced()); err != nil {
		return err
	}
	if err := r.openClassCopies(ctx); err != nil {
		return err
	}
	if r.recordDir != nil {
		r.copies.Node = append(r.copies.Node, r.recordDir)
	}
	for _, c := range r.classCopies {
		r.copies.Node = append(r.copies.Node, c)
	}
	if r.annotation != nil {
		r.copies.Cluster = r.annotation
	} else if len(r.copies.Node) == 0 {
		r.logOnce("The record has no place, and ends with this pod; set -record-dir, or add the verb update on nodes to the ClusterRole", nil)
	}
	return nil
}

func (r *record) Load(ctx context.Context) (ledger.Ledger, error) {
	l, err := r.copies.Load(ctx)
	if err != nil {
		return l, err
	}
	for _, name := range l.Unlabelled {
		if _, err := r.pvs.Lookup(ctx, name); err != nil {
			return l, err
		}
	}
	// The view has them now, so the engine need not look them up again.
	l.Unlabelled = nil
	r.extracts.Set(l)
	selection, _, err := r.source.Select()
	l.Surveyed = r.surveyed || (l.Surveyed && r.accountsFor(l, selection))
	return l, err
}

// accountsFor reports whether each entry has a record in its class, and each record its PV. If not,
// the replaced provisioner may have run since the survey, and made an unlabelled PV of any class.
func (r *record) accountsFor(l ledger.Ledger, selection plan.Selection) bool {
	type entry struct{ class, path string }
	recorded, pvs := map[entry]bool{}, r.pvs.Snapshot(func(string) bool { return true })
	for _, v := range l.Volumes {
		if v.Retired || !slices.Contains(r.copies.Dirs, filepath.Dir(v.Path)) {
			continue
		}
		if seen := pvs[v.Name]; !seen.Exists() || seen.Elsewhere {
			return false
		}
		recorded[entry{v.Class, v.Path}] = true
	}
	return !slices.ContainsFunc(selection.Selectors, func(s plan.Selector) bool {
		return slices.ContainsFunc(s.Paths, func(path string) bool { return !recorded[entry{s.Class, path}] })
	})
}

func (r *record) Save(ctx context.Context, l ledger.Ledger) error {
	if err := r.copies.Save(ctx, l); err != nil {
		return err
	}
	r.extracts.Set(l)
	if r.annotation != nil {
		return nil
	}
	// A PV may follow this save, and must not be owned by a Node that has since been made again.
	return r.node.Read(ctx)
}

// mend reads the Node, and puts the annotation back if the Node has lost it.
func (r *record) mend(ctx context.Context) error {
	if r.annotation == nil {
		return r.node.Read(ctx)
	}
	return r.annotation.Mend(ctx)
}
