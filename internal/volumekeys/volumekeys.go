// Package volumekeys names the labels, annotations and finalizers through
// which the storage operator, its agents and administrators talk.
package volumekeys

// Keys on PVs that local-storage-operator defined.
const (
	OwnerKindLabel            = "storage.openshift.com/owner-kind"
	OwnerNameLabel            = "storage.openshift.com/owner-name"
	OwnerNamespaceLabel       = "storage.openshift.com/owner-namespace"
	LocalVolumeNameLabel      = "storage.openshift.com/local-volume-owner-name"
	LocalVolumeNamespaceLabel = "storage.openshift.com/local-volume-owner-namespace"
	DeviceNameAnnotation      = "storage.openshift.com/device-name"
	DeviceIDAnnotation        = "storage.openshift.com/device-id"
	// PVFinalizer keeps a PV until its node has recorded how it ended.
	PVFinalizer = "storage.openshift.com/lso-symlink-deleter"
)

// Annotations on PVs.
const (
	// ProvisionedByAnnotation names the agent: ProvisionerPrefix, the Node's
	// name, and for some agents a dash and the Node's UID.
	ProvisionedByAnnotation = "pv.kubernetes.io/provisioned-by"
	ProvisionerPrefix       = "local-volume-provisioner-"
	// IdentityAnnotation holds the evidence that identifies the disk, as JSON.
	IdentityAnnotation = "nodekit.dev/disk-identity"
	// PublicationAnnotation tells apart the PVs that one volume has had.
	PublicationAnnotation = "nodekit.dev/publication"
	// NodeUIDAnnotation holds the UID of the Node on which the disk was last found.
	NodeUIDAnnotation = "nodekit.dev/node-uid"
	// CleanedAnnotation says how the volume was cleaned before this PV was made.
	CleanedAnnotation = "nodekit.dev/cleaned"
	// ProblemAnnotation says what is wrong with the volume.
	ProblemAnnotation = "nodekit.dev/problem"
	// ContentsAnnotation holds the digest of the disk's samples when the PV was made.
	ContentsAnnotation = "nodekit.dev/contents"
	// ClassAnnotation holds the reclaim policy and mount options that the class had when the PV was made.
	ClassAnnotation = "nodekit.dev/class-settings"
	// UsedByAnnotation holds the UID of the latest claim that the agent saw. A PV from an earlier backup lacks it.
	UsedByAnnotation = "nodekit.dev/used-by"
	// BoundByControllerAnnotation is Kubernetes' own. A PV whose claimRef an administrator wrote lacks it.
	BoundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller"
	// GivenUpAnnotation is set before the operator deletes a lost volume's
	// claim. Losing a claim that way is no consent to clean the disk.
	GivenUpAnnotation = "nodekit.dev/given-up"
)

// DiskLabel on a PV holds the key of its disk's identity, by which another node that sees the disk finds the PV.
const DiskLabel = "nodekit.dev/disk"

// HostnameDiffersLabel is on a PV whose node's hostname is not its name. It has the admission policy look the hostname up.
const HostnameDiffersLabel = "nodekit.dev/hostname-differs"

// Annotations on Nodes.
const (
	// DecisionPrefix and a volume's name make the key of an administrator's
	// decision about it. The value is "wipe:", "forget:", "trust:" or "offer:", and the hold's code.
	DecisionPrefix = "volume.nodekit.dev/"
	// RecordAnnotation holds the node's record where the agent has no directory for it.
	RecordAnnotation = "nodekit.dev/volume-record"
)

// LostAfterAnnotation on a StorageClass opts it in to the release of lost
// volumes. Its value is the grace period, such as "10m".
const LostAfterAnnotation = "nodekit.dev/release-lost-after"

// AllowScaleDownAnnotation on a StorageClass, with the value "true", lets autoscalers remove the nodes that have its volumes.
const AllowScaleDownAnnotation = "nodekit.dev/allow-scale-down"

// The annotations that keep a Node from autoscalers.
const (
	KarpenterAnnotation         = "karpenter.sh/do-not-disrupt"
	ClusterAutoscalerAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// BlocksScaleDownAnnotation lists those of the two that the operator set, with a space between.
	BlocksScaleDownAnnotation = "nodekit.dev/blocks-scale-down"
	// HeldByAnnotation lists who holds a volume on the Node, with spaces between: operators by their namespaces, and static provisioners by their directories' hashes.
	HeldByAnnotation = "nodekit.dev/volumes-held-by"
)

// The keys by which the operator records a loss on its PV. Their values are the stage that the release has reached, a time in RFC 3339, and the cause.
const (
	LostLabel           = "nodekit.dev/lost"
	LostSinceAnnotation = "nodekit.dev/lost-since"
	LostCauseAnnotation = "nodekit.dev/lost-cause"
)
