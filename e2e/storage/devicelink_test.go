package storage

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
)

func (s *story) awaitDeviceLink(pv *corev1.PersistentVolume, current, preferred string) *localv1.LocalVolumeDeviceLink {
	s.Helper()
	link := &localv1.LocalVolumeDeviceLink{ObjectMeta: named(pv.Name)}
	s.Await(link, "the device link to show "+current+" and prefer "+preferred, func() bool {
		return link.Status.CurrentLinkTarget == current && link.Status.PreferredLinkTarget == preferred
	})
	return link
}

func TestSlowDeviceLinkPolicies(t *testing.T) {
	s := parallel(t)
	disk := s.attach("scsi-0" + s.ID)
	old, better := disk.Link(), "/dev/disk/by-id/wwn-"+s.ID
	set := s.applySet("")
	alice := s.moveIn("alice", disk)
	link := s.awaitDeviceLink(alice.pv, old, old)
	expect(s, "the spec", link.Spec, localv1.LocalVolumeDeviceLinkSpec{PersistentVolumeName: alice.pv.Name, NodeName: s.node.Name, Policy: "None"})
	expect(s, "the link's path", link.Status.PersistentVolumeSymlinkPath, alice.pv.Spec.Local.Path)
	expect(s, "being controlled by the Set", metav1.IsControlledBy(link, set), true)

	// None alerts.
	disk.AddLink("wwn-" + s.ID)
	link = s.awaitDeviceLink(alice.pv, old, better)
	expect(s, "the valid targets", slices.Sorted(slices.Values(link.Status.ValidLinkTargets)), []string{old, better})
	s.AwaitEvent(set, "PreferredSymlinkChanged")
	s.awaitGauge("lso_device_link_mismatch", 1, label("name", link.Name), label("persistent_volume", alice.pv.Name), label("policy", "None"))

	// The alert ignores any other policy.
	s.patch(link, `{"spec": {"policy": "CurrentLinkTarget"}}`)
	s.awaitGauge("lso_device_link_mismatch", 1, label("name", link.Name), label("policy", "CurrentLinkTarget"))
	s.awaitLink(alice.pv, old, disk)

	s.patch(link, `{"spec": {"policy": "PreferredLinkTarget"}}`)
	s.awaitDeviceLink(alice.pv, better, better)
	s.awaitLink(alice.pv, better, disk)
	s.AwaitEvent(set, "SymlinkRecreated")
	s.expectIntact(alice)

	// The PV keeps its name, and the policy outlasts the tenant.
	alice.claim.Delete()
	pv := s.awaitCleaned(alice)
	expect(s, "the policy", s.awaitDeviceLink(pv, better, better).Spec.Policy, "PreferredLinkTarget")

	for _, name := range disk.Links() {
		disk.RemoveLink(name)
	}
	s.awaitCondition(link, "SymlinkRecreateError", metav1.ConditionTrue, "PreferredTargetNotFound")
}

func TestDiskWithoutAnIDIsLinkedByItsKernelName(t *testing.T) {
	s := parallel(t)
	disk := s.attachWith(harness.DiskSpec{NoLinks: true}, ext4)
	volume := s.applyVolume("{devicePaths: [%s], volumeMode: Filesystem}", disk.Path())

	pv := s.awaitPV(disk.Path())
	s.awaitLink(pv, s.inThisBoot(disk), disk)
	expect(s, "device-id", pv.Annotations["storage.openshift.com/device-id"], "")
	link := s.awaitDeviceLink(pv, disk.Path(), "")
	expect(s, "the filesystem's UUID", link.Status.FilesystemUUID, disk.Run("blkid", "-p", "-s", "UUID", "-o", "value"))
	s.AwaitEvent(volume, "SymlinkedOnDeivceName")
	s.awaitGauge("lso_device_link_without_stable_path", 1, label("persistent_volume", pv.Name), label("policy", "None"))
}
