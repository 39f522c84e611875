package plan_test

import (
	"slices"
	"testing"

	"nodekit.dev/nodekit/diskmaker/api/record"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// wantRecorded reads the cluster's copy of the record as a retirement does. It must have one volume, present or former.
func (s *sim) wantRecorded(former, empty bool) record.Volume {
	s.t.Helper()
	s.settle()
	packed, err := ledger.Pack(s.records[s.name].Ledger)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	r, err := record.Unpack(packed)
	all := slices.Concat(r.Volumes, r.Former)
	if err != nil || len(all) != 1 || (r.Former != nil) != former || all[0].Empty != empty {
		s.t.Fatalf("the record is %+v, %v; want former %t, empty %t", r, err, former, empty)
	}
	return all[0]
}

func TestTheRecordSaysWhichDisksAreEmpty(t *testing.T) {
	for name, c := range map[string]struct {
		offer func(*sim)
		empty bool
	}{
		"blank": {func(s *sim) { s.wantOffered(s.plug("a")) }, true},
		"cleaned": {func(s *sim) {
			alice := s.use(s.plug("a"))
			s.release(alice.pv)
			s.wantRecycled(alice)
		}, true},
		"offered with data": {func(s *sim) { s.plug("a", unsigned); s.wantPVs(1) }, false},
	} {
		for ending, end := range map[string]func(*sim){
			"no longer selected": func(s *sim) { s.selectors = nil },
			"taken out":          func(s *sim) { s.detach(s.drives[0]) },
		} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				s := newSim(t, block(localVolume("fast", byID+"wwn-a")))
				c.offer(s)
				s.stage = plan.Leaving
				s.wantPVs(0)
				withdrawn := s.wantRecorded(false, c.empty)
				end(s)
				if former := s.wantRecorded(true, c.empty); !c.empty && former.Code != withdrawn.Code {
					t.Error("the same data has another code")
				}
			})
		}
	}
}

func TestAVolumeThatIsOfferedAgainHasAnotherCode(t *testing.T) {
	s := newSim(t, block(localVolume("fast", byID+"wwn-a")))
	s.plug("a", unsigned)
	before := s.wantRecorded(false, false)
	s.stage = plan.Leaving
	s.wantPVs(0)
	s.stage = plan.Serving
	if s.wantRecorded(false, false).Code == before.Code {
		t.Error("the code is the same")
	}
}

func TestDataBetweenTheSamplesOutlastsTheLossOfTheRecord(t *testing.T) {
	s := newSim(t, block(localVolume("fast", byID+"wwn-a")))
	a := s.forgetSparse(s.plug("a")).drive
	s.wantRecorded(true, false)
	s.decideAbout(a, plan.Offer)
	s.wantRecorded(false, false)
	s.stop()
	s.saved, s.records[s.name] = memory{}, memory{}
	s.restart()
	s.wantRecorded(false, false)
}

func TestTheRecordTellsAnotherNodesVolumeFromItsOwn(t *testing.T) {
	s := newSim(t, block(localVolume("fast", byID+"wwn-a")))
	alice := s.use(s.plug("a"))
	peer := s.peer()
	peer.see(alice.drive)
	if !peer.wantRecorded(true, false).Elsewhere {
		t.Error("the volume passes for the peer's own")
	}
}
