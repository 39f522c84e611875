package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The conditions of a NodeConfig. They share one reason.
const (
	// ConditionReady is true once every selected node has confirmed the settings.
	ConditionReady = "Ready"
	// ConditionDegraded is true while something is wrong that needs a person.
	ConditionDegraded = "Degraded"
)

// The reasons of a NodeConfig's conditions. Those that block a node are in its Progress too.
const (
	ReasonRolledOut  = "RolledOut"
	ReasonRollingOut = "RollingOut"
	ReasonPaused     = "Paused"
	// ReasonDryRun follows ReasonPreviewing, when every node has answered.
	ReasonDryRun      = "DryRun"
	ReasonPreviewing  = "Previewing"
	ReasonInvalid     = "Invalid"
	ReasonConflict    = "Conflict"
	ReasonHalted      = "Halted"
	ReasonNodesFailed = "NodesFailed"
	// ReasonStalled means that one thing has held the work up for half an hour.
	ReasonStalled  = "Stalled"
	ReasonNoNodes  = "NoNodes"
	ReasonDeleting = "Deleting"
)

// The other reasons of a node's Progress. A node that failed has its Result, or the agent's reason for refusing a preview.
const (
	ReasonAwaitingAgent = "AwaitingAgent"
	ReasonAwaitingTurn  = "AwaitingTurn"
	ReasonEvicting      = "Evicting"
	ReasonNodeNotReady  = "NodeNotReady"
	ReasonNodeLeaving   = "NodeLeaving"
	ReasonNodeExcluded  = "NodeExcluded"
	// ReasonStrandsController means that the labels or taints would leave one of nodekit's controllers with no node.
	ReasonStrandsController = "StrandsController"
	// ReasonRecovering and ReasonAPIError are only ever in a Problem.
	ReasonRecovering = "Recovering"
	ReasonAPIError   = "APIError"
)

// MaxProblems keeps a NodeConfig's size from growing with the cluster.
const MaxProblems = 10

// NodeConfigStatus sums up the nodes.
type NodeConfigStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	Counts `json:",inline"`

	// Problems are some of the nodes that have failed or delay the rollout. NodeConfigStates have them all.
	Problems []Problem `json:"problems,omitempty"`
	// Halt is the rollback that stopped the rollout. It outlasts its node.
	Halt *Halt `json:"halt,omitempty"`
	// Proof is where the present version has soaked.
	Proof *Proof `json:"proof,omitempty"`
	// LastDrift is the latest that an agent repaired on one of the nodes.
	LastDrift *NodeDrift `json:"lastDrift,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Counts are numbers of nodes.
type Counts struct {
	// Nodes are those that it selects, Ready or not, and those that have yet to give it up. The next four add up to it.
	// +optional
	Nodes int32 `json:"nodes"`
	// +optional
	Updated int32 `json:"updated"`
	// +optional
	Changing int32 `json:"changing"`
	// +optional
	Waiting int32 `json:"waiting"`
	// +optional
	Failed int32 `json:"failed"`
	// WouldChange is a dry run's finding.
	WouldChange int32 `json:"wouldChange,omitempty"`
}

// Problem is what is wrong on a node.
type Problem struct {
	Node    string `json:"node"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Halt is a version that a node rolled back.
type Halt struct {
	Version Version `json:"version"`
	Node    string  `json:"node"`
	// Message has kubelet's own error.
	Message string `json:"message,omitempty"`
}

// Proof lists the soaks that a version has passed.
type Proof struct {
	Version Version `json:"version"`
	// +kubebuilder:validation:MaxItems=500
	Soaks []ProvenSoak `json:"soaks,omitempty"`
}

// MaxProvenSoaks bounds a Proof. A node with a workload that no longer fits in it soaks the change itself.
const MaxProvenSoaks = 500

// ProvenSoak is one kind of node on which a change did no harm.
type ProvenSoak struct {
	// Removal is set if the change took the settings away.
	Removal bool `json:"removal,omitempty"`
	// Workload is the UID of a controller whose replica was pinned to the node. Empty stands for any node.
	Workload types.UID `json:"workload,omitempty"`
}

// NodeDrift is one node's Drift.
type NodeDrift struct {
	Node  string `json:"node"`
	Drift `json:",inline"`
}
