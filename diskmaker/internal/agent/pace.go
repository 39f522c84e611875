package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/source/localvolume"
	"nodekit.dev/nodekit/internal/kube/cache"
)

const (
	// spreadPerAgent gives 5,000 agents a minute to list again. Fewer than fewestToSpread are no burden, and don't wait.
	spreadPerAgent = 12 * time.Millisecond
	fewestToSpread = 250
	longestSpread  = time.Minute
)

// pace lets an idle agent of a large cluster take its time to list again after the API server's restart. An agent that has work lists at once.
//
// The watches of the source and of the node's VolumeRecord never wait. The record's shows a restore of etcd, which may have put a used disk on offer.
type pace struct {
	*cache.Spread
	source  *localvolume.Source
	changed func()
	// recordListed is when the record's watch last began with a list.
	recordListed atomic.Pointer[time.Time]
}

func newPace(source *localvolume.Source, changed func()) *pace {
	p := &pace{source: source, changed: changed}
	p.Spread = cache.NewSpread(p.window, changed)
	return p
}

func (p *pace) window() time.Duration {
	agents := p.source.Agents()
	if agents < fewestToSpread || p.relisted().IsZero() {
		return 0
	}
	return min(time.Duration(agents)*spreadPerAgent, longestSpread)
}

func (p *pace) recordRelisted() {
	p.recordListed.Store(new(time.Now()))
	p.changed()
}

func (p *pace) relisted() time.Time {
	if at := p.recordListed.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// Reread implements engine.Owners. The engine calls it before it takes, publishes or cleans a disk.
func (p *pace) Reread(ctx context.Context, since time.Time) error {
	if err := p.CatchUp(ctx); err != nil {
		return err
	}
	return p.source.Reread(ctx, since)
}

// Revision implements engine.Owners. The epoch voids any plan that was made while a watch was behind.
func (p *pace) Revision() string { return fmt.Sprint(p.Epoch(), " ", p.source.Revision()) }

// Began implements engine.Observer.
func (p *pace) Began(*plan.Step) { p.Hurry() }

// Ended implements engine.Observer.
func (p *pace) Ended(*plan.Step, engine.Result) {}

// Planned implements engine.Observer.
func (p *pace) Planned(engine.State) {}
