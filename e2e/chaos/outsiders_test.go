package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/chaos/schedule"
	"nodekit.dev/nodekit/e2e/harness"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// These faults show a worker a disk that fits its Sets, and is not its own to take.

// sharedPrefix starts the name that a disk has on a second worker, whose own disks have its usual ones.
const sharedPrefix = "wwn-shared-"

// share shows a tenant's disk to the other worker, until that has said whose it is.
func (in *injector) share(ctx context.Context) (aftermath, error) {
	s := in.storage
	var other *worker
	t, err := s.detain(ctx, func(t *tenant, _ *view) bool { return !t.disk.static }, func(t *tenant, _ *view) {
		other = s.workers[(slices.Index(s.workers, t.disk.worker)+1)%len(s.workers)]
		s.note(fmt.Sprintf("%s is shown to %s", t.disk, other.Name))
	})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		return s.await(ctx, fmt.Sprintf("%s to refuse %s", other.Name, t.disk), func(v *view) bool {
			// A reboot of the disk's own worker takes it from both.
			if !t.disk.Shared() {
				t.disk.Share(other.Node, sharedPrefix+t.name)
			}
			verdict := v.verdict(other, t.disk)
			if !strings.Contains(verdict, string(report.ReasonUsedElsewhere)) || !strings.Contains(verdict, t.pv.Name) {
				return false
			}
			t.disk.Unshare()
			t.mustBeIntact()
			t.enter(away)
			return true
		})
	}, nil
}

// addOutsider gives a worker one more outsider, which has data and no signature. It stays for the rest of the run.
func (in *injector) addOutsider(ctx context.Context, w *worker, name string) (d *disk, err error) {
	err = in.call(ctx, func() {
		d = &disk{Disk: in.NewDisk(harness.DiskSpec{Links: []string{name}}), worker: w, names: []string{name}}
		d.WriteMarkers("outsider")
		d.checksum = d.Checksum()
		w.outsiders = append(w.outsiders, d)
		d.Show(w.Node)
	})
	return d, err
}

func (s *storage) awaitVerdict(ctx context.Context, d *disk, text string) error {
	return s.await(ctx, fmt.Sprintf("the verdict on %s to say %s", d, text), func(v *view) bool { return strings.Contains(v.verdict(d.worker, d), text) })
}

func (in *injector) attachRaw(ctx context.Context, f schedule.Fault) (aftermath, error) {
	d, err := in.addOutsider(ctx, in.workers[f.Worker], fmt.Sprint("wwn-raw-", in.addedDisks.Add(1)))
	return func(ctx context.Context) error { return in.storage.awaitVerdict(ctx, d, string(report.ReasonNotBlank)) }, err
}

// handMade makes a PV with no labels for a new disk. The disk is blank for a while, when only that PV speaks for it.
func (in *injector) handMade(ctx context.Context, f schedule.Fault) (aftermath, error) {
	s, w, number := in.storage, in.workers[f.Worker], in.addedDisks.Add(1)
	d, err := in.addOutsider(ctx, w, fmt.Sprint("wwn-theirs-", number))
	if err != nil {
		return nil, err
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(in.theirClass(), "-", number)},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: in.theirClass(), VolumeMode: new(corev1.PersistentVolumeBlock),
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(in.Size, resource.BinarySI)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/dev/disk/by-id/" + d.names[0]}},
			// The reservation keeps the run's tenants off it.
			ClaimRef: &corev1.ObjectReference{Namespace: in.ID, Name: d.names[0]},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{w.Name}}},
			}}}},
		},
	}
	return func(ctx context.Context) error {
		err := s.await(ctx, w.Name+" to learn of "+pv.Name, func(v *view) bool {
			if named(v.volumes.Items, pv.Name) == nil {
				s.create(pv.DeepCopy())
			}
			if !strings.Contains(v.verdict(w, d), pv.Name) {
				return false
			}
			s.mustBeUntouched(d)
			d.Run("blkdiscard", "--force")
			// Under a new number it is probed again, and has a new verdict.
			d.Renumber()
			return true
		})
		if err != nil {
			return err
		}
		if err := s.awaitVerdict(ctx, d, pv.Name); err != nil {
			return err
		}
		return s.call(ctx, func() { d.WriteMarkers("outsider") })
	}, nil
}
