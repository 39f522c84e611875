package engine

import (
	"context"
	"errors"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/timing"
)

// publishLag lets a burst of PVs share a reading of the owners. A watch could be as far behind.
const publishLag = 250 * time.Millisecond

// ownersTimeout is how long a pass waits to hear of the owners, and how soon it asks again.
const ownersTimeout = 2 * time.Second

var errOwnersChanged = errors.New("a LocalVolume or Set changed meanwhile, or a watch began again")

// basis is what a plan knew of the owners, and when.
type basis struct {
	revision string
	at       time.Time
}

// readBasis comes before Select, so that a change in between counts against the plan.
func (e *Engine) readBasis() basis {
	if e.Owners == nil {
		return basis{}
	}
	return basis{e.Owners.Revision(), e.Now()}
}

// confirm fails unless the owners are still as the plan knew them, by a reading that is later than the plan and no older than lag.
func (e *Engine) confirm(ctx context.Context, b basis, lag time.Duration) error {
	if e.Owners == nil {
		return nil
	}
	if err := e.Owners.Reread(ctx, timing.Latest(b.at, e.Now().Add(-lag))); err != nil {
		return err
	}
	if e.Owners.Revision() != b.revision {
		return errOwnersChanged
	}
	return nil
}

// confirmTakes returns the plan, or one that takes no disk if the owners may have changed. Stopping
// the step would be too late: the record would keep the disk for its owner, and its contents as fit to offer.
func (e *Engine) confirmTakes(ctx context.Context, w *plan.World, p *plan.Plan) *plan.Plan {
	if !p.Takes {
		return p
	}
	ctx, cancel := context.WithTimeout(ctx, ownersTimeout)
	defer cancel()
	err := e.confirm(ctx, e.basis, publishLag)
	if err == nil {
		return p
	}
	if !errors.Is(err, errOwnersChanged) {
		e.Log.Warn("No disk is taken until the agent's view of the cluster is current", "error", err)
	}
	for i := range w.Selectors {
		w.Selectors[i].Untolerated = true
	}
	p = plan.Decide(w)
	p.WakeAt = timing.Earliest(p.WakeAt, e.Now().Add(ownersTimeout))
	return p
}

// keepRereading has a change to an owner reach the planner, which stops a clean that is called off.
func (a *actor) keepRereading(ctx context.Context) (stop func()) {
	if a.Owners == nil {
		return func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for timing.Sleep(ctx, progressEvery) == nil {
			reading, cancel := context.WithTimeout(ctx, requestTimeout)
			// A clean that has begun goes on while the API server is away.
			_ = a.Owners.Reread(reading, a.Now().Add(-progressEvery/2))
			cancel()
		}
	}()
	return stop
}
