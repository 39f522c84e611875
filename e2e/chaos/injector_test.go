package chaos_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"nodekit.dev/nodekit/e2e/chaos/schedule"
	"nodekit.dev/nodekit/internal/pause"
)

// overlap is how many faults may be under way at once.
const overlap = 3

// injector starts a schedule's faults in order.
type injector struct {
	*run
	storage *storage
}

// turns keeps apart the faults that can't share a worker.
type turns struct {
	// power is a reboot's alone, and bay is one pull's at a time.
	power sync.RWMutex
	bay   sync.Mutex
}

func (t *turns) take(kind schedule.Kind) (release func()) {
	switch kind {
	case schedule.Reboot:
		t.power.Lock()
		return t.power.Unlock
	case schedule.Pull:
		t.power.RLock()
		t.bay.Lock()
		return func() { t.bay.Unlock(); t.power.RUnlock() }
	case schedule.CutOff:
		t.power.RLock()
		return t.power.RUnlock
	default:
		return func() {}
	}
}

func (in *injector) inject(faults []schedule.Fault) func(context.Context) error {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(overlap)
		workers := make([]turns, len(in.workers))
		for i, f := range faults {
			if pause.For(ctx, f.After) != nil {
				break
			}
			release := workers[f.Worker].take(f.Kind)
			group.Go(func() error {
				defer release()
				ctx, cancel := context.WithTimeout(ctx, stuck+time.Minute)
				defer cancel()
				in.note(fmt.Sprintf("fault %d: %s", i+1, f))
				if err := in.strike(ctx, f); err != nil {
					return fmt.Errorf("fault %d, %s: %w", i+1, f, err)
				}
				in.note(fmt.Sprintf("fault %d is over", i+1))
				return in.call(ctx, func() { in.counts["faults: "+string(f.Kind)]++ })
			})
		}
		return group.Wait()
	}
}

// strike returns once the fault has hit, and what it took away is back.
func (in *injector) strike(ctx context.Context, f schedule.Fault) error {
	switch f.Kind {
	case schedule.CutOff:
		return in.cutOff(ctx, f)
	case schedule.Reboot:
		return in.reboot(ctx, f)
	case schedule.Pull:
		return in.pull(ctx, f)
	case schedule.KillRecycler:
		return in.killRecycler(ctx, f)
	case schedule.RestartAPI:
		return in.restartAPI(ctx, f)
	default:
		return in.kill(ctx, f)
	}
}
