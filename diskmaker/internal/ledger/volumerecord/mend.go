package volumerecord

import (
	"context"
	"slices"
	"time"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// Run writes the record again whenever it is deleted, edited or restored from a backup, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	select {
	case <-s.loaded:
	case <-ctx.Done():
		return
	}
	trigger := loop.NewTrigger()
	see := func(o *report.VolumeRecord) {
		s.mu.Lock()
		defer s.mu.Unlock()
		// The watch may be behind, so a sighting that is not what was wanted is only cause to look.
		if !agree(o, s.wanted) {
			s.doubted = true
			trigger.Notify()
			if s.Differs != nil {
				s.Differs()
			}
		}
	}
	records := kube.Source[*report.VolumeRecord](s.Client, &report.VolumeRecordList{}, nil, kube.Named(s.name()))
	go records.Stream(ctx, cache.Handler[*report.VolumeRecord]{
		Put: func(o *report.VolumeRecord) {
			if !s.echoes(o) {
				see(o)
			}
		},
		Remove: func(*report.VolumeRecord) { see(nil) },
		Reset: func(all []*report.VolumeRecord, _ string) {
			see(append(all, nil)[0])
			if s.Relisted != nil {
				s.Relisted()
			}
		},
	})
	// The rest keeps two hosts that claim one name from writing in turn as fast as they can.
	trigger.Run(ctx, loop.Options{Rest: time.Second, Timeout: time.Minute}, s.mend)
}

// echoes reports whether the watch is only catching up with this agent's own writes.
func (s *Store) echoes(o *report.VolumeRecord) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.written, o.ResourceVersion)
	s.written = s.written[i+1:]
	return i >= 0
}

func (s *Store) mend(ctx context.Context) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable {
		return 0, nil
	}
	return 0, s.reconcile(ctx)
}
