package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DiskLabelPrefix begins a VolumeRecord's label for each disk that it knows. The rest is a hash of the disk's id.
const DiskLabelPrefix = "disk.nodekit.dev/"

// StaticLabel is on a static provisioner's VolumeRecord, which lists only the volumes with data in one directory.
const StaticLabel = "nodekit.dev/static-provisioner"

// VolumeRecord is the cluster's copy of what one node's storage agent remembers: which
// disks were used, are held or were force-wiped. It has no owner, so that it outlasts
// the Node and the namespace. Delete it only once that node's disks are gone for good.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=volumerecords,scope=Cluster
// +kubebuilder:selectablefield:JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Operator",type=string,JSONPath=`.spec.operatorNamespace`,priority=1
// +kubebuilder:printcolumn:name="Volumes",type=integer,JSONPath=`.spec.totals.volumes`
// +kubebuilder:printcolumn:name="Used",type=integer,JSONPath=`.spec.totals.used`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.spec.totals.held`
// +kubebuilder:printcolumn:name="Forgotten",type=integer,JSONPath=`.spec.totals.forgotten`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type VolumeRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeRecordSpec `json:"spec"`
}

// VolumeRecordList is a list of VolumeRecord.
//
// +kubebuilder:object:root=true
type VolumeRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeRecord `json:"items"`
}

// VolumeRecordSpec is the record. Only the node's agent writes it.
type VolumeRecordSpec struct {
	// NodeName is the node whose agent keeps the record.
	NodeName string `json:"nodeName"`
	// OperatorNamespace is the namespace of the operator that runs the agent. A static
	// provisioner has no operator, and gives `static-` and a hash of its directory.
	//
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]{1,63}$`
	OperatorNamespace string `json:"operatorNamespace"`
	// Record is the record's JSON, compressed with gzip and encoded in base64.
	Record string `json:"record"`
	// Totals sums the record up for people and for DaemonJobs.
	//
	// +optional
	Totals RecordTotals `json:"totals"`
}

// RecordTotals counts what a record has.
type RecordTotals struct {
	// Volumes counts every volume.
	Volumes int32 `json:"volumes"`
	// Used counts the volumes that have had a claim, and are not yet cleaned or held.
	Used int32 `json:"used"`
	// Held counts the volumes that wait for an administrator's decision.
	Held int32 `json:"held"`
	// Forgotten counts the disks that have no volume any more, and may still hold data.
	Forgotten int32 `json:"forgotten"`
}
