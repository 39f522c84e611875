package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/timing"
)

const (
	// spreadPerAgent gives 5,000 agents a minute to list again. Fewer than fewestToSpread are no burden, and don't wait.
	spreadPerAgent = 12 * time.Millisecond
	fewestToSpread = 250
	// LongestRest bounds how late an idle agent hears of a released PV.
	LongestRest = time.Minute
)

// Window is the time over which so many agents spread their lists, before LongestRest is applied.
func Window(agents int64) time.Duration {
	if agents < fewestToSpread {
		return 0
	}
	return time.Duration(agents) * spreadPerAgent
}

// Pace lets an idle agent of a large cluster take its time to list again after the API server's restart. An agent that has work lists at once.
//
// A restore of etcd may have put a used disk on offer, so each kind of agent must look for one by some means that never rests.
type Pace struct {
	*cache.Spread
	// Owners, if set, is asked once the watches have caught up.
	Owners engine.Owners

	changed       func()
	reconnectedAt atomic.Pointer[time.Time]
}

// NewPace asks window before each rest, and calls changed when the engine should plan again.
func NewPace(window func() time.Duration, changed func()) *Pace {
	return &Pace{Spread: cache.NewSpread(window, changed), changed: changed}
}

// Reconnected tells of a gap in what the agent has heard, while the watches of the PVs may still rest.
func (p *Pace) Reconnected() {
	p.reconnectedAt.Store(new(time.Now()))
	p.changed()
}

func (p *Pace) lastReconnected() time.Time {
	if at := p.reconnectedAt.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// PVs returns a view that also counts as relisted at each Reconnected, so that the disks on offer are read again.
func (p *Pace) PVs(view engine.PVs) engine.PVs { return pacedPVs{view, p} }

type pacedPVs struct {
	engine.PVs
	pace *Pace
}

func (p pacedPVs) Relisted() time.Time {
	return timing.Latest(p.PVs.Relisted(), p.pace.lastReconnected())
}

// Reread implements engine.Owners. The engine calls it before it takes, publishes or cleans a disk.
func (p *Pace) Reread(ctx context.Context, since time.Time) error {
	if err := p.CatchUp(ctx); err != nil || p.Owners == nil {
		return err
	}
	return p.Owners.Reread(ctx, since)
}

// Revision implements engine.Owners. The epoch voids any plan that was made while a watch was behind.
func (p *Pace) Revision() string {
	if p.Owners == nil {
		return fmt.Sprint(p.Epoch())
	}
	return fmt.Sprint(p.Epoch(), " ", p.Owners.Revision())
}

// Began implements engine.Observer.
func (p *Pace) Began(*plan.Step) { p.Hurry() }

// Ended implements engine.Observer.
func (p *Pace) Ended(*plan.Step, engine.Result) {}

// Planned implements engine.Observer.
func (p *Pace) Planned(engine.State) {}
