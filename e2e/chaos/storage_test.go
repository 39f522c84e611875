package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	diskmakerv1alpha1 "nodekit.dev/nodekit/diskmaker/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/chaos/rule"
	"nodekit.dev/nodekit/internal/volumekeys"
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
	ambushes []*ambush
	// inspected has the PVs whose disks have been searched for old data.
	inspected map[types.UID]bool
}

func newStorage(r *run) *storage {
	return &storage{run: r, dice: r.dice(1), inspected: map[types.UID]bool{}}
}

func (s *storage) step(v *view) {
	s.inspect(v)
	s.admit(v)
	for _, t := range s.tenants {
		t.step(v)
	}
	s.answerHolds(v)
	s.tenants = slices.DeleteFunc(s.tenants, func(t *tenant) bool { return s.leaves(t, v) })
	s.sweep(v)
}

func (s *storage) admit(v *view) {
	free := slices.DeleteFunc(slices.Clone(v.volumes.Items), func(pv corev1.PersistentVolume) bool { return pv.Spec.ClaimRef != nil })
	if s.settling || len(s.tenants) >= maxTenants || len(free) == 0 {
		return
	}
	like := &free[s.dice.IntN(len(free))]
	if slices.ContainsFunc(s.tenants, func(t *tenant) bool {
		return t.pv == nil && *t.claim.Spec.StorageClassName == like.Spec.StorageClassName
	}) {
		return
	}
	s.arrivals++
	name := fmt.Sprint("tenant", s.arrivals)
	t := &tenant{
		run: s.run, name: name, claim: newClaim(s.ID, name, like), resident: s.arrivals <= residents,
		patience: between(s.dice, time.Second, 90*time.Second), absence: between(s.dice, 0, 12*time.Second),
	}
	if t.resident {
		t.patience, t.absence = stuck, 30*time.Second
	}
	t.enter(movingIn)
	s.tenants = append(s.tenants, t)
}

func (s *storage) leaves(t *tenant, v *view) bool {
	if t.stage == movingIn && (time.Since(t.since) > t.patience || s.settling && t.pv == nil) {
		s.note(t.name + " gives up before moving in")
		s.counts["tenants who gave up before moving in"]++
		return true
	}
	if !t.idle(v) {
		return false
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
	s.counts["tenants who wrote, verified and left"]++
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

// answerHolds plays the administrator who wipes a held volume that no one needs.
func (s *storage) answerHolds(v *view) {
	for _, report := range v.reports.Items {
		node := named(v.nodes.Items, report.Name)
		for _, volume := range report.Status.Volumes {
			key, decision := volumekeys.DecisionPrefix+volume.Name, "wipe:"+volume.Hold
			if volume.State != diskmakerv1alpha1.VolumeHeld || volume.Hold == "" || node.Annotations[key] == decision {
				continue
			}
			if i := slices.IndexFunc(s.tenants, func(t *tenant) bool { return t.stage != movingIn && t.pv.UID == volume.UID }); i >= 0 {
				s.Must(rule.AllSettles.Broken(fmt.Sprintf("%s's volume is held: %v", s.tenants[i].name, volume.Problem)))
			}
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, decision))
			if s.try(func(ctx context.Context) error { return s.Client.Patch(ctx, node, patch) }) {
				s.note(fmt.Sprintf("%s is held, and wiped on request: %v", volume.Name, volume.Problem))
				s.counts["volumes that were held, and wiped on request"]++
			}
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
