package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// NodeConfigKind is the kind of a NodeConfig.
	NodeConfigKind = "NodeConfig"
	// Finalizer keeps a deleted NodeConfig until its nodes are restored.
	Finalizer = "nodekit.dev/restore-nodes"
	// CordonOwner is the name under which the controller cordons a node.
	CordonOwner = "nodecfg"
)

// NodeConfig is the configuration of the nodes that it selects.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nc
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=Updated,type=integer,JSONPath=`.status.updated`
// +kubebuilder:printcolumn:name=Changing,type=integer,JSONPath=`.status.changing`
// +kubebuilder:printcolumn:name=Failed,type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Priority,type=integer,priority=1,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NodeConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodeConfigSpec   `json:"spec"`
	Status NodeConfigStatus `json:"status,omitzero"`
}

// NodeConfigList is a list of NodeConfigs.
//
// +kubebuilder:object:root=true
type NodeConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeConfig `json:"items"`
}

// NodeConfigSpec says which nodes get the settings, and how fast.
//
// +kubebuilder:validation:XValidation:rule="!has(self.network) || [has(self.network.kuryr), has(self.network.bridge), has(self.network.ptp), has(self.network.conflist)].filter(given, given).size() <= 1",message="a node has one network plugin",fieldPath=".network"
type NodeConfigSpec struct {
	// NodeSelector chooses nodes by label. Unset, it selects none; {} selects all.
	// A node that registers again and is no longer selected keeps its files. To restore it, select it with an empty NodeConfig.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Priority decides between NodeConfigs that set the same thing on a node. The higher wins.
	// Maps are merged by key, and taints by key and effect. Other lists, and the network plugin, are replaced whole.
	Priority int32 `json:"priority,omitempty"`
	// MaxUnavailable is how many of its nodes may be out of service at once, for any cause: a count or a percentage. The default is 1.
	// A percentage rounds down, to at least 1. If it is set, it also limits other NodeConfigs' changes to these nodes.
	//
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be 1 or more, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// SoakSeconds is how long a change runs on one node before other nodes get it. The trial is repeated for each workload that has pinned pods.
	// Later nodes are watched for as long, while the rollout goes on. The default is 60, which is long enough for Kubernetes to notice a dead node.
	// 0 turns the soak off. A first node that was drained stays cordoned through its soak, since its rollback needs an empty node too.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	SoakSeconds *int32 `json:"soakSeconds,omitempty"`
	// Paused starts the change on no further node.
	Paused bool `json:"paused,omitempty"`
	// DryRun leaves the nodes as they are, and has each report its diff.
	DryRun bool `json:"dryRun,omitempty"`
	// Retry is a number that you change to try again the settings that a node has rolled back or refused.
	Retry int32 `json:"retry,omitempty"`

	Settings `json:",inline"`
}

// Source names the NodeConfig as it stands. Editing its selector or its pace leaves that the same.
func (c *NodeConfig) Source() Source {
	return Source{Name: c.Name, UID: c.UID, Priority: c.Spec.Priority, Digest: c.Spec.Digest(), Retry: c.Spec.Retry}
}

// Version names what the NodeConfig asks for: its settings, or that they be taken away.
func (c *NodeConfig) Version() Version {
	return Version{Source: c.Source(), Deleted: c.DeletionTimestamp != nil}
}

// Digest tells different settings apart.
func (s *Settings) Digest() string {
	// Only a raw field that isn't JSON can fail, and the API server stores none.
	data, _ := json.Marshal(s)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
