package nodecfg_test

import (
	"fmt"
	"maps"
	"testing"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

func TestSlowOneThresholdKeepsTheOthersAndHidesNoneOfTheOwners(t *testing.T) {
	s, n := onOneNode(t)
	want := maps.Clone(n.kubelet().EvictionHard)
	if want["nodefs.available"] == "" {
		t.Fatalf("the node has no threshold to lose: %v", want)
	}
	c := s.apply("main", "kubelet: {evictionHard: {memory.available: 50Mi}}").await(v1alpha1.ReasonRolledOut)
	want["memory.available"] = "50Mi"
	s.expect("the thresholds", fmt.Sprint(n.kubelet().EvictionHard), fmt.Sprint(want))

	// Kubelet merges those by itself. It ignores this setting in a drop-in, so only the agent can bring a missing default back.
	if want["imagefs.inodesFree"] != "" {
		t.Fatalf("the node lacks no default: %v", want)
	}
	s.apply("main", "kubelet: {mergeDefaultEvictionSettings: true, evictionHard: {memory.available: 50Mi}}").await(v1alpha1.ReasonRolledOut)
	want["imagefs.inodesFree"] = "5%"
	s.expect("the thresholds with the defaults", fmt.Sprint(n.kubelet().EvictionHard), fmt.Sprint(want))

	n.afterwards("systemctl restart kubelet")
	n.plant(configDir+"/10-own.conf", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nevictionHard: {nodefs.available: 1%}\n")
	n.Exec("systemctl", "restart", "kubelet")
	want["nodefs.available"] = "1%"
	s.await("kubelet to have its owner's threshold", func() bool { return maps.Equal(n.kubelet().EvictionHard, want) })
	c.remove()
}

func TestSlowTheOwnersNewCommandLineIsNotHidden(t *testing.T) {
	s, n := onOneNode(t)
	n.setKubeletFlags("")
	command := n.sh("systemctl cat kubelet | grep ^ExecStart= | tail -1")
	c := s.apply("main", "addConfigDir: true, kubelet: {maxPods: 73}").await(v1alpha1.ReasonRolledOut)

	n.afterwards("systemctl daemon-reload; systemctl restart kubelet")
	n.plant("/etc/systemd/system/kubelet.service.d/20-own.conf", "[Service]\nExecStart=\n"+command+" --registry-burst=44\n")
	n.sh("systemctl daemon-reload; systemctl restart kubelet")
	s.await("kubelet to have its owner's flag", func() bool { return n.kubelet().RegistryBurst == 44 })
	n.expectMaxPods(73)
	c.remove()
}
