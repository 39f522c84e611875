package plan_test

import (
	"strings"
	"testing"
	"time"

	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// The stories say which of the safe ends a move must come to. The promises are checked throughout, as in the model test.

func (s *sim) wantOn(name string) {
	s.t.Helper()
	s.rest()
	if d := s.disk(name); !s.runs(writes, d) || d.of != s.written[0] {
		s.t.Fatalf("no pod has its data on %s: the move is %s: %s", name, s.last.Phase, s.last.Message)
	}
}

func (s *sim) wantKept(name string) {
	s.t.Helper()
	s.rest()
	if s.disk(name).of == nil {
		s.t.Fatalf("%s has been cleaned: %s", name, s.last.Message)
	}
}

func (s *sim) verified() bool { return s.last.Copy.Verified }

// aboutToReplace runs up to the step that lets the claim go.
func (s *sim) aboutToReplace() {
	s.reach(move.Switching)
	s.round()
}

// dieBetweenClaims kills the operator once it has let the claim go.
func (s *sim) dieBetweenClaims() {
	for s.claim() != nil {
		s.request()
	}
	s.killOperator()
}

func TestStories(t *testing.T) {
	for name, story := range map[string]func(*sim){
		"the claim moves, and moves back": func(s *sim) {
			s.wantOn("b1")
			s.ask()
			s.wantOn("a1")
		},
		"a move that fails on a cordoned node says that the pod stays down": func(s *sim) {
			s.cordon("a", true)
			s.reach(move.Syncing)
			s.deleteMove()
			s.reach(move.Failed)
			if !strings.Contains(s.last.Message, "until you uncordon it") {
				s.t.Fatalf("the move says %q", s.last.Message)
			}
			s.cordon("a", false)
			s.wantOn("a1")
		},
		"a verified copy outlives its source's node": func(s *sim) {
			s.until(s.verified)
			s.deleteNode("a")
			s.now = s.now.Add(time.Hour)
			s.wantOn("b1")
		},
		"a verified copy of what may be another disk is not used": func(s *sim) {
			s.until(s.verified)
			edit(&s.api, s.pv("a1"), func(pv *PV) { pv.Annotations[volumekeys.ProblemAnnotation] = "DifferentDisk: its link has moved" })
			s.troubled = true
			s.wantOn("a1")
		},
		"a target that goes down before the claim is let go is given up": func(s *sim) {
			s.aboutToReplace()
			s.cutOff("b")
			s.wantOn("a1")
		},
		"so is one whose disk fails": func(s *sim) {
			s.aboutToReplace()
			s.destroy(s.disk("b1"))
			s.agent(s.disk("b1"))
			s.wantOn("a1")
		},
		"a source PV that is deleted under the held claim is still moved": func(s *sim) {
			s.reach(move.Syncing)
			s.delete(s.pv("a1"), "kubernetes.io/pv-protection")
			s.reach(move.Completed)
			edit(&s.api, s.pv("a1"), func(pv *PV) { pv.DeletionTimestamp = nil })
			s.wantOn("b1")
		},
		"a source whose mark is removed is still given back": func(s *sim) {
			s.reach(move.Syncing)
			edit(&s.api, s.pv("a1"), func(pv *PV) { delete(pv.Labels, volumekeys.MoveLabel) })
			s.overridden = true
			s.wantOn("a1")
		},
		"a cancelled move keeps its copy of a disk that has failed": func(s *sim) {
			s.until(s.verified)
			s.destroy(s.disk("a1"))
			s.agent(s.disk("a1"))
			s.deleteMove()
			s.wantKept("b1")
		},
		"a source is kept while its successor is given up as lost": func(s *sim) {
			s.reach(move.Completed)
			s.destroy(s.disk("b1"))
			edit(&s.api, s.pv("b1"), func(pv *PV) { pv.Annotations[volumekeys.GivenUpAnnotation] = "yes" })
			s.idle, s.stripped = true, true
			s.deletePods()
			s.delete(s.claim())
			s.wantKept("a1")
		},
		"movers that keep restarting don't keep the pod down": func(s *sim) {
			s.reach(move.Syncing)
			s.until(func() bool {
				if s.last.Copy.Activity > 0 {
					s.killProcesses(func(p *process) bool { return p.role == sends && p.report.Activity > 0 })
				}
				return s.last.Phase != move.Syncing
			})
			s.wantOn("a1")
		},
		"a target with data on it is left alone": func(s *sim) {
			s.until(s.checksNext)
			s.takeStep()
			s.breakPass(receives, mover.TargetNotBlank)
			s.wantOn("a1")
			s.wantKept("b1")
		},
		"a claim that the StatefulSet creates first gets the latest labels": func(s *sim) {
			s.aboutToReplace()
			s.relabel()
			s.dieBetweenClaims()
			s.others()
			s.others()
			s.wantOn("b1")
		},
		"a cancellation that a new claim overtakes goes on to the target": func(s *sim) {
			s.aboutToReplace()
			s.cordon("b", true)
			s.takeStep()
			s.cordon("b", false)
			s.stripClaim()
			s.others()
			s.others()
			s.reach(move.Completed)
			s.wantOn("b1")
		},
		"the claim is held until the binder knows of the reservation": func(s *sim) {
			s.reach(move.Switching)
			for i := 0; i < 40 && s.claim() != nil; i++ {
				s.request()
			}
			s.keepPod()
			for range 4 {
				s.syncClaim(s.claim())
			}
			s.check()
			s.wantOn("b1")
		},
		"the target is retained until its agent has seen the new claim": func(s *sim) {
			s.reach(move.Switching)
			s.takeStep()
			s.bindAll()
			s.takeStep()
			s.cutOff("b")
		},
		"a move that is removed by force goes back, once the target is not reserved": func(s *sim) {
			s.aboutToReplace()
			s.forceMove()
			s.killOperator()
			s.wantOn("a1")
		},
		"an abandoned target is not left for a later namespace": func(s *sim) {
			s.aboutToReplace()
			s.dieBetweenClaims()
			s.forceMove()
			s.deleteNamespace()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, setup{})
			story(s)
			s.recover()
		})
	}
}

