package lostvolume

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/tally"
)

// losses keeps the verdicts on the PVs between passes. A volume that is halted, or waits out its
// grace period, isn't looked at again until something changes that bears on it.
type losses struct {
	maxNodes     int
	gracePeriods map[string]time.Duration
	// verdicts leaves out the PVs that are neither lost nor have anything due.
	verdicts map[string]verdict

	// The rest is worked out from the verdicts.
	byStage map[Stage]int
	inDoubt tally.Tally
	// byMachine has the PVs by the keys of the termination records that bear on them.
	byMachine tally.Groups
	// acting have a step, and waiting have a grace period that has not ended. None ends before soonest, which is zero if none waits.
	acting, waiting sets.Set[string]
	soonest         time.Time
}

func newLosses(maxNodes int) *losses {
	return &losses{
		maxNodes: maxNodes, verdicts: map[string]verdict{}, byStage: map[Stage]int{},
		byMachine: tally.Groups{}, acting: sets.New[string](), waiting: sets.New[string](),
	}
}

// tooMany reports whether so many nodes have lost claimed PVs that no release of such a PV may begin.
func (l *losses) tooMany() bool { return len(l.inDoubt.Items()) > l.maxNodes }

// decide plans one pass, after changes to some PVs and to the termination records with some keys. The first pass looks at everything.
func (l *losses) decide(v *inventory.View, volumes, machines sets.Set[string], ended terminationsOf, now time.Time) plan {
	gracePeriods, malformed := readGracePeriods(v.Classes)
	due := l.acting.Union(volumes)
	if l.gracePeriods == nil || !maps.Equal(gracePeriods, l.gracePeriods) {
		l.gracePeriods, due = gracePeriods, due.Union(v.Everything().Volumes)
	}
	for key := range machines {
		due.Insert(l.byMachine[key]...)
	}
	if !l.soonest.IsZero() && !now.Before(l.soonest) {
		l.soonest, due = time.Time{}, due.Union(l.waiting)
	}
	// No verdict's doubt rests on tooMany, so a second round settles it.
	j := judge{View: v, gracePeriods: gracePeriods, ended: ended, now: now, tooMany: l.tooMany()}
	l.review(j, due)
	if j.tooMany != l.tooMany() {
		j.tooMany = l.tooMany()
		l.review(j, due.Union(l.waiting))
	}

	p := plan{byStage: l.byStage, malformed: malformed}
	if len(l.waiting) == 0 {
		l.soonest = time.Time{}
	} else {
		p.next = l.soonest.Sub(now)
	}
	for _, name := range sets.List(l.acting) {
		p.steps = append(p.steps, l.verdicts[name].step)
	}
	return p
}

func (l *losses) review(j judge, volumes sets.Set[string]) {
	for name := range volumes {
		if before, found := l.verdicts[name]; found {
			delete(l.verdicts, name)
			l.byStage[before.stage]--
			l.byMachine.Remove(name, before.machines...)
			l.acting.Delete(name)
			l.waiting.Delete(name)
		}
		next := j.verdict(name)
		l.inDoubt.Set(name, next.inDoubt...)
		if next.stage == "" && next.action == "" {
			continue
		}
		l.verdicts[name] = next
		l.byStage[next.stage]++
		l.byMachine.Add(name, next.machines...)
		if next.action != "" {
			l.acting.Insert(name)
		}
		if !next.until.IsZero() {
			l.waiting.Insert(name)
			l.soonest = timing.Earliest(l.soonest, next.until)
		}
	}
}
