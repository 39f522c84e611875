package storage

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

var modes = []corev1.PersistentVolumeMode{corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock}

func TestSetRecyclesDisks(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			s := parallel(t)
			disk := s.attach()
			found := s.awaitDiscoveredAs(disk.Path(), localv1alpha1.Available)
			expect(s, "the discovered id", found.DeviceID, disk.Link())
			expect(s, "the discovered size", found.Size, disk.Size())
			expect(s, "the discovered type", found.Type, "loop")

			s.applySet("volumeMode: %s", mode)
			pv := s.awaitPV(disk.Link())
			s.awaitDiscovered(disk.Path(), "as "+pv.Name, func(d localv1alpha1.DiscoveredDevice) bool {
				return d.Verdict.PersistentVolume == pv.Name && d.Status.State == localv1alpha1.NotAvailable
			})
			s.passFromTenantToTenant(pv, disk, "ext4")
		})
	}
}

func TestLocalVolumeRecyclesDisks(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			s := parallel(t)
			// XFS needs this much.
			disk := s.attachWith(harness.DiskSpec{Size: s.UniqueSize(300 * harness.MiB)})
			s.applyVolume("{devicePaths: [%s], volumeMode: %s, fsType: xfs}", disk.Link(), mode)
			s.passFromTenantToTenant(s.awaitPV(disk.Link()), disk, "xfs")
		})
	}
}

// passFromTenantToTenant has real pods use the class's one volume, before and after it is recycled.
func (s *story) passFromTenantToTenant(pv *corev1.PersistentVolume, disk *harness.Disk, fsType string) {
	s.Helper()
	mode := *pv.Spec.VolumeMode
	alice := s.Claim(s.ID, mode)
	alice.Write("alice")
	s.expectData(disk, "alice")
	// kubelet's loop device over a Block volume is a disk of the same size.
	s.expectPVs(corev1.VolumeBound)
	if mode == corev1.PersistentVolumeFilesystem {
		expect(s, "the filesystem", disk.Run("blkid", "-p", "-s", "TYPE", "-o", "value"), fsType)
	} else {
		expect(s, "a Block PV's fsType", pv.Spec.Local.FSType, nil)
	}

	alice.Delete()
	s.awaitCleaned(tenancy{pv: pv, disk: disk})
	s.expectMention(s.AwaitEvent(pv, "VolumeDelete").Message, "last used by claim "+s.ID+"/")

	bob := s.Claim(s.ID, mode)
	expect(s, "what the next tenant reads", bob.Read(), marker.Tally{})
	expect(s, "the next tenant's PV", bob.PV().Name, pv.Name)
}

func TestSetMakesTheOldOperatorsObjects(t *testing.T) {
	s := parallel(t)
	disk := s.attach("ata-"+s.ID, "nvme-eui."+s.ID, "scsi-3"+s.ID)
	elsewhere := s.otherNode().AttachDisk(harness.DiskSpec{})
	set := s.applySet("{volumeMode: '', fsType: ext4}")

	best := "/dev/disk/by-id/scsi-3" + s.ID
	s.expectShape(s.awaitPV(best), disk, best, map[string]string{"storage.openshift.com/owner-kind": "LocalVolumeSet"})
	s.awaitPVIn(s.ID, s.otherNode(), elsewhere.Link())
	s.expectClass("LocalVolumeSet")

	expect(s, "Available", s.awaitCondition(set, "Available", metav1.ConditionTrue), "Ready")
	expect(s, "DaemonSetsAvailable", s.awaitCondition(set, "DaemonSetsAvailable", metav1.ConditionTrue), "DiskMaker: Available")
	s.awaitCondition(set, "DisksHealthy", metav1.ConditionTrue)
	s.awaitSummary(set, "two volumes on two nodes", func(sum *localv1.Summary) bool { return sum.Volumes == 2 && sum.Nodes == 2 })
	s.Await(set, "two devices to be counted", func() bool { return differs(set.Status.TotalProvisionedDeviceCount, new(int32(2))) == nil })
	expect(s, "observedGeneration", set.Status.ObservedGeneration, set.Generation)
	expect(s, "the finalizers", set.Finalizers, []string{"storage.openshift.com/local-volume-protection"})
	s.AwaitEvent(set, "FoundMatchingDisk")
}

