package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	maxTenants = 7
	residents  = 2
)

// storage keeps claims coming and going.
type storage struct {
	*run
	dice     *rand.Rand
	tenants  []*tenant
	arrivals int
	// settlers counts those who have become residents.
	settlers int
	ambushes []*ambush
	errands  []*errand
	// retained have left a volume whose PV says Retain.
	retained []*tenant
	// closed counts the faults that keep new tenants from a class.
	closed map[string]int
	// inspected has the PVs whose disks have been searched for old data.
	inspected map[types.UID]bool
	// byVolume has the disk of each PV name so far, and answered the decisions about holds.
	byVolume map[string]*disk
	answered map[string]bool
}

func newStorage(r *run) *storage {
	return &storage{
		run: r, dice: r.dice(1), closed: map[string]int{},
		inspected: map[types.UID]bool{}, byVolume: map[string]*disk{}, answered: map[string]bool{},
	}
}

func (s *storage) step(v *view) {
	s.inspect(v)
	s.admit(v)
	for _, t := range s.tenants {
		t.step(v)
	}
	s.runErrands(v)
	s.reviewRetained(v)
	s.answerHolds(v)
	// An ambush looks at the tenants, so the list stays whole until each has had its turn.
	s.tenants = slices.DeleteFunc(slices.Clone(s.tenants), func(t *tenant) bool { return s.leaves(t, v) })
	s.sweep(v)
}

// tenantOf returns the tenant whose data the disk must keep, or nil.
func (s *storage) tenantOf(d *disk) *tenant {
	for _, t := range slices.Concat(s.tenants, s.retained) {
		if t.disk == d && t.stage != movingIn {
			return t
		}
	}
	return nil
}

// waitsFor tells whether a tenant has yet to be given a volume of the class.
func (s *storage) waitsFor(class string) bool {
	return slices.ContainsFunc(s.tenants, func(t *tenant) bool { return t.pv == nil && *t.claim.Spec.StorageClassName == class })
}

func (s *storage) admit(v *view) {
	free := slices.DeleteFunc(slices.Clone(v.volumes.Items), func(pv corev1.PersistentVolume) bool { return pv.Spec.ClaimRef != nil })
	if s.settling || len(s.tenants) >= maxTenants || len(free) == 0 {
		return
	}
	like := &free[s.dice.IntN(len(free))]
	class := like.Spec.StorageClassName
	if s.waitsFor(class) || s.closed[class] > 0 {
		return
	}
	s.arrivals++
	name := fmt.Sprint("tenant", s.arrivals)
	t := &tenant{
		run: s.run, name: name, claim: newClaim(s.ID, name, like),
		moveInTimeout: between(s.dice, time.Second, 90*time.Second), absence: between(s.dice, 0, 12*time.Second),
	}
	t.enter(movingIn)
	s.tenants = append(s.tenants, t)
}

func (s *storage) leaves(t *tenant, v *view) bool {
	if t.stage == movingIn && (time.Since(t.since) > t.moveInTimeout || s.settling && t.pv == nil) {
		s.note(t.name + " gives up before moving in")
		s.counts["tenants who gave up before moving in"]++
		return true
	}
	if !t.idle(v) {
		return false
	}
	if !t.resident && s.settlers < residents {
		s.settlers++
		t.resident, t.absence = true, 30*time.Second
	}
	due := s.settling || time.Since(t.since) > t.absence
	if t.resident && !s.settling {
		if due {
			t.enter(staying)
		}
		return false
	}
	if !due && !s.wanted(t.disk) {
		return false
	}
	t.mustBeIntact()
	s.spring(t.disk)
	s.note(fmt.Sprintf("%s leaves %s", t.name, t.disk))
	s.counts[tenancies]++
	if t.pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		s.retained = append(s.retained, t)
	}
	return true
}

// sweep deletes the pods and claims that no tenant wants any longer.
func (s *storage) sweep(v *view) {
	for _, claim := range v.claims.Items {
		if !slices.ContainsFunc(s.tenants, func(t *tenant) bool { return t.name == claim.Name }) {
			s.remove(&claim)
		}
	}
	for _, pod := range v.pods.Items {
		if pod.Labels[tenantLabel] != "" && !slices.ContainsFunc(s.tenants, func(t *tenant) bool { return t.podName() == pod.Name }) {
			s.remove(&pod)
		}
	}
}

func (s *storage) pending(v *view) error {
	if len(s.tenants)+len(v.claims.Items) > 0 {
		return fmt.Errorf("%d tenants and %d claims to go", len(s.tenants), len(v.claims.Items))
	}
	for _, w := range s.workers {
		for _, d := range w.disks {
			if !slices.ContainsFunc(v.volumes.Items, func(pv corev1.PersistentVolume) bool {
				return s.diskOf(&pv) == d && pv.Status.Phase == corev1.VolumeAvailable && pv.DeletionTimestamp == nil
			}) {
				return fmt.Errorf("an Available PV of %s", d)
			}
		}
	}
	for _, report := range v.reports.Items {
		if totals := report.Status.Totals; totals.Cleaning+totals.Held+totals.Problems > 0 {
			return fmt.Errorf("a clean report from %s, not %+v", report.Name, totals)
		}
	}
	return nil
}
