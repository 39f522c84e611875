package nodecfg_test

import (
	"strings"
	"testing"
	"time"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

func TestKubeletRestartsOnlyWhenItsFilesChange(t *testing.T) {
	s, n := onOneNode(t)
	untouched := n.untouched()
	const settings = "kubelet: {maxPods: 77, imageMinimumGCAge: 10m, evictionHard: {memory.available: 50Mi}}"
	c := s.apply("main", "dryRun: true, "+settings).await(v1alpha1.ReasonDryRun)
	state := n.awaitState("to show a diff", func(state *v1alpha1.NodeConfigState) bool { return state.Status.DryRun != nil })
	s.expectWords("the diff", state.Status.DryRun.Diff, "50-nodekit.conf", "\n+maxPods: 77\n")
	untouched()

	start := time.Now()
	c.patch(`{"dryRun": false}`)
	c.await(v1alpha1.ReasonRolledOut)
	printTime("A kubelet change was verified", start)
	if got := n.kubelet(); got.MaxPods != 77 || got.ImageMinimumGCAge.Duration != 10*time.Minute || got.EvictionHard["memory.available"] != "50Mi" {
		t.Errorf("kubelet has %+v", got)
	}
	// kubernetes/kubernetes#124796: kubelet won't start without these.
	s.expectWords("the drop-in", n.Exec("cat", dropIn), "apiVersion: kubelet.config.k8s.io/v1beta1\n", "kind: KubeletConfiguration\n")

	run := n.kubeletRun()
	s.apply("main", settings+`, sysctls: {net.ipv4.tcp_keepalive_time: "601"}, labels: {example.com/tuned: "yes"},
		taints: [{key: example.com/tuned, effect: PreferNoSchedule}]`).await(v1alpha1.ReasonRolledOut)
	s.expect("the sysctl", n.Exec("sysctl", "-n", "net.ipv4.tcp_keepalive_time"), "601")
	s.expect("kubelet's run", n.kubeletRun(), run)
}

func TestMistakesAreRefusedBeforeANodeIsTouched(t *testing.T) {
	s, n := onOneNode(t)
	untouched := n.untouched()
	first := s.apply("first", "kubelet: {maxPod: 70}").await(v1alpha1.ReasonInvalid, "maxPod", "did you mean maxPods")
	untouched()

	s.apply("first", "kubelet: {maxPods: 70}").await(v1alpha1.ReasonRolledOut)
	untouched = n.untouched()
	second := s.apply("second", "kubelet: {maxPods: 80}").await(v1alpha1.ReasonConflict, "maxPods", first.Name)
	first.await(v1alpha1.ReasonConflict, "maxPods", second.Name)
	untouched()

	second.patch(`{"priority": 1}`)
	second.await(v1alpha1.ReasonRolledOut)
	n.expectMaxPods(80)
}

func TestConfigDirIsExplainedAndAddedOnRequest(t *testing.T) {
	s, n := onOneNode(t)
	n.setKubeletFlags("")
	n.Exec("rmdir", configDir)
	files, untouched := n.files(), n.untouched()
	c := s.apply("main", "kubelet: {maxPods: 71}")
	n.awaitPhase(v1alpha1.Failed, "--config-dir", "addConfigDir")
	untouched()

	c.patch(`{"addConfigDir": true}`)
	c.await(v1alpha1.ReasonRolledOut)
	n.expectMaxPods(71)

	c.remove()
	n.expectMaxPods(110)
	s.expect("the files", n.files(), files)
	if flags := n.Exec("ps", "-o", "args=", "-C", "kubelet"); strings.Contains(flags, "--config-dir") {
		t.Errorf("kubelet still runs as %s", flags)
	}
}

func TestSlowWhatShadowsASettingIsNamed(t *testing.T) {
	s, n := onOneNode(t)
	n.plant(configDir+"/99-local.conf", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nregistryBurst: 33\n")
	n.setKubeletFlags(configDirFlag + " --max-pods=99")
	untouched := n.untouched()
	c := s.apply("main", "kubelet: {maxPods: 72, registryBurst: 22}")
	n.awaitPhase(v1alpha1.Failed, "maxPods", "--max-pods", "registryBurst", "99-local.conf")
	c.await(v1alpha1.ReasonNodesFailed, "--max-pods", "99-local.conf")
	untouched()

	n.Exec("rm", configDir+"/99-local.conf")
	n.setKubeletFlags(configDirFlag)
	c.await(v1alpha1.ReasonRolledOut)
	n.expectMaxPods(72)
}
