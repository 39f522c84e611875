package nodecfg_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// Which gates exist depends on kubelet's version, so validation lets this through.
const (
	fatal         = "kubelet: {maxPods: 66, featureGates: {NoSuchGate: true}}"
	kubeletsError = "unrecognized feature gate: NoSuchGate"
)

func TestABadChangeIsRolledBackAndGoesNoFurther(t *testing.T) {
	s := alone(t, 2)
	tried, spared := s.nodes[0], s.nodes[1]
	files := map[string]string{tried.Name: tried.files(), spared.Name: spared.files()}
	untouched := map[string]func(){tried.Name: tried.untouched(), spared.Name: spared.untouched()}
	start := time.Now()
	c := s.apply("main", fatal)
	key := client.ObjectKeyFromObject(c)

	// nmstate/kubernetes-nmstate#474: a node that is down must not drop out of the count.
	s.Throughout("the status claims no success", func() error {
		var seen v1alpha1.NodeConfig
		err := s.Client.Get(s.Context(), key, &seen)
		if status := seen.Status; status.ObservedGeneration > 0 && (meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) || status.Nodes != 2 || status.Updated > 0) {
			return fmt.Errorf("it is %+v", status)
		}
		return err
	}, func() {
		c.await(v1alpha1.ReasonHalted, kubeletsError)
		printTime("A change that stops kubelet was rolled back and reported", start)
		// The first turn goes to whichever agent previews the change first.
		if c.Status.Halt.Node == spared.Name {
			tried, spared = spared, tried
		}
		spared.awaitPhase(v1alpha1.Waiting, v1alpha1.ReasonHalted)
	})
	tried.expectMaxPods(110)
	s.expect("the files", tried.files(), files[tried.Name])
	untouched[spared.Name]()

	s.apply("main", "maxUnavailable: 100%%, kubelet: {maxPods: 66}").await(v1alpha1.ReasonRolledOut)
	for _, n := range s.nodes {
		n.expectMaxPods(66)
	}
}

// whenKubeletMeetsTheChange runs a script once, just before kubelet first starts with the fatal setting.
// It returns a function that waits until the script has begun.
func (n node) whenKubeletMeetsTheChange(script string) (await func()) {
	n.s.Helper()
	hook := "/var/tmp/" + n.s.ID
	n.afterwards("systemctl daemon-reload")
	n.plant(hook, fmt.Sprintf("grep -qs NoSuchGate %s && mkdir $0.ran || exit 0\n%s\n", dropIn, script))
	n.plant("/etc/systemd/system/kubelet.service.d/99-story.conf", "[Service]\nExecStartPre=/bin/sh "+hook+"\n")
	n.Exec("systemctl", "daemon-reload")
	return func() {
		n.s.Helper()
		n.awaitScript("kubelet to meet the change", `test -d "$1.ran"`, hook)
	}
}

func TestRollbackNeedsNeitherTheAgentNorTheAPIServer(t *testing.T) {
	s, n := onOneNode(t)
	c := s.apply("main", "kubelet: {maxPods: 65}").await(v1alpha1.ReasonRolledOut)
	good, agent := n.Exec("cat", dropIn), n.agent()
	cut := "unreachable " + s.Cluster().ControlPlane().Address.String()
	awaitChange := n.whenKubeletMeetsTheChange(fmt.Sprintf("ip route add %s; ctr --namespace=k8s.io tasks kill --signal=SIGKILL %s", cut, agent))
	n.afterwards("ip route delete " + cut + " || true")

	start := time.Now()
	s.apply("main", fatal)
	awaitChange()
	n.awaitScript("the node to mend itself", `[ "$(cat "$1")" = "$2" ]; curl --fail --silent --noproxy '*' 127.0.0.1:10248/healthz`, dropIn, good)
	printTime("With no agent and no API server, the node rolled back", start)
	s.expect("the agent", n.sh(`ctr --namespace=k8s.io tasks list | grep "$1.*RUNNING" || echo dead`, agent), "dead")

	n.sh("ip route delete " + cut)
	c.await(v1alpha1.ReasonHalted, kubeletsError)
	n.expectMaxPods(65)
}

func TestRollbackSurvivesAPowerCut(t *testing.T) {
	s, n := onOneNode(t)
	// This keeps the change from ending either way until the power goes.
	awaitChange := n.whenKubeletMeetsTheChange("sleep 60")
	files := n.files()
	c := s.apply("main", fatal)
	awaitChange()
	s.expectWords("the drop-in", n.Exec("cat", dropIn), "NoSuchGate")

	start := time.Now()
	n.Reboot()
	printTime("After a power cut midway, the node was Ready", start)
	s.expect("the files", n.files(), files)
	n.expectMaxPods(110)
	c.await(v1alpha1.ReasonHalted)

	// Withdrawing it needs no step on the node.
	c.remove()
	s.AwaitGone(n.state())
}

// openshift/machine-config-operator#1443.
func TestAFileThatCannotBeWrittenLeavesNothingBehind(t *testing.T) {
	s, n := onOneNode(t)
	n.plant("/etc/kuryr", "a file, where kuryr.conf needs a directory")
	n.plant("/opt/cni/bin/kuryr-cni", "")
	files := n.files()
	c := s.apply("main", "kubelet: {maxPods: 64}, "+kuryr)
	n.awaitPhase(v1alpha1.Failed, "etc/kuryr", "not a directory")
	s.expect("the files", n.files(), files)

	c.remove()
	n.AwaitCordoned(false)
	s.expect("the files", n.files(), files)
	s.apply("other", "kubelet: {maxPods: 63}").await(v1alpha1.ReasonRolledOut)
	n.expectMaxPods(63)
}