func TestLocalVolumeMakesTheOldOperatorsObjects(t *testing.T) {
	s := parallel(t)
	// An id that the manifest names is kept, though there is a better one.
	disk := s.attach("ata-"+s.ID, "wwn-"+s.ID)
	volume := s.applyVolume("{devicePaths: [%s], volumeMode: Filesystem, fsType: ext4}", disk.Link())

	s.expectShape(s.awaitPV(disk.Link()), disk, disk.Link(), map[string]string{
		"storage.openshift.com/owner-kind":                   "LocalVolume",
		"storage.openshift.com/local-volume-owner-name":      s.ID,
		"storage.openshift.com/local-volume-owner-namespace": namespace,
	})
	s.expectClass("LocalVolume")

	expect(s, "Available", s.awaitCondition(volume, "Available", metav1.ConditionTrue), "Ready")
	s.awaitSummary(volume, "one volume on one node", func(sum *localv1.Summary) bool { return sum.Volumes == 1 && sum.Nodes == 1 })
	expect(s, "managementState", volume.Status.ManagementState, "Managed")
	expect(s, "the number of generations", len(volume.Status.Generations), 1)
	expect(s, "the DaemonSet in generations", volume.Status.Generations[0].Name, "diskmaker-manager")
	expect(s, "the finalizers", volume.Finalizers, []string{"storage.openshift.com/local-volume-protection"})
	s.AwaitEvent(volume, "FoundMatchingDisk")
}

// expectShape checks an ext4 PV. It spells out each key, so that a changed constant can't pass.
func (s *story) expectShape(pv *corev1.PersistentVolume, disk *harness.Disk, id string, labels map[string]string) {
	s.Helper()
	labels["kubernetes.io/hostname"] = s.node.Name
	labels["storage.openshift.com/owner-name"] = s.ID
	labels["storage.openshift.com/owner-namespace"] = namespace
	// The key is a hash, of an inode that differs from run to run.
	labels["nodekit.dev/disk"] = regexp.MustCompile(`^[0-9a-f]{20}$`).FindString(pv.Labels["nodekit.dev/disk"])
	expect(s, "the labels", pv.Labels, labels)
	for key, want := range map[string]string{
		"pv.kubernetes.io/provisioned-by":   "local-volume-provisioner-" + s.node.Name,
		"storage.openshift.com/device-name": disk.Name(),
		"storage.openshift.com/device-id":   path.Base(id),
	} {
		expect(s, key, pv.Annotations[key], want)
	}
	expect(s, "having the finalizer", slices.Contains(pv.Finalizers, "storage.openshift.com/lso-symlink-deleter"), true)
	expect(s, "the owner references", pv.OwnerReferences, nil)
	expect(s, "the spec", pv.Spec, s.pvSpec(s.ID, id, corev1.PersistentVolumeFilesystem))
	s.awaitLink(pv, id, disk)
	expect(s, "the class directory's mode", s.node.Exec("stat", "-c", "%a", path.Dir(pv.Spec.Local.Path)), "755")
}

// pvSpec is the spec that local-storage-operator gives a disk of the story's size on the story's node.
func (s *story) pvSpec(class, id string, mode corev1.PersistentVolumeMode) corev1.PersistentVolumeSpec {
	source := &corev1.LocalVolumeSource{Path: path.Join(linkRoot, class, path.Base(id))}
	if mode == corev1.PersistentVolumeFilesystem {
		source.FSType = new("ext4")
	}
	return corev1.PersistentVolumeSpec{
		Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(s.Size, resource.BinarySI)},
		PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: source},
		AccessModes:                   []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		StorageClassName:              class,
		VolumeMode:                    &mode,
		NodeAffinity:                  &corev1.VolumeNodeAffinity{Required: onHosts(s.node.Name)},
	}
}

