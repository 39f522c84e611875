package static

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"nodekit.dev/nodekit/diskmaker/internal/agent"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/internal/kube/backoff"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
)

const (
	// fewestPerAgent keeps a node with few PVs from taking its cluster for a far larger one.
	fewestPerAgent = 4
	// The PVs are counted ever less often, since a new installation is what makes them grow fastest.
	firstRecount, lastRecount = time.Minute, 30 * time.Minute
	// oneReturn covers the several answers that a watch gets as it begins again, and is too short for a restore and a restart.
	oneReturn = 5 * time.Second
)

// window judges the number of agents by this node's share of the PVs, as the replaced manifests give no right to list Nodes or pods.
func (s *session) window() time.Duration {
	state, planned := s.latest.State()
	if !planned {
		return 0
	}
	agents := s.clusterPVs.Load() / int64(max(len(state.Volumes), fewestPerAgent))
	return min(agent.Window(agents), s.LongestRest)
}

// countPVs keeps clusterPVs roughly current. A count that fails leaves the last one in place.
func (s *session) countPVs(ctx context.Context) {
	for pause := firstRecount; ; pause = min(2*pause, lastRecount) {
		counting, cancel := context.WithTimeout(ctx, 30*time.Second)
		count, err := s.view.Count(counting)
		cancel()
		if err == nil {
			s.clusterPVs.Store(count)
		}
		if timing.Sleep(ctx, wait.Jitter(pause, 1)) != nil {
			return
		}
	}
}

// lookForRestore reads the record's PVs by name when the API server returns and finds the watches resting. That costs the
// same in any cluster. A PV that has changed, as it has if a restore of etcd has put a used disk on offer, ends the rest.
func (s *session) lookForRestore(ctx context.Context) {
	var checkedAt time.Time
	s.returned.Run(ctx, loop.Options{Timeout: time.Minute}, func(ctx context.Context) (time.Duration, error) {
		state, planned := s.latest.State()
		// The watch of the classes never rests, and asks for another pass when the server is back.
		if !planned || !s.pace.Behind() || backoff.ServerDown(s.classes.Err()) || time.Since(checkedAt) < oneReturn {
			return 0, nil
		}
		s.pace.Reconnected()
		changed, err := s.view.Recheck(ctx, pvNames(state.Ledger))
		if err != nil {
			return 0, err
		}
		checkedAt = time.Now()
		if changed {
			s.pace.Hurry()
		}
		return 0, nil
	})
}

// pvNames includes the former volumes that may still have data, whose PVs a restore can bring back.
func pvNames(l ledger.Ledger) (names []string) {
	for _, v := range l.Volumes {
		names = append(names, v.Name)
	}
	for _, f := range l.Former {
		if f.Cleaned == "" && !f.Elsewhere {
			names = append(names, f.Volume)
		}
	}
	return names
}
