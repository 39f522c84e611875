package release

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
)

// story starts on a cluster with no CRDs, so that each way to install must bring its own.
type story struct{ *harness.Story }

func begin(t *testing.T) *story {
	t.Helper()
	s := &story{suite.Serial(t)}
	s.Kubectl("delete", "crds", "--all")
	s.Must(os.RemoveAll(s.PluginDir()))
	s.Must(os.CopyFS(s.PluginDir(), os.DirFS(file("cli", runtime.GOOS+"_"+runtime.GOARCH))))
	return s
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

// recycleADisk is the main job, from a blank disk to its second PV. It ends when the operator has nothing left to run.
func (s *story) recycleADisk() {
	s.Helper()
	s.Eventually("the CRDs to be served", func() error {
		_, err := s.TryKubectl("get", "localvolumesets")
		return err
	})
	disk := s.Worker(0).AttachDisk(harness.DiskSpec{})
	set := s.Apply(`
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: %[1]s, namespace: nodekit}
spec:
  storageClassName: %[1]s
  minDeviceAge: 0s
  deviceInclusionSpec: {deviceTypes: [loop], minSize: %[2]d, maxSize: %[2]d}`, s.ID, s.Size)[0]
	pv := s.AwaitPVs(s.ID, 1)[0]

	claim := s.Claim(s.ID, corev1.PersistentVolumeFilesystem)
	claim.Write("alice")
	if len(disk.Markers()) == 0 {
		s.Fatalf("the tenant's data is not on the disk")
	}
	s.awaitReport(pv, "InUse")

	claim.Delete()
	s.AwaitRecycled(pv)
	if !disk.IsZero() {
		s.Fatalf("the disk is offered again, and is not blank: %v", disk.Markers())
	}
	s.awaitReport(pv, "Free")

	s.Delete(set)
	s.AwaitGone(set)
	s.AwaitGone(&appsv1.DaemonSet{ObjectMeta: named("diskmaker-manager")})
}

// awaitReport waits until the release's CLI shows the volume in a state.
func (s *story) awaitReport(pv *corev1.PersistentVolume, state string) {
	s.Helper()
	s.Eventually("kubectl nodekit to show "+pv.Name+" as "+state, func() error {
		table, err := s.TryKubectl("nodekit", "disks")
		if err != nil {
			return err
		}
		for line := range strings.Lines(table) {
			if cells := strings.Fields(line); slices.Contains(cells, pv.Name) && slices.Contains(cells, state) {
				return nil
			}
		}
		return fmt.Errorf("it shows:\n%s", table)
	})
}
