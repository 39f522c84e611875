package chaos_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"nodekit.dev/nodekit/e2e/chaos/schedule"
	"nodekit.dev/nodekit/internal/timing"
)

// overlap is how many faults may be under way at once.
const overlap = 3

// injector starts a schedule's faults in order.
type injector struct {
	*run
	storage *storage
	// class is held while a class says Retain, and addedDisks counts the disks that faults have added.
	class      sync.Mutex
	addedDisks atomic.Int32
}

// aftermath is what is left to do and check once a fault has hit. It holds up no other fault.
type aftermath func(context.Context) error

// turns keeps apart the faults that can't share a worker.
type turns struct {
	// power is a reboot's alone, and bay is one pull's at a time.
	power sync.RWMutex
	bay   sync.Mutex
}

func (t *turns) take(kind schedule.Kind) (release func()) {
	switch kind {
	case schedule.Reboot, schedule.Reinstall:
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
		slots := make(chan struct{}, overlap)
		workers := make([]turns, len(in.workers))
		for i, f := range faults {
			if timing.Sleep(ctx, f.After) != nil {
				break
			}
			release := workers[f.Worker].take(f.Kind)
			slots <- struct{}{}
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, stuck+time.Minute)
				defer cancel()
				in.note(fmt.Sprintf("fault %d: %s", i+1, f))
				rest, err := in.strike(ctx, f)
				release()
				<-slots
				if err == nil && rest != nil {
					err = rest(ctx)
				}
				if err != nil {
					return fmt.Errorf("fault %d, %s: %w", i+1, f, err)
				}
				in.note(fmt.Sprintf("fault %d is over", i+1))
				return in.call(ctx, func() { in.counts["faults: "+string(f.Kind)]++ })
			})
		}
		return group.Wait()
	}
}

// strike returns once the fault has hit, and any machine or disk that it took away is back.
func (in *injector) strike(ctx context.Context, f schedule.Fault) (aftermath, error) {
	switch f.Kind {
	case schedule.CutOff:
		return nil, in.cutOff(ctx, f)
	case schedule.Reboot:
		return nil, in.reboot(ctx, f)
	case schedule.Pull:
		return nil, in.pull(ctx, f)
	case schedule.KillRecycler:
		return nil, in.killRecycler(ctx, f)
	case schedule.RestartAPI:
		return nil, in.restartAPI(ctx, f)
	case schedule.Reinstall:
		return nil, in.reinstall(ctx, f)
	case schedule.FlipBit:
		return nil, in.flip(ctx, f)
	case schedule.Unclaim:
		return in.unclaim(ctx)
	case schedule.Restore:
		return in.restore(ctx)
	case schedule.Forget:
		return in.forget(ctx)
	case schedule.ReplaceClass:
		return in.replaceClass(ctx, f)
	case schedule.Share:
		return in.share(ctx)
	case schedule.HandMade:
		return in.handMade(ctx, f)
	case schedule.RawData:
		return in.attachRaw(ctx, f)
	default:
		return nil, in.kill(ctx, f)
	}
}