func (s *story) expectClass(ownerKind string) {
	s.Helper()
	class := s.class()
	expect(s, "the provisioner", class.Provisioner, "kubernetes.io/no-provisioner")
	expect(s, "the reclaim policy", *class.ReclaimPolicy, "Delete")
	expect(s, "the binding mode", *class.VolumeBindingMode, "WaitForFirstConsumer")
	expect(s, "the class's labels", class.Labels, classLabelsOf(ownerKind, s.ID))
}

func classLabelsOf(ownerKind, ownerName string) map[string]string {
	return map[string]string{
		"local.storage.openshift.io/owner-kind":      ownerKind,
		"local.storage.openshift.io/owner-name":      ownerName,
		"local.storage.openshift.io/owner-namespace": namespace,
	}
}

func (s *story) class() *storagev1.StorageClass {
	s.Helper()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.ID}}
	s.Get(class)
	return class
}

// These have the fields of the three examples that local-storage-operator ships.
func TestSlowTheOldOperatorsExamplesWork(t *testing.T) {
	s := parallel(t)
	small := s.attach("ata-" + s.ID)
	before := time.Now()
	// No other story has a disk near this size.
	large := s.attachWith(harness.DiskSpec{Size: 12*harness.GiB + 300*harness.MiB})
	const examples = `
apiVersion: local.storage.openshift.io/v1
kind: LocalVolume
metadata: {name: %[1]s, namespace: nodekit}
spec:
  storageClassDevices:
    - {storageClassName: %[1]s, volumeMode: Filesystem, fsType: ext4, devicePaths: [/dev/disk/by-id/ata-%[1]s]}
---
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: %[1]s-set, namespace: nodekit}
spec:
  storageClassName: %[1]s-set
  volumeMode: Block
  maxDeviceCount: 4
  deviceInclusionSpec:
    deviceTypes: [RawDisk]
    deviceMechanicalProperties: [Rotational, NonRotational]
    minSize: 11G
    maxSize: 50G
  nodeSelector:
    nodeSelectorTerms:
      - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s, %[3]s]}]`
	s.Apply(examples, s.ID, s.node.Name, s.otherNode().Name)
	s.awaitPV(small.Link())

	// kind has no device of the type disk, so this loop is refused for its type and for nothing else.
	set := &localv1alpha1.LocalVolumeSet{ObjectMeta: named(s.ID + "-set")}
	s.awaitCondition(set, "Available", metav1.ConditionTrue)
	s.awaitRefusalBy(set.Name, large.Path(), report.ReasonWrongType)
	s.Apply(strings.Replace(examples, "RawDisk", "RawDisk, Loop", 1), s.ID, s.node.Name, s.otherNode().Name)
	s.expectWaitUntil(set.Name, large, before.Add(time.Minute), time.Now().Add(time.Minute))
	s.AwaitEvent(set, "DiscoveredNewDevice")
	s.patch(set, `{"spec": {"minDeviceAge": "0s"}}`)
	expect(s, "the capacity", s.awaitPVIn(set.Name, s.node, large.Link()).Spec.Capacity.Storage().String(), "12Gi")

	// The third example is the suite's own discovery, which picks its nodes by hostname.
	discovery := &localv1alpha1.LocalVolumeDiscovery{ObjectMeta: named("auto-discover-devices")}
	s.awaitCondition(discovery, "Available", metav1.ConditionTrue)
	expect(s, "the discovery's phase", discovery.Status.Phase, "Discovering")
	result := &localv1alpha1.LocalVolumeDiscoveryResult{ObjectMeta: named("discovery-result-" + s.node.Name)}
	s.Get(result)
	expect(s, "the result's node", result.Spec.NodeName, s.node.Name)
	expect(s, "the result's label", result.Labels["discovery-result-node"], s.node.Name)
	expect(s, "the number of the result's owners", len(result.OwnerReferences), 1)
	expect(s, "the result's owner", result.OwnerReferences[0].UID, discovery.UID)
	_, err := time.Parse(time.RFC3339, result.Status.DiscoveredTimeStamp)
	s.Must(err)
}
