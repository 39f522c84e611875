package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// MaintenanceKind is the kind of a Maintenance.
	MaintenanceKind = "Maintenance"
	// MaintenanceCordonOwner is the name under which a Maintenance cordons a node.
	MaintenanceCordonOwner = "maintenance"
)

// Maintenance takes the nodes that it selects, a few at a time, through a cordon, a drain, jobs and a reboot.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mnt
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=Done,type=integer,JSONPath=`.status.done`
// +kubebuilder:printcolumn:name=Active,type=integer,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Complete")].message`
type Maintenance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MaintenanceSpec   `json:"spec"`
	Status MaintenanceStatus `json:"status,omitzero"`
}

// MaintenanceList is a list of Maintenances.
//
// +kubebuilder:object:root=true
type MaintenanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Maintenance `json:"items"`
}

// MaintenanceSpec says which nodes are maintained, when, and how.
//
// +kubebuilder:validation:XValidation:rule="has(self.sentinel) == has(oldSelf.sentinel)",message="a sentinel can't be added or removed: create another Maintenance"
type MaintenanceSpec struct {
	// NodeSelector chooses nodes by label. Unset, it selects none, unless nodeNames is set; {} selects all.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// NodeNames limits it to the nodes of these names.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=500
	NodeNames []string `json:"nodeNames,omitempty"`
	// MaxUnavailable is how many of its nodes may be out of service at once, for any cause: a count or a percentage. The default is 1.
	//
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be 1 or more, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Sentinel makes it run whenever a node needs it. Unset, it runs once on each node that existed when it was created.
	// If it is still set after a node's maintenance, that node is not rebooted again, and the Maintenance reports SentinelFailed.
	Sentinel *Sentinel `json:"sentinel,omitempty"`
	// Window limits when work on a node may start. Work that has begun is finished.
	Window *Window `json:"window,omitempty"`
	// Blockers keep a node from being started, drained or rebooted.
	Blockers Blockers `json:"blockers,omitzero"`
	// Drain says how the node is emptied.
	// It spares nodecfg's controller, and DaemonJob's if a job hooks in, since they may have no other node to go to.
	Drain DrainOptions `json:"drain,omitzero"`
	// Reboot, if set, reboots each node after its drain. {} takes the defaults.
	// The node must return Ready with a new boot ID. The agent reboots it only once, even if the agent restarts.
	Reboot *Reboot `json:"reboot,omitempty"`
	// RequiredJobs names DaemonJobs, as NAME or NAMESPACE/NAME, that must exist and hook into this Maintenance before any node starts.
	// +kubebuilder:validation:MaxItems=100
	RequiredJobs []string `json:"requiredJobs,omitempty"`
	// LabelsBefore are put on a node with its cordon, and taken back with it.
	LabelsBefore map[string]string `json:"labelsBefore,omitempty"`
	// LabelsAfter are put on a node when it is uncordoned after its maintenance, and stay.
	LabelsAfter map[string]string `json:"labelsAfter,omitempty"`
	// Notify sends a message at each drain, reboot and uncordon, and when the Maintenance needs a person. {} takes the defaults.
	// Put a Shoutrrr URL under the key url in the Secret nodekit-notify, in nodekit's namespace. A change to the Secret takes about a minute to
	// arrive. A restart of the controller loses no message, but may repeat one. Only the generic webhook is tested.
	Notify *Notify `json:"notify,omitempty"`
	// Paused starts no further node.
	Paused bool `json:"paused,omitempty"`
	// DryRun leaves the nodes as they are, and shows their order in the status.
	DryRun bool `json:"dryRun,omitempty"`
	// Retry is a number that you change to end a halt. The step that failed is then tried again.
	Retry int32 `json:"retry,omitempty"`
}

