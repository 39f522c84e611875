package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/internal/node/lifecycle"
)

const (
	dedicated = "taints: [{key: dedicated, effect: NoSchedule}]"
	spared    = "Failed/StrandsController"
)

// deploy takes the members of the controller's pod spec.
func (c *cluster) deploy(name, spec string) {
	c.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &d.Spec.Template.Spec); err != nil {
		c.Fatalf("%v", err)
	}
	if c.Controllers == nil {
		c.Controllers = map[string]*appsv1.Deployment{}
	}
	c.Controllers[name] = d
}

func (c *cluster) expectTainted(want string) {
	c.Helper()
	c.settle()
	var got []string
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		if len(c.Nodes[name].Spec.Taints) > 0 {
			got = append(got, name)
		}
	}
	c.check("the tainted nodes", strings.Join(got, ""), want)
}

func TestEachControllerKeepsANode(t *testing.T) {
	c := newCluster(t, "abcd")
	c.deploy("nodecfg", "")
	c.deploy("operator", "nodeSelector: {name: b}")
	c.deploy("tolerant", "nodeSelector: {name: a}, tolerations: [{key: dedicated, operator: Exists}]")
	c.apply("main", "maxUnavailable: 100%, "+dedicated)
	c.apply("tuning", "kubelet: {port: 1}")
	c.expect("Done port:1", spared+" port:1", "Done port:1", spared+" port:1")
	c.says("main", "NodesFailed", "the taint dedicated:NoSchedule would leave the Deployment operator with no node", "tolerations")
	c.says("tuning", "RolledOut")
	c.expectTainted("ac")

	c.remove("main")
	c.expectTainted("")
}

func TestOnlyANodeInServiceTakesOverAsAControllersNode(t *testing.T) {
	c := newCluster(t, "abz")
	c.deploy("nodecfg", "")
	c.setReady("z", false)
	c.apply("main", "nodeSelector: {matchExpressions: [{key: name, operator: In, values: [a, b]}]}, "+dedicated)
	c.expectTainted("a")

	c.setReady("z", true)
	c.editNode("z", func(n *corev1.Node) { n.Spec.Unschedulable = true })
	c.expectTainted("a")
	c.check("whether the plan ignores cordons", c.planner.Decide(c.World).Idle, false)

	c.editNode("z", func(n *corev1.Node) { n.Spec.Unschedulable = false })
	c.says("main", "RolledOut")
	c.expectTainted("ab")
}

// A joining node that is held back would never get through the gate.
func TestAJoiningNodeDoesNotTakeOverAsAControllersNode(t *testing.T) {
	c := newCluster(t, "ab")
	c.deploy("nodecfg", "tolerations: [{key: "+lifecycle.PreparingTaint+", operator: Exists}]")
	c.apply("main", dedicated)
	c.expect("Done", spared)

	c.addNode("c")
	c.editNode("c", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: lifecycle.PreparingTaint, Effect: corev1.TaintEffectNoSchedule}}
	})
	c.expect("Done", spared, "Done")
}

func TestATaintThatWasRemovedToRescueAControllerStaysOff(t *testing.T) {
	for _, effect := range []string{"NoSchedule", "NoExecute"} {
		c := newCluster(t, "ab")
		c.apply("main", "taints: [{key: dedicated, effect: "+effect+"}]")
		c.expectTainted("ab")
		c.deploy("nodecfg", "")
		for _, name := range []string{"a", "b"} {
			c.editNode(name, func(n *corev1.Node) { n.Spec.Taints = nil })
		}
		c.expect("Done", spared)
		c.expectTainted("a")

		c.remove("main")
		c.expect("none", "none")
	}
}

func TestAChangeUnderWayGivesWayWhenTheControllersNodeIsLost(t *testing.T) {
	for _, effect := range []string{"NoSchedule", "NoExecute"} {
		c := newCluster(t, "ab")
		c.deploy("nodecfg", "")
		c.slow.Insert("a")
		c.stuck.Insert("a")
		c.apply("main", "taints: [{key: dedicated, effect: "+effect+"}]")
		c.settle()
		delete(c.Nodes, "b")
		c.slow.Clear()
		c.stuck.Clear()
		c.expect(spared)
		c.expectTainted("")
		c.check("the cordon", c.Nodes["a"].Spec.Unschedulable, false)
	}
}

func TestALabelThatAControllerSelectsStaysOnOneNode(t *testing.T) {
	c := newCluster(t, "ab")
	c.deploy("nodecfg", "nodeSelector: {pool: system}")
	c.apply("main", "labels: {pool: system}")
	c.says("main", "RolledOut")
	c.remove("main")
	c.expect("none", spared)
	c.says("main", "Deleting", "the change of labels would leave the Deployment nodecfg with no node", "nodeSelector")

	c.deploy("nodecfg", "")
	c.expect("none", "none")
}
