package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/diskmaker/internal/device/links"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/timing"
)

// stormRest is how many times as long as a pass took the engine rests, while steps are queueing.
const stormRest = 20

// watchesTimeout is how long a change to the record waits for watches that are behind. A tenant must be recorded even if one can't list.
const watchesTimeout = 5 * time.Second

// Next says when to make the next pass.
type Next struct {
	// Wake is when to make one even if nothing changes, or zero.
	Wake time.Time
	// Rest is the least time before it.
	Rest time.Duration
}

// Pass observes, decides and acts once, and tells the observers.
func (e *Engine) Pass(ctx context.Context) Next {
	state, rest := e.act(ctx)
	if state.Plan == nil {
		return Next{Wake: e.awaitingSince.Add(watchesTimeout)}
	}
	if state.Err == nil && e.Watches != nil {
		state.Err = e.Watches.Err()
	}
	wake := timing.Earliest(state.WakeAt, e.steps.nextExpiry())
	if state.Err == nil && len(state.LinkErrors) == 0 {
		e.failures = 0
	} else {
		wake = timing.Earliest(wake, e.Now().Add(e.failures.Add(state.Err, time.Minute)))
	}
	if state.Err != nil && ctx.Err() == nil {
		e.Log.Error("No volume can be published or cleaned for now", "error", state.Err)
		rest = timing.Retry(min(int(e.failures), 6))
	}
	for _, o := range e.Observers {
		o.Planned(state)
	}
	// In a storm, deciding again for each event would starve the steps.
	if len(e.steps.running) > parallelRequests {
		rest *= stormRest
	}
	return Next{Wake: wake, Rest: min(rest, time.Second)}
}

// act also returns how long it took to observe and decide. The State has no Plan if that has to wait for the Watches.
func (e *Engine) act(ctx context.Context) (State, time.Duration) {
	began := e.Now()
	world, err := e.observe()
	if err != nil {
		// Unseen, a clean's consent could lapse.
		e.steps.stopLapsed(nil)
		e.guardLinks(e.ledger)
		return State{Plan: e.last, Err: err}, 0
	}
	p := plan.Decide(world)
	took := e.Now().Sub(began)

	e.steps.stopLapsed(p.Steps)
	linkErrors := e.closeLinks(p)
	if e.awaitsWatches(world, p) {
		e.examine(p)
		return State{}, 0
	}
	p = e.confirmTakes(ctx, world, p)
	e.examine(p)
	if err := e.save(ctx, p.Ledger); err != nil {
		e.goOnUnsaved(ctx, p)
		return State{Plan: e.last, Err: fmt.Errorf("saving the node's record: %w", err)}, 0
	}
	e.makeLinks(p.Links, linkErrors)
	e.steps.start(ctx, p.Steps)
	e.last = p
	return State{Plan: p, Progress: e.steps.progress(), Publishing: e.steps.publishing(), NodeStage: world.NodeStage, LinkErrors: linkErrors}, took
}

// awaitsWatches reports whether a plan is to be dropped, and made again once the watches have listed. Otherwise the record
// would keep what was concluded from an old PV.
func (e *Engine) awaitsWatches(w *plan.World, p *plan.Plan) bool {
	if !w.Behind || p.Ledger.Equal(w.Ledger) {
		e.awaitingSince = time.Time{}
		return false
	}
	e.Watches.Hurry()
	if e.awaitingSince.IsZero() {
		e.awaitingSince = w.Now
	}
	return w.Now.Sub(e.awaitingSince) < watchesTimeout
}

