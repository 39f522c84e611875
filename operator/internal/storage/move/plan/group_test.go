package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// pair is a leader and its companion. Each has a cluster of its own, with all of a single move's promises, and sees only the other's VolumeMove.
type pair struct{ leader, companion *sim }

func newPair(t tester, how setup) pair {
	p := pair{newSim(t, how), newSim(t, how)}
	p.leader.companion, p.companion.leader = p.companion, p.leader
	p.companion.purge(p.companion.underWay())
	return p
}

func (s *sim) companions() []fit.Companion {
	if s.companion == nil {
		return nil
	}
	return []fit.Companion{{Workload: &fit.Workload{Claim: newClaim(tenant)}, Volume: s.companion.pv("b1")}}
}

func (s *sim) leaderOf(m *Move) *Move {
	if s.leader == nil || s.leader.underWay() == nil {
		return nil
	}
	if _, found := plan.Place(s.leader.underWay(), m); !found {
		return nil
	}
	return s.leader.underWay()
}

func (s *sim) readGroup(w *plan.World) {
	w.Repair = get[*Move](&s.api, tenant, plan.RepairName(w.Move))
	find := func(in *sim, name string, uid types.UID) *Move {
		if m := get[*Move](&in.api, tenant, name); m != nil && (uid == "" || uid == m.UID) {
			return m
		}
		return nil
	}
	if s.leader != nil {
		w.Leader = find(s.leader, w.Move.Status.Leader.Name, w.Move.Status.Leader.UID)
		w.Siblings = s.siblings
	}
	for _, c := range w.Move.Status.Companions {
		w.Companions = append(w.Companions, find(s.companion, c.Name, c.UID))
	}
}

func (p pair) both() []*sim { return []*sim{p.leader, p.companion} }

func (p pair) pass(span time.Duration) {
	for _, s := range p.both() {
		s.now = s.now.Add(span)
	}
}

func (p pair) round() {
	p.leader.round()
	p.companion.round()
}

func (p pair) until(reached func() bool) {
	p.leader.t.Helper()
	p.leader.until(func() bool {
		done := reached()
		if !done {
			p.companion.round()
		}
		return done
	})
}

// rest runs both until time changes nothing in either.
func (p pair) rest() {
	p.leader.t.Helper()
	waits, idle, seen := []time.Duration{0, 0, 3 * time.Second, 4 * time.Minute, 25 * time.Hour}, 0, -1
	p.until(func() bool {
		if progress := p.leader.progress + p.companion.progress; progress != seen {
			idle, seen = 0, progress
			return false
		}
		if idle == len(waits) {
			return true
		}
		p.pass(waits[idle])
		idle++
		return false
	})
}

func (s *sim) moved() bool { return s.claim() != nil && s.claim().Spec.VolumeName != "a1" }

func (p pair) wantOn(name string) {
	p.leader.t.Helper()
	p.rest()
	for _, s := range p.both() {
		s.wantOn(name)
		s.checkEnd()
	}
}

