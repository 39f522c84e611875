package schedule_test

import (
	"slices"
	"testing"

	"nodekit.dev/nodekit/e2e/chaos/schedule"
)

func TestSeedDecidesTheSchedule(t *testing.T) {
	long := schedule.New(7, 1000, 2)
	if len(long) != 1000 {
		t.Fatalf("got %d faults", len(long))
	}
	if !slices.Equal(schedule.New(7, 60, 2), long[:60]) {
		t.Error("a shorter run does not replay the start of a longer one")
	}
	if slices.Equal(schedule.New(8, 60, 2), long[:60]) {
		t.Error("two seeds give one schedule")
	}
	if !slices.ContainsFunc(long, func(f schedule.Fault) bool { return f.Lasts == schedule.LongCut }) {
		t.Error("no node is cut off for long enough to be declared unreachable")
	}
}

func TestShortRunHasEveryKind(t *testing.T) {
	for seed := range uint64(100) {
		faults := schedule.New(seed, 25, 2)
		for _, kind := range schedule.Kinds() {
			if !slices.ContainsFunc(faults, func(f schedule.Fault) bool { return f.Kind == kind }) {
				t.Errorf("seed %d does not %s", seed, kind)
			}
		}
	}
}