// goOnUnsaved does what is safe of a plan whose record could not be saved. What the plan has learnt stays in memory for the next save.
func (e *Engine) goOnUnsaved(ctx context.Context, p *plan.Plan) {
	e.ledger = p.Ledger
	for i := range p.Steps {
		if r := e.ledger.Find(p.Steps[i].Name); r != nil {
			*r = plan.Outcome{Refused: true}.Apply(&p.Steps[i], *r)
		}
	}
	e.makeLinks(slices.DeleteFunc(p.Links, func(l plan.Link) bool {
		r := e.ledger.Find(l.Volume)
		return r == nil || r.State != ledger.Used
	}), map[string]error{})
	e.steps.start(ctx, slices.DeleteFunc(p.Steps, func(s plan.Step) bool { return !s.Harmless() }))
}

func (e *Engine) makeLinks(all []plan.Link, failed map[string]error) {
	for _, l := range all {
		if err := e.Links.Make(l); err == nil {
			e.Trigger.Notify()
		} else if !errors.Is(err, links.ErrMoved) {
			failed[l.Path] = err
		}
	}
}

func (e *Engine) examine(p *plan.Plan) {
	e.Disks.Examine(p.Probes, p.Sampled)
	names := make([]string, 0, len(p.Volumes))
	for i := range p.Volumes {
		if d := p.Volumes[i].Disk; d != nil {
			names = append(names, d.Name)
		}
	}
	e.Disks.Ping(names)
}

func (e *Engine) observe() (w *plan.World, err error) {
	// Ended steps come first: whatever they changed is then in what is read after.
	e.ledger = e.steps.collect(e.ledger)
	e.ledger.Unlabelled = e.PVs.Unlabelled()
	w = &plan.World{Node: e.Node, Boot: e.Host.Boot, Ledger: e.ledger, Searches: e.steps.searches}
	w.Running, w.Failed = e.steps.lanes()
	e.basis = e.readBasis()
	// This comes before the caches are read, so that a list in between counts against the plan.
	w.Behind = e.Watches != nil && e.Watches.Behind()
	w.Selection, w.Decisions, err = e.Source.Select()
	if err != nil {
		return nil, err
	}
	if w.NodeStage != "" {
		e.servingSince = time.Time{}
	} else if e.servingSince.IsZero() {
		e.servingSince = e.Now()
	}
	w.ServingSince = e.servingSince
	if err := e.watch(w); err != nil {
		return nil, err
	}
	w.PVs = e.PVs.Snapshot(func(name string) bool { return e.ledger.Find(name) != nil })
	w.Relisted = e.PVs.Relisted()
	w.Previous, e.disksRead = e.disksRead, e.Now()
	w.Disks = e.Disks.Disks()
	w.Places = e.Links.Resolve(w.Paths(), w.Disks)
	w.Now = e.Now()
	return w, nil
}

// watch has the directories followed in which the selection's links and entries come and go, and lists the agent's own links.
func (e *Engine) watch(w *plan.World) error {
	if w.Mode == plan.Static {
		mountDirs := make([]string, len(w.Dirs))
		for i, dir := range w.Dirs {
			mountDirs[i] = e.Source.Local(dir)
		}
		return e.Disks.Watch(nil, mountDirs)
	}
	dirs, found, err := e.Links.List(w.LinkRoot)
	if err != nil {
		return err
	}
	w.Links = found
	watched := sets.New(dirs...)
	for i := range w.Selectors {
		for _, path := range w.Selectors[i].Paths {
			// Also its parents, as udev makes a directory together with its first link.
			for dir := filepath.Dir(path); strings.HasPrefix(dir, e.Host.Dev+"/"); dir = filepath.Dir(dir) {
				watched.Insert(dir)
			}
		}
	}
	return e.Disks.Watch(sets.List(watched), nil)
}

func (e *Engine) save(ctx context.Context, l ledger.Ledger) error {
	if e.saved == nil || !e.saved.Equal(l) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		e.saved = nil
		if err := e.Store.Save(ctx, l); err != nil {
			return err
		}
		// A new record can allow a step that no event will bring, as when a dropped volume frees its disk.
		e.Trigger.Notify()
	}
	e.ledger, e.saved = l, &l
	return nil
}
