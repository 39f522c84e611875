package inventory_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/inventory/inventorytest"
)

// reachers finds by brute force the Nodes that a PV names or selects.
func reachers(c *inventorytest.Churn, pv *corev1.PersistentVolume) sets.Set[string] {
	names, hosts := sets.New[string](), sets.New(inventory.Hosts(pv)...)
	for _, object := range c.Objects {
		node, ok := object.(*corev1.Node)
		if ok && (hosts.HasAny(node.Name, node.Labels[corev1.LabelHostname]) || placement.Reaches(pv, node)) {
			names.Insert(node.Name)
		}
	}
	return names
}

func TestTheIndexAgreesWithASearch(t *testing.T) {
	for seed := range uint64(10) {
		c, nodeOf := inventorytest.NewChurn(t, seed), map[string]*corev1.Node{}
		for step := range 100 {
			c.Step()
			changed, afresh, inClass := c.Follower.Take(), c.Afresh(), int32(0)
			for name := range afresh.Everything().Volumes {
				pv := afresh.Volume(name)
				node, want := c.Index.NodeOf(pv), reachers(c, pv)
				if node != afresh.NodeOf(pv) || node == nil && len(want) > 0 || node != nil && !want.Has(node.Name) {
					t.Fatalf("seed %d, step %d: %s is on %v, want one of %v", seed, step, name, node, want)
				}
				if !changed.Volumes.Has(name) && (node == nil != (nodeOf[name] == nil) || node != nil && kube.Matters(nodeOf[name], node) && node != nodeOf[name]) {
					t.Fatalf("seed %d, step %d: nobody is told that the Node of %s has changed", seed, step, name)
				}
				nodeOf[name] = node
				if pv.Spec.StorageClassName == "c" {
					inClass++
				}
			}
			if got := c.Index.InClass("c"); got != inClass {
				t.Fatalf("seed %d, step %d: the class has %d PVs, want %d", seed, step, got, inClass)
			}
		}
	}
}

func TestAHeartbeatWakesNobody(t *testing.T) {
	beat := func(version string) client.Object {
		return inventorytest.Object(t, "Node metadata: {name: a, resourceVersion: '"+version+"', annotations: {other: x"+version+"}}, "+
			"status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2026-01-01T00:00:0"+version+"Z'}]}")
	}
	x := inventory.NewIndex(beat("1"))
	x.Follow(func() { t.Error("a follower was woken") }, &corev1.Node{})
	x.Apply(beat("1"), beat("2"))
	if got := x.Node("a").ResourceVersion; got != "2" {
		t.Errorf("a patch would name version %s", got)
	}
}

func TestAClassWideSelectorCostsAJoinNothing(t *testing.T) {
	const wide = "]}]}, {matchExpressions: [{key: zone, operator: DoesNotExist}]}]}}"
	v := inventorytest.View(t, "PersistentVolume metadata: {name: pv, annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-a}}, spec: {"+
		strings.Replace(inventorytest.On("a"), "]}]}]}}", wide, 1)+"}", inventorytest.Node("a", "True"))
	follower := inventorytest.Follow(v.Index)
	follower.Take()
	v.Apply(nil, inventorytest.Object(t, inventorytest.Node("b", "True")))
	if changed := follower.Take(); len(changed.Volumes) > 0 {
		t.Errorf("%v count as changed", changed.Volumes)
	}
}
