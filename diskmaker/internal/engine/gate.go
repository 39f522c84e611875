package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/dirlock"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// gateLinger keeps the gate through the pauses in a burst of new disks, so that the burst costs one list.
const gateLinger = 500 * time.Millisecond

var errContended = errors.New("another agent on this node is taking disks")

// gateLocks is apart from the records' holder, so a record that is slow to save keeps no other agent waiting.
var gateLocks dirlock.Holder

// DevGate is a Gate. Its lock is on the host's /dev, the one directory that two agents are sure to share.
type DevGate struct {
	Dir string
	// Refresh reads the node's PVs uncached.
	Refresh func(context.Context) ([]plan.PV, error)

	mu     sync.Mutex
	lock   *dirlock.Lock
	inside int
	// existing has the node's PVs as of readAt. While the lock is held, no other agent adds one for a new disk.
	existing []plan.PV
	readAt   time.Time
	linger   *time.Timer
}

// Enter implements Gate.
func (g *DevGate) Enter(ctx context.Context, step *plan.Step) (existing []plan.PV, leave func(), _ error) {
	asked := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lock == nil {
		if err := g.take(); err != nil {
			return nil, nil, err
		}
	}
	// The lock keeps out other agents, but not a person who makes a PV, and a clean can't be taken back.
	if g.readAt.IsZero() || (step.Kind == plan.Clean && g.readAt.Before(asked)) {
		began := time.Now()
		existing, err := g.Refresh(ctx)
		if err != nil {
			g.linger.Reset(gateLinger)
			return nil, nil, err
		}
		g.existing, g.readAt = existing, began
	}
	g.inside++
	return g.existing, g.leave, nil
}

func (g *DevGate) take() error {
	lock, err := gateLocks.TryLock(g.Dir)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errContended
	} else if err != nil {
		return err
	}
	g.lock, g.linger = lock, time.AfterFunc(gateLinger, g.release)
	return nil
}

func (g *DevGate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	g.linger.Reset(gateLinger)
}

func (g *DevGate) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside == 0 && g.lock != nil {
		_ = g.lock.Close()
		g.lock, g.existing, g.readAt = nil, nil, time.Time{}
	}
}
