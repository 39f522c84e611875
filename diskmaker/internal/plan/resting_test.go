package plan_test

import (
	"testing"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// resting stands for watches that are behind. A story shows the agent a change only once they have listed.
type resting struct{ listed, hurried bool }

func (r *resting) Behind() bool { return !r.listed }
func (r *resting) Err() error   { return nil }
func (r *resting) Hurry()       { r.hurried = true }

func (s *sim) fallBehind() *resting {
	watches := &resting{}
	s.engine.Watches = watches
	return watches
}

// passFor has the agent plan now, and again after a while, with no news from the cluster.
func (s *sim) passFor(wait time.Duration) {
	s.pass()
	s.now = s.now.Add(wait)
	s.pass()
}

func TestWhileWatchesRest(t *testing.T) {
	for name, story := range map[string]func(*sim, *drive){
		"a claimRef that is removed in the delay's last minute holds the data": func(s *sim, a *drive) {
			alice := s.deletedByMistake(a)
			s.wantKeptFor(alice, day-30*time.Second)
			watches := s.fallBehind()
			s.removeClaimRef(alice.pv)
			s.now = s.now.Add(40 * time.Second)
			s.passFor(10 * time.Second)
			watches.listed = true
			s.wantHeld(alice, ledger.Unclaimed)
		},
		"a delay that is set before the claim's deletion counts": func(s *sim, a *drive) {
			alice := s.use(a)
			watches := s.fallBehind()
			s.release(alice.pv)
			s.catchUp()
			s.passFor(time.Minute)
			s.selectors[0].CleanAfter, watches.listed = day, true
			s.wantKeptFor(alice, 0)
			s.wantRecycled(alice)
		},
		"so it does if the claimRef is removed too": func(s *sim, a *drive) {
			alice := s.use(a)
			watches := s.fallBehind()
			s.release(alice.pv)
			s.removeClaimRef(alice.pv)
			s.catchUp()
			s.passFor(time.Minute)
			s.selectors[0].CleanAfter, watches.listed = day, true
			s.wantHeld(alice, ledger.Unclaimed)
		},
		"a Retain that the class has before the claim is bound counts": func(s *sim, a *drive) {
			o := s.wantOffered(a)
			watches := s.fallBehind()
			alice := s.useUnseen(o)
			s.catchUp()
			s.passFor(time.Second)
			s.classes["fast"], watches.listed = plan.ClassSettings{Policy: policyRetain}, watches.hurried
			s.release(alice.pv)
			s.wantHeld(alice, ledger.ClassRetains)
		},
		"a tenant is recorded even if a watch can't list": func(s *sim, a *drive) {
			o := s.wantOffered(a)
			s.fallBehind()
			s.useUnseen(o)
			s.catchUp()
			s.passFor(10 * time.Second)
			if v := s.volume(o.Name); v.State != ledger.Used {
				s.t.Fatalf("the volume is %s", v.State)
			}
		},
		"the link of a disk that is pulled is closed at once": func(s *sim, a *drive) {
			alice := s.use(a)
			path := s.volume(alice.pv).Path
			s.fallBehind()
			s.release(alice.pv)
			s.catchUp()
			s.detach(a)
			s.pass()
			if target := s.symlinks[path]; target != "" {
				s.t.Fatalf("the link leads to %s", target)
			}
		},
		"an idle agent lets them rest": func(s *sim, a *drive) {
			s.use(a)
			watches := s.fallBehind()
			s.passFor(time.Minute)
			if watches.hurried {
				s.t.Fatalf("it hurried")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, block(localVolume("fast", byID+"wwn-a")))
			story(s, s.plug("a"))
		})
	}
}
