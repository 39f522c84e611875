package static_test

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/internal/volumekeys"
)

func TestEachKindOfEntryIsPublishedAndRecycled(t *testing.T) {
	eachSetOfRights(t, func(s *site) {
		raw, files := s.class("raw", block, zeroing), s.class("files", "fsType: ext4")
		s.install()
		agent := s.agent()
		rawDisk := s.linked(raw, "device")
		s.linked(files, "device")
		s.mounted(files, "directory")

		pvs := []*corev1.PersistentVolume{s.available(raw, "device"), s.available(files, "device"), s.available(files, "directory")}
		for _, pv := range pvs {
			claim := s.ClaimPV(pv)
			claim.Write("alice")
			claim.Delete()
		}
		s.AwaitRecycled(pvs[0])
		s.wantZero(rawDisk)
		for _, pv := range pvs[1:] {
			s.wantNone(s.ClaimPV(s.AwaitRecycled(pv)).Read())
		}

		if code, body, err := agent.Get("http", 8080, "/ready", ""); code != http.StatusOK {
			s.Errorf("/ready gives %d %s %v", code, body, err)
		}
		if cleaned, _ := agent.Metrics("http", 8080).Sum("local_volume_provisioner_persistentvolume_delete_total"); cleaned != 3 {
			s.Errorf("the metrics count %v cleans, want 3", cleaned)
		}
		log := agent.Logs()
		if strings.Contains(log, "With patch on persistentvolumes") == s.WideRights || strings.Contains(log, "forbidden") {
			s.Errorf("the log is wrong about the agent's rights:\n%s", log)
		}
	})
}

// oldPV lays out a PV as the replaced provisioner does.
func (s *site) oldPV(c *class, entry string) *corev1.PersistentVolume {
	s.Helper()
	s.Apply(`
apiVersion: v1
kind: PersistentVolume
metadata:
  name: %s
  annotations: {pv.kubernetes.io/provisioned-by: %s}
spec:
  capacity: {storage: %d}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: %s
  volumeMode: Block
  local: {path: %s}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]
`, s.pvName(c, entry), s.provisioner(), s.Size, c.Name, path.Join(c.HostDir, entry), s.node.Name)
	return s.available(c, entry)
}

func (s *site) provisioner() string {
	return "local-volume-provisioner-" + s.node.Name + "-" + string(s.node.Object().UID)
}

func TestTheOldProvisionersPVsAreAdopted(t *testing.T) {
	eachSetOfRights(t, func(s *site) {
		c := s.class("raw", block, zeroing)
		disks := map[string]*harness.Disk{}
		for _, entry := range []string{"free", "bound", "released"} {
			disks[entry] = s.linked(c, entry)
			s.oldPV(c, entry)
		}
		free := s.available(c, "free")
		bound, claim := s.used(c, "bound", disks["bound"])
		released, gone := s.used(c, "released", disks["released"])
		gone.Delete()
		s.Await(released, "it to be released", func() bool { return released.Status.Phase == corev1.VolumeReleased })

		s.install()
		held := s.told(released.Name, "VolumeHeld", "already Released", "=wipe:")
		s.stays(free, corev1.VolumeAvailable)
		s.stays(bound, corev1.VolumeBound)
		s.wantIntact(disks["bound"].Markers())
		s.wantIntact(disks["released"].Markers())

		claim.Delete()
		s.decide(held, "wipe")
		for entry, old := range map[string]*corev1.PersistentVolume{"bound": bound, "released": released} {
			pv := s.AwaitRecycled(old)
			s.wantZero(disks[entry])
			// The old image takes a PV back by this annotation, and could not remove a finalizer.
			if pv.Annotations[volumekeys.ProvisionedByAnnotation] != s.provisioner() || slices.Contains(pv.Finalizers, volumekeys.PVFinalizer) {
				s.Errorf("the old image could not take back %v %v", pv.Annotations, pv.Finalizers)
			}
		}
		s.AwaitPVs(c.Name, 3)
	})
}

func TestTheChart(t *testing.T) {
	s := newSite(suite.Serial(t))
	c := s.class("raw")
	d := s.linked(c, "a")
	s.patch(s.node.Object(), `{"spec":{"taints":[{"key":"example.com/starting","effect":"NoSchedule"}]}}`)
	s.InstallChart(harness.Chart{Values: `
operator: {enabled: false}
common:
  finalizer: true
  useJobForCleaning: "yes"
  removeNodeNotReadyTaint: true
  provisionerNotReadyNodeTaintKey: example.com/starting
daemonset:
  nodeLabels: [kubernetes.io/os]
classes:
  - {name: ` + c.Name + `, hostDir: ` + c.HostDir + `/, volumeMode: Block, storageClass: true}
`})
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.node.Name}}
	s.Await(node, "the taint to go", func() bool { return len(node.Spec.Taints) == 0 })
	pv := s.available(c, "a")
	if pv.Labels[corev1.LabelOSStable] != "linux" || !slices.Contains(pv.Finalizers, volumekeys.PVFinalizer) {
		s.Errorf("the PV has the labels %v and finalizers %v", pv.Labels, pv.Finalizers)
	}
	claim := s.Claim(c.Name, corev1.PersistentVolumeBlock)
	claim.Write("alice")
	claim.Delete()
	s.AwaitRecycled(pv)
	s.wantZero(d)
	if log := s.FindPod(harness.ChartNamespace, agentLabel, s.node).Logs(); strings.Contains(log, "With ") || strings.Contains(log, "forbidden") {
		s.Errorf("the chart grants too little:\n%s", log)
	}
}
