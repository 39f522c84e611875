// Package engine runs a node's storage: it observes, has package plan decide, and carries the plan out.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/kube/backoff"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
)

// stopTimeout is how long an engine that is stopping waits for its steps. One that takes longer is stuck on a disk.
const stopTimeout = 10 * time.Second

// Observer is told what the engine does. It must not block, or change what it is given.
type Observer interface {
	// Planned follows each plan that was carried out.
	Planned(State)
	// Began and Ended frame each step.
	Began(step *plan.Step)
	Ended(step *plan.Step, result Result)
}

// State is how things stand on the node.
type State struct {
	*plan.Plan
	Progress map[string]Progress
	// Publishing means that PVs are being made.
	Publishing bool
	NodeStage  plan.NodeStage
	// LinkErrors has the links that could not be made or removed, by path.
	LinkErrors map[string]error
	// Err is why the plan was not carried out. The Plan is then the last one that was, and may be empty.
	// It is also set while a watch that is refused holds up every publish and clean.
	Err error
}

// Engine holds the parts, which its caller wires up. All must notify Trigger.
type Engine struct {
	Node    string
	Host    disk.Host
	Disks   Disks
	Links   Links
	PVs     PVs
	Source  Source
	Cleaner Cleaner
	Gate    Gate
	// Store is first read after Connect. NodeStore, if set, is the part of it that needs no API server.
	Store     ledger.Store
	NodeStore ledger.Store
	// Owners, if set, is asked before each PV and each clean.
	Owners Owners
	// Watches, if set, is asked before each change to the record.
	Watches Watches
	// Records, if set, finds what other agents have recorded of a disk.
	Records Finder
	// Mode and LinkRoot are the Selection's, for while the Source can't say.
	Mode     plan.Mode
	LinkRoot string
	// Connect, if set, readies PVs and the Source, and may wait for the API server to do so.
	Connect func(context.Context) error
	// OldAgent returns an error while a replaced tool's agent may be acting on the same disks.
	OldAgent func() error
	// MaxCleans limits the cleans that run at once in this process.
	MaxCleans int
	Observers []Observer
	Trigger   loop.Trigger
	Log       *slog.Logger
	// Now is the clock, and Go starts a step beside the loop.
	Now func() time.Time
	Go  func(step *plan.Step, run func())

	ledger ledger.Ledger
	// saved is nil when what the Store holds is not known.
	saved     *ledger.Ledger
	last      *plan.Plan
	steps     *runner
	disksRead time.Time
	// basis is that of the latest plan.
	basis basis
	// awaitingSince is when a change to the record began to wait for the Watches, or zero.
	awaitingSince time.Time
	// servingSince is zero while the node joins or leaves, and at the start, when it may have joined since the first probes.
	servingSince time.Time
	// failures counts the passes in a row that could not be carried out in full.
	failures backoff.Failures
}

// InGoroutine is the Go of an Engine outside a simulation.
func InGoroutine(_ *plan.Step, run func()) { go run() }

// Run works until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.Disks.Run(ctx) })
	group.Go(func() error {
		if err := e.guardLinksDuring(ctx, e.Open); err != nil {
			return err
		}
		e.loop(ctx)
		return nil
	})
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Open reads the record, and learns of every PV on the node. It comes before the first Pass.
func (e *Engine) Open(ctx context.Context) error {
	if e.Connect != nil {
		if err := e.Connect(ctx); err != nil {
			return err
		}
	}
	loaded, err := e.Store.Load(ctx)
	if err != nil {
		return err
	}
	if err := cache.Await(ctx, e.PVs.Synced()); err != nil {
		return err
	}
	for _, name := range loaded.Unlabelled {
		if _, err := e.PVs.Lookup(ctx, name); err != nil {
			return err
		}
	}
	// This is the one request that grows with the cluster, so a node makes it once.
	if !loaded.Surveyed {
		if err := e.PVs.Survey(ctx); err != nil {
			return err
		}
	}
	loaded.Surveyed = true
	e.ledger, e.last, e.steps = loaded, &plan.Plan{}, newRunner(e)
	return nil
}

// loop makes a pass whenever the Trigger is notified or the last pass asked for one.
func (e *Engine) loop(ctx context.Context) {
	defer e.awaitSteps()
	// Left alone, an idle process keeps a burst's memory for minutes.
	trim := time.AfterFunc(time.Second, debug.FreeOSMemory)
	defer trim.Stop()
	e.Trigger.Run(ctx, loop.Options{}, func(ctx context.Context) (time.Duration, error) {
		next := e.Pass(ctx)
		trim.Reset(time.Second)
		if err := timing.Sleep(ctx, next.Rest); err != nil || next.Wake.IsZero() {
			return 0, err
		}
		return max(time.Until(next.Wake), time.Nanosecond), nil
	})
}

// awaitSteps lets the cleans stop writing before the process lets go of the ledger. A clean
// that is stuck keeps its disk open exclusively, so the next engine waits for that disk alone.
func (e *Engine) awaitSteps() {
	ended := make(chan struct{})
	go func() {
		e.steps.all.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(stopTimeout):
		e.Log.Warn("Stopping without a clean that is stuck. Its disk stays busy until it answers or is removed")
	}
}
