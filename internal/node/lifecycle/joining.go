// Package lifecycle reads from a Node whether it is ready, joining or leaving, and what may be done on it meanwhile.
package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// PreparingTaint keeps workloads off a node from its registration until the gate lifts it.
	PreparingTaint = "nodekit.dev/preparing"
	// GateLabel, with the value "true", makes a joining node wait for the object.
	GateLabel = "nodekit.dev/gate"
	// PreparedCondition is the gate's condition on a Node.
	PreparedCondition corev1.NodeConditionType = "nodekit.dev/Prepared"
)

// The reasons of PreparedCondition, in the order of the steps.
const (
	// WaitingForNode means that the node's labels aren't final, so nobody can tell yet what selects it.
	WaitingForNode          = "WaitingForNode"
	WaitingForConfiguration = "WaitingForConfiguration"
	ConfigurationFailed     = "ConfigurationFailed"
	WaitingForJobs          = "WaitingForJobs"
	JobFailed               = "JobFailed"
	WaitingForVolumes       = "WaitingForVolumes"
	// WaitingForReady comes last, since a NodeConfig or a job may be what makes the node Ready.
	WaitingForReady = "WaitingForReady"
	// Prepared is set just before the taint is lifted.
	Prepared = "Prepared"
	// TaintRemoved means that someone else opened the node before it was prepared.
	TaintRemoved = "TaintRemoved"
)

// Preparing tells whether the node is still behind the gate.
func Preparing(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == PreparingTaint })
}

// AwaitsLabels tells whether the taint means that the node's labels, such as its zone or instance type, are not final yet.
func AwaitsLabels(t corev1.Taint) bool {
	return t.Key == "node.cloudprovider.kubernetes.io/uninitialized" || t.Key == "node.cluster.x-k8s.io/uninitialized" || t.Key == "karpenter.sh/unregistered"
}

// Gates tells whether the object asks joining nodes to wait for it.
func Gates(object metav1.Object) bool { return object.GetLabels()[GateLabel] == "true" }

// Gate returns the gate's condition. Its reason is empty until the gate has seen the node.
func Gate(node *corev1.Node) corev1.NodeCondition { return condition(node, PreparedCondition) }

// OpenedEarly tells whether someone lifted the taint before the gate had found the node prepared.
func OpenedEarly(node *corev1.Node) bool {
	reason := Gate(node).Reason
	return !Preparing(node) && reason != "" && reason != Prepared
}

// JobsMayRun tells whether the node is configured, or was never behind the gate.
func JobsMayRun(node *corev1.Node) bool {
	reason := Gate(node).Reason
	return !Preparing(node) || reason == WaitingForJobs || reason == JobFailed || DisksMayBeTaken(node)
}

// DisksMayBeTaken tells whether the jobs that may prepare the node's disks are done.
// Lifting the taint stops no job's pod, so a node that is opened by hand still waits for the gate's word.
func DisksMayBeTaken(node *corev1.Node) bool {
	switch Gate(node).Reason {
	case WaitingForVolumes, WaitingForReady:
		return true
	case "", Prepared, TaintRemoved:
		return !Preparing(node)
	}
	return false
}