// Sentinel is how a node shows that it needs maintenance. With neither a file nor a command, it is the file /var/run/reboot-required.
//
// +kubebuilder:validation:XValidation:rule="!has(self.file) || !has(self.command)",message="set either file or command"
type Sentinel struct {
	// File is a path on the node. The node needs maintenance while it exists.
	// +kubebuilder:validation:Pattern=`^/`
	// +kubebuilder:validation:MaxLength=4096
	File string `json:"file,omitempty"`
	// Command is run on the node as root, with no shell, for up to a minute. The exit status 0 means that the node needs maintenance.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Command []string `json:"command,omitempty"`
	// PeriodSeconds is the time between looks. The default is 60 for a file, and 3600 for a command.
	// +kubebuilder:validation:Minimum=1
	PeriodSeconds int32 `json:"periodSeconds,omitempty"`
}

// Window is a weekly span of time. One that ends before it starts runs overnight, into the day after each of its days.
type Window struct {
	// Days are names such as Mon or Monday, or numbers from 0 for Sunday. The default is every day.
	// +kubebuilder:validation:MaxItems=14
	Days []intstr.IntOrString `json:"days,omitempty"`
	// Start is a time of day, such as "22:00" or "10pm". The default is midnight.
	Start string `json:"start,omitempty"`
	// End is a time of day. The default is midnight.
	End string `json:"end,omitempty"`
	// TimeZone is a name such as Europe/Paris. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// Blockers are checked before a node starts, before its drain, and again just before its reboot.
type Blockers struct {
	// PodSelectors are label selectors, as kubectl's -l takes them. A pod that matches one blocks its own node while it is Pending or Running.
	// +kubebuilder:validation:MaxItems=100
	PodSelectors []string `json:"podSelectors,omitempty"`
	// Alerts blocks every node while Prometheus has an active alert, or can't be asked.
	// A drain can raise alerts, or evict Prometheus. So once its drain has begun, a node waits only for firing alerts that are not about the node
	// or its pinned pods, going by labels such as node and pod. nodekit's own alerts about waiting work never block.
	Alerts *Alerts `json:"alerts,omitempty"`
}

// Alerts chooses among a Prometheus server's alerts.
type Alerts struct {
	// URL is the server's, such as http://prometheus.monitoring:9090.
	// +kubebuilder:validation:Pattern=`^https?://`
	URL string `json:"url"`
	// Ignore is a regular expression for the names of alerts that don't block.
	Ignore string `json:"ignore,omitempty"`
	// Only is a regular expression for the names of the only alerts that block.
	Only string `json:"only,omitempty"`
	// FiringOnly ignores alerts that are still pending. Those never hold back a node whose drain has begun.
	FiringOnly bool `json:"firingOnly,omitempty"`
}

// DrainOptions adjust a drain, which always keeps to disruption budgets.
type DrainOptions struct {
	// TimeoutSeconds is how long a drain may take, and how long a blocker may hold up a cordoned node. The node is then uncordoned,
	// and the Maintenance halts. The default is 3600.
	// +kubebuilder:validation:Minimum=1
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
	// DelaySeconds is the wait between the cordon and the drain, for example for load balancers to let go of the node.
	// +kubebuilder:validation:Minimum=0
	DelaySeconds int32 `json:"delaySeconds,omitempty"`
	// GracePeriodSeconds replaces each pod's own.
	// +kubebuilder:validation:Minimum=1
	GracePeriodSeconds int32 `json:"gracePeriodSeconds,omitempty"`
	// PodSelector, as kubectl's -l takes it, limits the drain to the pods that match.
	PodSelector string `json:"podSelector,omitempty"`
}

// Reboot says how a node is rebooted.
type Reboot struct {
	// Command is run on the node as root, with no shell. The default is systemctl reboot.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Command []string `json:"command,omitempty"`
	// DelaySeconds is the wait between the drain's jobs and the reboot.
	// +kubebuilder:validation:Minimum=0
	DelaySeconds int32 `json:"delaySeconds,omitempty"`
	// TimeoutSeconds is how long the node has to be Ready again before the Maintenance halts. The default is 1200.
	// +kubebuilder:validation:Minimum=1
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// Notify says where messages go. In each message, %s stands for the node's name.
type Notify struct {
	// Key is one of the Secret nodekit-notify, in nodekit's namespace. It has a Shoutrrr URL, or several that commas separate. The default is url.
	// +kubebuilder:validation:Pattern=`^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$`
	Key string `json:"key,omitempty"`
	// Drain is by default "Draining node %s".
	Drain string `json:"drain,omitempty"`
	// Reboot is by default "Rebooting node %s".
	Reboot string `json:"reboot,omitempty"`
	// Uncordon is by default "Node %s is back in service".
	Uncordon string `json:"uncordon,omitempty"`
}

// Notification is a message. It is stored in the same write as its cause, so that it outlasts the controller.
type Notification struct {
	ID string `json:"id"`
	// Time puts messages in order.
	Time metav1.MicroTime `json:"time"`
	// Maintenance and Key are kept here because the Maintenance may be deleted before the message is sent.
	Maintenance string `json:"maintenance"`
	// +kubebuilder:validation:Pattern=`^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$`
	Key  string `json:"key"`
	Text string `json:"text"`
}

// ConditionComplete is true once a Maintenance has no node left to do. With ConditionDegraded, it shares one reason.
const ConditionComplete = "Complete"

// The reasons of a Maintenance's conditions, beside Invalid, Halted, Stalled, Paused, DryRun and NoNodes.
const (
	ReasonComplete = "Complete"
	// ReasonStandby means that no node's sentinel calls for maintenance.
	ReasonStandby       = "Standby"
	ReasonRunning       = "Running"
	ReasonOutsideWindow = "OutsideWindow"
	// ReasonBlocked means that nodes are due, and none can start.
	ReasonBlocked = "Blocked"
	// ReasonSentinelFailed means that a sentinel can't be read, or is still set after its node's maintenance.
	ReasonSentinelFailed = "SentinelFailed"
)

// Why a Maintenance halts.
const (
	ReasonJobFailed       = "JobFailed"
	ReasonDrainTimedOut   = "DrainTimedOut"
	ReasonRebootFailed    = "RebootFailed"
	ReasonNodeNotReturned = "NodeNotReturned"
)

// MaxListedNodes keeps a Maintenance's size from growing with the cluster.
const MaxListedNodes = 100

// MaintenanceStatus sums up the nodes.
type MaintenanceStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Nodes are those that it selects, or is still working on. The next three add up to it.
	// +optional
	Nodes int32 `json:"nodes"`
	// Done are those that have had their maintenance, or need none.
	// +optional
	Done int32 `json:"done"`
	// +optional
	Active int32 `json:"active"`
	// +optional
	Waiting int32 `json:"waiting"`
	// Order lists the nodes at work, and then those that wait, in the order in which they are tried. It has the first 100.
	Order []NodeStep `json:"order,omitempty"`
	// Halt is the failure that stopped it. It outlasts its node.
	Halt *MaintenanceHalt `json:"halt,omitempty"`
	// CompletionTime is when a Maintenance that runs once was done. It starts no node after that.
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// Unsent has the notifications about the Maintenance that have yet to be sent.
	Unsent []Notification `json:"unsent,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeStep is where one node stands.
type NodeStep struct {
	Node string `json:"node"`
	// NodeUID is set for a node at work, so that its deletion is noticed.
	NodeUID types.UID `json:"nodeUID,omitempty"`
	// Step is empty for a node that waits.
	Step Step `json:"step,omitempty"`
	// Message says what the node is waiting for.
	Message string `json:"message,omitempty"`
}

// MaintenanceHalt is a step that failed.
type MaintenanceHalt struct {
	Node    string `json:"node"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// Retry is spec.retry at the time. The halt lasts while that stays the same.
	Retry int32 `json:"retry,omitempty"`
}
