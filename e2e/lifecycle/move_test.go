package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/database"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/e2e/lifecycle/life"
	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/volumekeys"
	movev1alpha1 "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// traveller is a counter whose class has one disk on each worker.
type traveller struct {
	*harness.Story
	*life.Counter
	class string
	disks map[string]*harness.Disk
}

func newTraveller(s *harness.Story, mode corev1.PersistentVolumeMode) *traveller {
	s.Helper()
	tr := newClass(s, mode)
	tr.Counter = life.StartCounter(s, strings.ToLower(string(mode)), tr.class, mode)
	return tr
}

// newClass leaves it to the caller to start the counter.
func newClass(s *harness.Story, mode corev1.PersistentVolumeMode) *traveller {
	s.Helper()
	size := s.UniqueSize(s.Size)
	tr := &traveller{Story: s, class: s.ID + "-" + strings.ToLower(string(mode)), disks: map[string]*harness.Disk{}}
	for _, node := range s.Workers() {
		tr.disks[node.Name] = node.AttachDisk(harness.DiskSpec{Size: size})
	}
	set := s.Apply(`
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: %[1]s, namespace: nodekit}
spec:
  storageClassName: %[1]s
  volumeMode: %[2]s
  minDeviceAge: 0s
  deviceInclusionSpec: {deviceTypes: [loop], minSize: %[3]d, maxSize: %[3]d}`, tr.class, mode, size)[0]
	s.AwaitPVs(tr.class, len(tr.disks))
	// The disks are given back as a user would, so that the nodes remember no volume in the next story.
	s.Cleanup(func() {
		if !s.Failed() {
			tr.Remove()
			s.Delete(set)
			s.AwaitGone(set)
		}
	})
	return tr
}

func nodeOf(pv *corev1.PersistentVolume) string { return pv.Labels[corev1.LabelHostname] }

func (tr *traveller) worker(name string) *harness.Node {
	workers := tr.Workers()
	return workers[slices.IndexFunc(workers, func(n *harness.Node) bool { return n.Name == name })]
}

func (tr *traveller) expectMarkers(pv *corev1.PersistentVolume, want int) {
	tr.Helper()
	if got := tr.disks[nodeOf(pv)].Markers()[tr.Name]; got != want {
		tr.Fatalf("the disk of %s has %d markers, and not %d", pv.Name, got, want)
	}
}

func (tr *traveller) create(name string) *movev1alpha1.VolumeMove {
	tr.Helper()
	m := &movev1alpha1.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{Namespace: tr.ID, Name: name},
		Spec:       movev1alpha1.VolumeMoveSpec{ClaimName: tr.Counter.Claim, KeepSourceFor: &metav1.Duration{}},
	}
	tr.Create(m)
	return m
}

func (tr *traveller) awaitCompleted(m *movev1alpha1.VolumeMove) {
	tr.Helper()
	tr.Within(3*harness.Timeout, "the move to end", func() error {
		if tr.Get(m); !m.Status.Phase.Ended() {
			return fmt.Errorf("it is %s: %s", m.Status.Phase, m.Status.Message)
		}
		return nil
	})
	if m.Status.Phase != movev1alpha1.Completed {
		tr.Fatalf("%s", m.Status.Message)
	}
}

// retireNode expects both counters to find every write on another node, and their old disks to be zeroed.
func retireNode(t *testing.T, home string, files, block *traveller) {
	t.Helper()
	s := files.Story
	s.Cleanup(func() { s.Kubectl("nodekit", "node", "retire", home, "--undo") })
	t.Log(block.Across(func() {
		t.Log(files.Across(func() {
			out := s.Kubectl("nodekit", "node", "retire", home, "--keep-source-for=0s")
			t.Log(out)
			s.Must(matches(out, "may be switched off"))
		}))
	}))
	for _, tr := range []*traveller{files, block} {
		if !tr.disks[home].IsZero() {
			t.Errorf("the retired node's disk of %s is not all zeros", tr.class)
		}
	}
}

func TestAVolumeMovesWithEveryWriteAndItsNodeIsRetired(t *testing.T) {
	s := begin(t)
	files := newTraveller(s, corev1.PersistentVolumeFilesystem)
	block := newTraveller(s, corev1.PersistentVolumeBlock)

	// This brings the two volumes together if they are apart, and moves one away and back if they are not.
	home := nodeOf(block.PV())
	for moved := false; !moved || nodeOf(files.PV()) != home; moved = true {
		source := files.PV()
		t.Log(files.Across(func() {
			t.Log(s.Kubectl("nodekit", "volume", "move", files.Counter.Claim, "--namespace", s.ID, "--keep-source-for=0s"))
		}))
		s.AwaitRecycled(source)
		files.expectMarkers(source, 0)
		files.expectMarkers(files.PV(), marker.Count)
	}

	retireNode(t, home, files, block)
	for _, tr := range []*traveller{files, block} {
		pv := tr.PV()
		s.Await(pv, "the new volume to have its policy back", func() bool {
			return pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		})
	}
}