// checksNext reports whether the next step will order both movers to check.
func (s *sim) checksNext() bool {
	return s.last.Copy.Task == string(mover.Check) && s.runs(receives, s.disk("b1"))
}

// latePod returns a sim whose scheduler has chosen the source's node for a pod, and will say so only when it is called.
func latePod(t *testing.T) (s *sim, arrive func()) {
	s = newSim(t, setup{deployment: true, endedPod: true})
	s.until(func() bool { return s.last.Phase == move.Syncing && len(s.podsIn(tenant)) == 1 })
	return s, func() {
		s.chosen[s.podsIn(tenant)[0].UID] = "a"
		s.schedule()
		s.kubelet(s.podsIn(tenant)[0])
	}
}

func TestAPodThatComesAndGoesUnseenCanNotWrite(t *testing.T) {
	s, arrive := latePod(t)
	s.until(s.verified)
	arrive()
	s.deletePods()
	s.kubelet(s.podsIn(tenant)[0])
	s.wantOn("b1")
	s.recover()
}

func TestAPodThatIsPutOnTheOldNodeIsEvicted(t *testing.T) {
	s, arrive := latePod(t)
	s.aboutToReplace()
	s.takeStep()
	arrive()
	s.wantOn("b1")
	s.recover()
}

func TestTheSourceIsKeptForAPodThatArrivesDuringTheStop(t *testing.T) {
	s := newSim(t, setup{idle: true})
	s.reach(move.Stopping)
	s.idle = false
	s.others()
	s.aboutToReplace()
	s.takeStep()
	s.cordon("b", true)
	s.wantKept("a1")
	s.recover()
}

// TestAMoveThatIsEndedAtAnyStep leaves the pod running with its data.
func TestAForgedMarkGivesNoPowerOverAClaim(t *testing.T) {
	s := newSim(t, setup{})
	s.reach(move.Syncing)
	forged := s.pv("a1").DeepCopy()
	mark := volumekeys.ReadMoveMark(forged)
	forged.Name, mark.UID = "forged", "another"
	mark.Write(forged)
	actions, _ := plan.Settle(plan.Marked{Now: s.now, Operator: system, PV: forged, Claim: s.claim()})
	for _, a := range actions {
		if pv, ok := a.Object.(*PV); a.Object.GetNamespace() == tenant || ok && pv.Spec.ClaimRef.UID == "" {
			t.Errorf("the forged PV led to %s %s", a.Verb, a.Object.GetName())
		}
	}
}

func TestAMoveThatIsEndedAtAnyStep(t *testing.T) {
	for name, end := range map[string]func(*sim){"deleted": (*sim).deleteMove, "removed by force": (*sim).forceMove} {
		t.Run(name, func(t *testing.T) {
			for rounds := 0; ; rounds++ {
				s := newSim(t, setup{deployment: rounds%2 == 1})
				for range rounds {
					s.round()
				}
				if s.underWay() == nil {
					return
				}
				end(s)
				s.recover()
				if claim := s.claim(); claim == nil || claim.Labels["tier"] != s.tier {
					t.Fatalf("after %d rounds, the claim is left as %v", rounds, claim)
				}
			}
		})
	}
}