func TestGroupStories(t *testing.T) {
	prepared := func(p pair) { p.until(func() bool { return p.companion.last.Phase == move.Switching }) }
	committed := func(p pair) {
		prepared(p)
		p.leader.reach(move.Starting)
	}
	for name, story := range map[string]func(pair){
		"both move": func(p pair) { p.wantOn("b1") },
		"the pod runs until the companion has its copy": func(p pair) {
			p.companion.budgetRefuses = true
			p.until(func() bool { return strings.Contains(p.leader.last.Message, "a budget or a node is in the way") })
			pod := p.leader.podsIn(tenant)[0].UID
			for range 50 {
				p.pass(3 * time.Minute)
				p.round()
			}
			if now := p.leader.podsIn(tenant); len(now) != 1 || now[0].UID != pod || p.companion.last.Copy.Copies < 2 {
				p.leader.t.Fatalf("the pod was stopped, or the companion's copy went stale: %+v", p.companion.last)
			}
			p.companion.budgetRefuses = false
			p.wantOn("b1")
		},
		"a refused companion ends the leader before anything is copied": func(p pair) {
			edit(&p.companion.api, p.companion.claim(), func(claim *Claim) { claim.Finalizers = append(claim.Finalizers, "example.org/backup") })
			p.wantOn("a1")
			if last := p.leader.last; last.Copy.Pass > 0 || !strings.Contains(last.Message, "example.org/backup") {
				p.leader.t.Fatalf("the leader ended with %+v", last)
			}
		},
		"a companion whose leader has ended does not move by itself": func(p pair) {
			p.leader.until(func() bool { return p.companion.underWay() != nil })
			p.leader.deleteMove()
			p.leader.rest()
			p.wantOn("a1")
		},
		"a companion's last pass fails after the leader has verified": func(p pair) {
			p.until(func() bool { return p.companion.last.Phase == move.Syncing })
			p.companion.takeStep()
			p.leader.rest()
			p.companion.breakPass(receives, mover.TargetFull)
			p.wantOn("a1")
		},
		"the leader is cancelled after the companion has verified": func(p pair) {
			p.until(func() bool { return p.leader.last.Phase == move.Syncing })
			p.companion.reach(move.Switching)
			p.companion.rest()
			p.leader.deleteMove()
			p.wantOn("a1")
		},
		"a cordon does not part the claims once the leader has switched": func(p pair) {
			committed(p)
			p.companion.cordon("b", true)
			p.companion.reach(move.Starting)
			p.companion.cordon("b", false)
			p.wantOn("b1")
		},
		"a companion that never saw the pod still waits for it to run": func(p pair) {
			p.until(func() bool { return p.leader.last.Phase == move.Stopping })
			p.companion.idle = true
			p.companion.deletePods()
			p.companion.others()
			p.rest()
			p.companion.wantKept("a1")
			p.companion.idle = false
			p.wantOn("b1")
		},
		"a deleted leader stays until its companion has switched": func(p pair) {
			committed(p)
			p.leader.deleteMove()
			p.leader.rest()
			p.wantOn("b1")
		},
		"a companion that has switched makes way for the repair of a third claim": func(p pair) {
			committed(p)
			p.companion.cordon("b", true)
			p.companion.reach(move.Starting)
			third := &Move{Spec: move.VolumeMoveSpec{ClaimName: "third"}, Status: move.VolumeMoveStatus{Failure: &move.Failure{Reason: move.ReasonTargetLost}}}
			p.companion.siblings = []*Move{third}
			p.rest()
			if last := p.companion.last; last.Phase != move.Completed || !strings.Contains(last.Message, "the claim third failed") {
				p.leader.t.Fatalf("the companion is %s: %s", last.Phase, last.Message)
			}
			p.companion.wantKept("a1")
		},
		"a target that fails at the last moment is named, its claim is moved again, and the leader's source is kept": func(p pair) {
			committed(p)
			p.companion.destroy(p.companion.disk("b1"))
			p.companion.agent(p.companion.disk("b1"))
			// The one pod of a real cluster could start on neither node.
			p.leader.cutOff("b")
			p.leader.cordon("b", true)
			p.rest()
			p.companion.wantOn("c1")
			p.leader.wantKept("a1")
			if !strings.Contains(p.leader.last.Message, "until that claim has moved too") {
				p.leader.t.Fatalf("the leader says %q", p.leader.last.Message)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { story(newPair(t, setup{})) })
	}
}

// Two moves that are created together, as by one `kubectl apply`, reach the operator one after the other.
func TestALeaderWaitsForAMoveThatIsCreatedJustAfterIt(t *testing.T) {
	s := newPair(t, setup{}).leader
	s.others()
	c := &plan.Candidate{Now: s.now, Move: s.underWay().DeepCopy(), Operator: system, Workload: s.workload(s.claim()), Node: "a", Choice: s.choose("a")}
	if c.Move.Status = plan.Admit(c); c.Move.Status.Phase != move.Pending {
		t.Fatalf("the leader is %s at once, so a later move would stop the pod a second time", c.Move.Status.Phase)
	}
	second := &Move{}
	second.Name, second.UID = "second", "second"
	c.Pending = map[string]*Move{claimName: second}
	if got := plan.Admit(c); got.Phase != move.Copying || got.Companions[0].Name != second.Name {
		t.Fatalf("the leader is %s, with the companions %+v", got.Phase, got.Companions)
	}
}

// TestGroupModel interleaves a leader and a companion, with the faults that must never leave one claim moved and the other not.
func TestGroupModel(t *testing.T) {
	survivable := []string{"kill the operator", "kill the operator as it acts", "kill a mover", "evict a mover", "a mover fails", "cordon", "the budget changes", "delete the move", "relabel the claim"}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{rapid: t}
		p := newPair(t, setup{deployment: pick(m, false, true), idle: pick(m, false, false, false, true)})
		phase := pick(m, move.Copying, move.Stopping, move.Syncing, move.Syncing, move.Switching, move.Starting)
		p.until(func() bool { return p.leader.last.Phase == phase })
		faults := []string{pick(m, survivable...), pick(m, survivable...), pick(m, survivable...)}
		deck := []action{
			{name: "time passes", do: func() { p.pass(pick(m, 3*time.Second, 40*time.Second, 11*time.Minute)) }},
			// The two claims have one workload.
			{name: "scale up", do: func() { p.leader.idle, p.companion.idle = false, false }},
		}
		for _, s := range p.both() {
			one := &model{sim: s, rapid: t}
			ordinary := slices.DeleteFunc(one.ordinaryActions(), func(a action) bool { return a.name == "ask for a move" || a.name == "scale up" })
			for _, a := range append(ordinary, slices.DeleteFunc(one.faults(), func(a action) bool { return !slices.Contains(faults, a.name) })...) {
				deck = append(deck, slices.Repeat([]action{a}, a.weight)...)
			}
		}
		t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
			a := pick(m, deck...)
			t.Logf("== %s", a.name)
			a.do()
			p.leader.check()
			p.companion.check()
		}})
		for _, s := range p.both() {
			s.budgetRefuses = false
			s.cancelled = p.leader.cancelled || p.companion.cancelled
			for _, name := range nodeNames {
				s.cordon(name, false)
			}
		}
		p.rest()
		for _, s := range p.both() {
			s.recover()
		}
		if p.leader.moved() != p.companion.moved() {
			t.Fatalf("the claims are parted.\nThe leader: %s\nThe companion: %s", p.leader.last.Message, p.companion.last.Message)
		}
	})
}