func TestSlowAPodWithTwoVolumesLeavesItsNodeInOnePause(t *testing.T) {
	s := begin(t)
	files, block := newClass(s, corev1.PersistentVolumeFilesystem), newClass(s, corev1.PersistentVolumeBlock)
	counters := life.StartCounters(s, "pair",
		life.Volume{Name: "tables", Class: files.class, Mode: corev1.PersistentVolumeFilesystem}, life.Volume{Name: "log", Class: block.class, Mode: corev1.PersistentVolumeBlock})
	files.Counter, block.Counter = counters[0], counters[1]
	home := nodeOf(files.PV())
	retireNode(t, home, files, block)
	for _, tr := range []*traveller{files, block} {
		tr.expectMarkers(tr.PV(), marker.Count)
	}
}

func TestSlowAVolumeLeavesAnInstanceThatTheCloudRetires(t *testing.T) {
	s := life.NewSite(begin(t))
	s.StartHandler("")
	tr := newTraveller(s.Story, corev1.PersistentVolumeFilesystem)
	source := tr.PV()
	node := tr.worker(nodeOf(source))
	s.Kubectl("annotate", "storageclass", tr.class, volumekeys.MoveWhenAnnotation+"=NodeLeaving")
	t.Log(tr.Across(func() {
		s.Cloud.Send(aws.Health(time.Now(), time.Now().Add(time.Hour), "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED", s.Cloud.Own(node)))
	}))
	if now := nodeOf(tr.PV()); now == node.Name {
		t.Fatalf("the claim is still on %s", now)
	}
	s.Kubectl("wait", "--namespace", s.ID, "volumemoves", "--all", "--for=condition=Complete")
	s.StopHandler()
	node.Reinstate()
	// The handler was removed in the middle of its work.
	s.Kubectl("delete", "leases", "--namespace", harness.ChartNamespace, "--selector", disruption.SlotLabel)
	s.Kubectl("patch", "pv", source.Name, `--patch={"spec": {"persistentVolumeReclaimPolicy": "Delete"}}`)
	s.AwaitRecycled(source)
}

func TestSlowAMoveOutlastsKillsAndRebootsAndCanBeCancelled(t *testing.T) {
	s := begin(t)
	tr := newTraveller(s, corev1.PersistentVolumeFilesystem)
	source := tr.PV()
	other := s.Worker(0)
	if other.Name == nodeOf(source) {
		other = s.Worker(1)
	}
	s.ApplyBudget(tr.Name, 1, 1)
	awaitBudget := func(m *movev1alpha1.VolumeMove) *corev1.PersistentVolume {
		s.Await(m, "the move to wait for the budget", func() bool { return strings.Contains(m.Status.Message, "disruption budget") })
		target := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: m.Status.Target.Name}}
		s.Get(target)
		return target
	}

	pod := tr.Pod().Object
	cancelled := tr.create("cancelled")
	target := awaitBudget(cancelled)
	tr.expectMarkers(target, marker.Count)
	s.Delete(cancelled)
	s.AwaitGone(cancelled)
	s.AwaitRecycled(target)
	tr.expectMarkers(target, 0)
	if now := tr.Pod().Object; now.UID != pod.UID {
		t.Fatal("the cancelled move stopped the pod")
	}

	t.Log(tr.Across(func() {
		m := tr.create("disturbed")
		awaitBudget(m)
		s.FindPod(harness.ChartNamespace, volumekeys.MoveLabel, other).Kill()
		s.FindPod(harness.ChartNamespace, "name=local-storage-operator", nil).Kill()
		other.Reboot()
		s.Kubectl("delete", "pdb", "--all", "--namespace", s.ID)
		tr.awaitCompleted(m)
	}))
	s.AwaitRecycled(source)
}

func TestSlowPostgresIsMovedAndBackAndANodeIsRetired(t *testing.T) {
	s, db := beginDatabase(t)
	spare := s.AddNode()
	spare.AttachDisk(databaseDisk)
	awaitFree := func(node string) {
		s.Eventually("a free volume on "+node, func() error {
			volumes, err := s.ListPVs(database.Class)
			for _, pv := range volumes {
				if nodeOf(pv) == node && pv.Status.Phase == corev1.VolumeAvailable && pv.Spec.ClaimRef == nil {
					return nil
				}
			}
			return fmt.Errorf("there is none (%w)", err)
		})
	}
	home := db.Node(database.Primary)
	for _, to := range []*harness.Node{spare, home} {
		awaitFree(to.Name)
		t.Log(s.Kubectl("nodekit", "volume", "move", "data-"+database.Primary, "--namespace", database.Namespace, "--to", to.Name, "--keep-source-for=0s"))
		db.AwaitWhole(database.Primary)
		if node := db.Node(database.Primary); node.Name != to.Name {
			t.Fatalf("the primary is on %s, and not on %s", node.Name, to.Name)
		}
		db.ExpectNothingLost()
	}

	const replica = "postgres-1"
	retired := db.Node(replica)
	awaitFree(spare.Name)
	s.Cleanup(func() { s.Kubectl("nodekit", "node", "retire", retired.Name, "--undo") })
	out := s.Kubectl("nodekit", "node", "retire", retired.Name, "--keep-source-for=0s")
	t.Log(out)
	s.Must(matches(out, "may be switched off"))
	retired.Stop()
	db.AwaitWhole(database.Primary)
	db.ExpectNothingLost()
	retired.Start()
}
