package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Ready reports whether a node's kubelet is up.
func Ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// ReadyCondition returns a node's Ready condition, which is missing until its kubelet has reported.
func ReadyCondition(node *corev1.Node) (_ corev1.NodeCondition, found bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c, true
		}
	}
	return corev1.NodeCondition{}, false
}
