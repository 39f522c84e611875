package agent_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// virtualMachine gives the node the blank disks vdb, vdc and so on, and a Set that takes whole disks.
func (r *rig) virtualMachine(serials ...string) {
	var disks []virtio
	for i, serial := range serials {
		disks = append(disks, virtio{looptest.Attach(r.T, looptest.Options{Size: 16 * mib}), fmt.Sprintf("vd%c", 'b'+i), i + 1, serial})
	}
	r.boot("first", disks...)
	// This process stands in for the host's init, whose mounts are kubelet's.
	r.host.Proc = r.TempDir()
	r.must(errors.Join(os.Symlink("/proc/self", filepath.Join(r.host.Proc, "1")), os.Symlink("/proc/self", filepath.Join(r.host.Proc, "self"))))
	set := r.newSet(r.name, r.name)
	set.Spec.DeviceInclusionSpec.DeviceTypes = nil
	r.create(set)
}

func (r *rig) setNodeStatus(status corev1.NodeStatus) {
	node := &corev1.Node{}
	r.must(admin.Get(r.Context(), client.ObjectKey{Name: r.node}, node))
	node.Status = status
	r.must(admin.Status().Update(r.Context(), node))
}

func TestASetSkipsTheDiskThatAnAttachedVolumeNames(t *testing.T) {
	r := newRig(t)
	r.virtualMachine("6f1c2a9e-03b7-4d52-9", "local-1")
	r.setNodeStatus(corev1.NodeStatus{VolumesAttached: []corev1.AttachedVolume{
		{Name: "kubernetes.io/csi/cinder.csi.openstack.org^6f1c2a9e-03b7-4d52-9c11-5be0a7d4f388"},
	}})
	r.start()
	local := r.offered("vdc")
	r.expectPVs(local.Name)
	if message := r.refused("vdb", report.ReasonCSIVolume); !strings.Contains(message, "cinder.csi.openstack.org") {
		t.Errorf("the reason is %q", message)
	}
}

func TestVirtualDisksWaitUntilKubeletHasMountedAVolumeThatNamesNone(t *testing.T) {
	r := newRig(t)
	r.virtualMachine("0d7be3a4-91c6-4f20-b", "local-1")
	r.setNodeStatus(corev1.NodeStatus{VolumesInUse: []corev1.UniqueVolumeName{"kubernetes.io/csi/csi.kubevirt.io^pvc-1"}})
	r.start()
	r.refused("vdb", report.ReasonCSIVolume)
	r.refused("vdc", report.ReasonCSIVolume)
	r.expectPVs()

	// Kubelet maps the disk for a pod, as a raw block volume.
	dir := filepath.Join(r.TempDir(), "plugins/kubernetes.io/csi/volumeDevices/pv-1")
	r.must(errors.Join(
		os.MkdirAll(dir+"/data", 0o700), os.MkdirAll(dir+"/dev", 0o700), os.WriteFile(dir+"/dev/pod-1", nil, 0o600),
		os.WriteFile(dir+"/data/vol_data.json", []byte(`{"driverName":"csi.kubevirt.io","volumeHandle":"pvc-1"}`), 0o600)))
	looptest.Mount(t, r.device("vdb"), dir+"/dev/pod-1", "", unix.MS_BIND)
	local := r.offered("vdc")
	r.refused("vdb", report.ReasonMounted)

	// The pod ends, and the Node stops listing the volume before its disk is detached.
	r.setNodeStatus(corev1.NodeStatus{})
	r.must(unix.Unmount(dir+"/dev/pod-1", 0))
	r.refused("vdb", report.ReasonCSIVolume)
	r.expectPVs(local.Name)
}
