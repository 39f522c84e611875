package localvolume

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

func TestWhenACSIVolumeCameAndWent(t *testing.T) {
	var history csiHistory
	now := time.Now()
	listing := &corev1.Node{Status: corev1.NodeStatus{VolumesInUse: []corev1.UniqueVolumeName{"kubernetes.io/csi/a^1", "kubernetes.io/iscsi/b"}}}
	after := func(wait time.Duration, node *corev1.Node, watched bool) []plan.CSIVolume {
		now = now.Add(wait)
		return history.update(node, watched, now)
	}
	if got := after(0, listing, true); len(got) != 1 || got[0] != (plan.CSIVolume{Driver: "a", Handle: "1"}) {
		t.Errorf("at the start: %+v", got)
	}
	if got := after(time.Hour, &corev1.Node{}, true); len(got) != 1 || got[0].Until != now.Add(plan.AttachLag) {
		t.Errorf("while it is being detached: %+v", got)
	}
	if got := after(plan.AttachLag, &corev1.Node{}, true); len(got) != 0 {
		t.Errorf("once it has gone: %+v", got)
	}
	if got := after(time.Hour, listing, true); got[0].Since != now || !got[0].Until.IsZero() {
		t.Errorf("when it comes again: %+v", got)
	}
	after(0, &corev1.Node{}, true)
	after(time.Hour, &corev1.Node{}, false)
	after(time.Hour, &corev1.Node{}, true)
	if got := after(time.Second, listing, true); !got[0].Since.IsZero() {
		t.Errorf("when it is listed after an outage: %+v", got)
	}
}

func TestWhereKubeletDescribesAMount(t *testing.T) {
	const plugin, pod = "/k/plugins/kubernetes.io/csi/", "/k/pods/1/volumes/"
	for point, want := range map[string]string{
		plugin + "driver/ab12/globalmount":       plugin + "driver/ab12/vol_data.json",
		pod + "kubernetes.io~csi/pv/mount":       pod + "kubernetes.io~csi/pv/vol_data.json",
		plugin + "volumeDevices/pv/dev/1":        plugin + "volumeDevices/pv/data/vol_data.json",
		plugin + "volumeDevices/publish/pv/1":    "",
		pod + "kubernetes.io~local-volume/pv":    "",
		pod + "kubernetes.io~csi/pv/mount/mount": "",
	} {
		if got := volumeDataFile(point); got != want {
			t.Errorf("%s gave %q, want %q", point, got, want)
		}
	}
}
