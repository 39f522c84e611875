package plan_test

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

const (
	tenant, claimName = "shop", "data-db-0"
	system            = "nodekit"

	policyDelete = corev1.PersistentVolumeReclaimDelete
	policyRetain = corev1.PersistentVolumeReclaimRetain
)

// A disk's name is also its PV's, and begins with its node's. The claim starts on the first.
var (
	nodeNames = []string{"a", "b", "c"}
	diskNames = []string{"a1", "b1", "a2", "c1"}
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// setup is how clusters differ.
type setup struct {
	// deployment runs the pod in place of a StatefulSet, and idle means that neither wants one yet.
	deployment, idle bool
	// endedPod is a pod that has used the claim, for which Kubernetes still protects it.
	endedPod bool
	// strictKubelet starts no pod with a deleted claim. Later versions do, while Kubernetes protects the claim.
	strictKubelet bool
	// classRetains and sourceRetains give the policy Retain to every PV, and to the first.
	classRetains, sourceRetains bool
	// sameNode has a move prefer another disk of the source's node.
	sameNode bool
}

// sim is a cluster in which the real planner moves one claim. It fails the test as soon as a promise is broken.
type sim struct {
	t tester
	setup
	api
	controllers
	operator
	judge
	disks     []*disk
	processes []*process
	// leader and companion are set in one sim each of a pair.
	leader, companion *sim
	// siblings stand for the moves of a third claim.
	siblings []*Move
}

// newSim returns a cluster whose claim has data, and has just been asked to move.
func newSim(t tester, how setup) *sim {
	s := &sim{t: t, setup: how, api: api{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}}
	s.heard, s.chosen, s.looked = map[string]*PV{}, map[types.UID]string{}, map[string]look{}
	for _, name := range nodeNames {
		s.join(name)
	}
	for _, name := range diskNames {
		s.disks = append(s.disks, &disk{name: name, node: name[:1]})
		s.publish(s.disk(name))
	}
	source := s.disks[0]
	if how.sourceRetains {
		edit(&s.api, s.pv(source.name), func(pv *PV) { pv.Spec.PersistentVolumeReclaimPolicy = policyRetain })
	}
	claim := newClaim(tenant)
	claim.Spec.VolumeName, claim.Labels["tier"], claim.Annotations = source.name, "gold", map[string]string{"note": "mine"}
	claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Database", Name: "db", UID: "db"}}
	s.tier = "gold"
	_ = s.create(claim)
	s.bindAll()
	s.writeTo(source, tenant)
	source.of.retained = how.classRetains || how.sourceRetains
	for range 2 {
		s.others()
	}
	s.ask()
	return s
}

func (s *sim) claim() *Claim                 { return get[*Claim](&s.api, tenant, claimName) }
func (s *sim) pv(name string) *PV            { return get[*PV](&s.api, "", name) }
func (s *sim) node(name string) *corev1.Node { return get[*corev1.Node](&s.api, "", name) }

func (s *sim) disk(name string) *disk { return s.disks[slices.Index(diskNames, name)] }

func (s *sim) up(node string) bool { return s.node(node) != nil && lifecycle.Ready(s.node(node)) }

func (s *sim) podsIn(namespace string) []*Pod {
	return slices.DeleteFunc(all[*Pod](&s.api), func(pod *Pod) bool { return pod.Namespace != namespace })
}

// underWay returns the move that has not ended, or nil.
func (s *sim) underWay() *Move {
	for _, m := range all[*Move](&s.api) {
		if !m.Status.Phase.Ended() {
			return m
		}
	}
	return nil
}

// others gives everyone but the operator a turn.
func (s *sim) others() {
	s.bindAll()
	s.protect()
	s.emptyNamespace()
	s.keepPod()
	s.schedule()
	s.schedule()
	for _, pod := range all[*Pod](&s.api) {
		s.kubelet(pod)
	}
	s.write()
	s.copyOn()
	for _, d := range s.disks {
		s.agent(d)
	}
	s.check()
}

// round has the operator take a whole step, and everyone else a turn.
func (s *sim) round() {
	s.now = s.now.Add(200 * time.Millisecond)
	s.takeStep()
	for _, d := range s.disks {
		s.settle(d)
	}
	s.check()
	s.others()
}

// until runs rounds up to the moment that something holds.
func (s *sim) until(reached func() bool) {
	s.t.Helper()
	for rounds := 0; !reached(); rounds++ {
		if rounds == 400 {
			s.t.Fatalf("this goes on for ever: the move is %s: %s", s.last.Phase, s.last.Message)
		}
		s.round()
	}
}

func (s *sim) reach(phase move.Phase) {
	s.t.Helper()
	s.until(func() bool { return s.last.Phase == phase })
}

// rest runs rounds, and lets more and more time pass, until that changes nothing.
func (s *sim) rest() {
	s.t.Helper()
	waits, idle, seen := []time.Duration{0, 3 * time.Second, 4 * time.Minute, 25 * time.Hour}, 0, -1
	s.until(func() bool {
		if s.progress != seen {
			idle, seen = 0, s.progress
			return false
		}
		if idle == len(waits) {
			return true
		}
		s.now = s.now.Add(waits[idle])
		idle++
		return false
	})
}

// recover lets the faults stop. No claim may stay held for want of a node, and once the nodes are back, nothing may be left half done.
func (s *sim) recover() {
	s.t.Helper()
	s.budgetRefuses = false
	for _, name := range nodeNames {
		s.cordon(name, false)
	}
	if slices.ContainsFunc(nodeNames, func(name string) bool { return !s.up(name) }) {
		s.rest()
		s.checkNotHeld()
		for _, name := range nodeNames {
			s.join(name)
		}
	}
	s.rest()
	for s.lendAHand() {
		s.rest()
	}
	s.checkEnd()
}
