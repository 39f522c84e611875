package lifecycle

import corev1 "k8s.io/api/core/v1"

// Ready reports whether a node's kubelet is up.
func Ready(node *corev1.Node) bool {
	return condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// ReadyCondition returns a node's Ready condition, which is missing until its kubelet has reported.
func ReadyCondition(node *corev1.Node) (_ corev1.NodeCondition, found bool) {
	c := condition(node, corev1.NodeReady)
	return c, c.Type != ""
}

// condition returns the zero value if the node has none of the type.
func condition(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.NodeCondition{}
}
