package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/node/placement"
)

// Nodes is an index of the Nodes by name and by hostname label.
type Nodes struct {
	all            []corev1.Node
	byName, byHost map[string]*corev1.Node
}

// IndexNodes indexes the snapshot's Nodes.
func (s *Snapshot) IndexNodes() Nodes {
	n := Nodes{all: s.Nodes.Items, byName: map[string]*corev1.Node{}, byHost: map[string]*corev1.Node{}}
	for i := range n.all {
		node := &n.all[i]
		n.byName[node.Name], n.byHost[cmp.Or(node.Labels[corev1.LabelHostname], node.Name)] = node, node
	}
	return n
}

// Named returns a Node, or nil.
func (n Nodes) Named(name string) *corev1.Node { return n.byName[name] }

// NodeOf returns the name of the node that has a PV, and the Node if it was read. Both are empty if the PV is not tied to one host.
func (n Nodes) NodeOf(pv *corev1.PersistentVolume) (string, *corev1.Node) {
	host := hostOf(pv)
	if node := cmp.Or(n.byHost[host], n.byName[host]); node != nil {
		return node.Name, node
	}
	return host, nil
}

// hostOf returns the one hostname that a PV is tied to, or "".
func hostOf(pv *corev1.PersistentVolume) string {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil || len(pv.Spec.NodeAffinity.Required.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, r := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions {
		if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}

// Reaching lists the Nodes that can use a PV.
func (n Nodes) Reaching(pv *corev1.PersistentVolume) []*corev1.Node {
	switch name, node := n.NodeOf(pv); {
	case node != nil:
		return []*corev1.Node{node}
	case name != "":
		return nil
	}
	var found []*corev1.Node
	reaches := Reaches(pv)
	for i := range n.all {
		if reaches(&n.all[i]) {
			found = append(found, &n.all[i])
		}
	}
	return found
}

// Reaches returns the test of a PV's node affinity.
func Reaches(pv *corev1.PersistentVolume) func(*corev1.Node) bool {
	if pv.Spec.NodeAffinity == nil {
		return placement.Selects(nil)
	}
	return placement.Selects(pv.Spec.NodeAffinity.Required)
}

// NotReady says why a node is not Ready, if it isn't.
func NotReady(node *corev1.Node) (string, bool) {
	if c, found := lifecycle.ReadyCondition(node); found {
		return cmp.Or(c.Message, c.Reason, "its kubelet gives no reason"), c.Status != corev1.ConditionTrue
	}
	return "its kubelet has not reported", true
}

// GateFailed tells whether the join gate's reason is a failure, which no wait will end.
func GateFailed(reason string) bool {
	return reason == lifecycle.JobFailed || reason == lifecycle.ConfigurationFailed
}

// Pressures lists the conditions under which a Ready node evicts pods or can't run them.
func Pressures(node *corev1.Node) (found []corev1.NodeCondition) {
	ills := []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable}
	for _, c := range node.Status.Conditions {
		// A joining node may have no network yet, and the gate says what it waits for.
		awaited := c.Type == corev1.NodeNetworkUnavailable && lifecycle.Preparing(node)
		if c.Status == corev1.ConditionTrue && slices.Contains(ills, c.Type) && !awaited {
			found = append(found, c)
		}
	}
	return found
}
