package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DaemonJob runs a pod to completion on every node that its template selects.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=dj
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.status.desiredNumberScheduled`
// +kubebuilder:printcolumn:name=Succeeded,type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name=Active,type=integer,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name=Failed,type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name=Skipped,type=integer,JSONPath=`.status.skipped`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Next,type=string,priority=1,JSONPath=`.status.schedule.next`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[0].message`
type DaemonJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DaemonJobSpec   `json:"spec"`
	Status DaemonJobStatus `json:"status,omitempty"`
}

// DaemonJobList is a list of DaemonJobs.
//
// +kubebuilder:object:root=true
type DaemonJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []DaemonJob `json:"items"`
}

// DaemonJobSpec says what to run, where, how fast and how often.
//
// +kubebuilder:validation:XValidation:rule="(has(self.triggers) && has(self.triggers.onTermination)) == (has(oldSelf.triggers) && has(oldSelf.triggers.onTermination))",message="triggers.onTermination can't be added or removed: create another DaemonJob"
// +kubebuilder:validation:XValidation:rule="!has(self.rerun) || !has(self.triggers) || !has(self.triggers.onTermination)",message="a job with triggers.onTermination runs only when a node leaves, and takes no rerun"
// +kubebuilder:validation:XValidation:rule="(has(self.triggers) && has(self.triggers.onMaintenance)) == (has(oldSelf.triggers) && has(oldSelf.triggers.onMaintenance))",message="triggers.onMaintenance can't be added or removed: create another DaemonJob"
// +kubebuilder:validation:XValidation:rule="!has(self.rerun) || !has(self.triggers) || !has(self.triggers.onMaintenance)",message="a job with triggers.onMaintenance runs only in a Maintenance, and takes no rerun"
type DaemonJobSpec struct {
	// Template is the pod. Its nodeSelector, affinity and tolerations choose the nodes.
	// An edit applies to the pods that start later, and replaces those that are stuck. With restartPolicy OnFailure, or with no limit on retries,
	// kubelet restarts a container that fails. Otherwise each retry is a new pod, which runs every container again.
	Template Template `json:"template"`
	// Selector is accepted and ignored. It selects no nodes.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// PauseImage is accepted and ignored.
	PauseImage string `json:"pauseImage,omitempty"`
	// ContainerOrder is Sequential (the default) or Parallel.
	// With Sequential, only the last container may have probes or a lifecycle.
	ContainerOrder ContainerOrder `json:"containerOrder,omitempty"`
	// OutputLines is how many of the last lines of output each result keeps, within 2 KiB. The default is 20.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	OutputLines *int32 `json:"outputLines,omitempty"`

	// Disruptive says that the job may take a node out of service, so that each node waits for a slot in the count that all of nodekit shares.
	// If it is unset, a job is disruptive when it has parallelism or a canary, and its pod can reach the host.
	// A pod can reach the host if it has hostPID or hostIPC, or a container that is privileged, adds a capability or mounts a hostPath for
	// writing. A read-only mount counts too if it is a socket or a device, or overlaps /dev, /run or /var/run.
	Disruptive *bool `json:"disruptive,omitempty"`
	// LeavesVolumesAlone declares that the job harms no data on a node's disks. Without it, a job with onJoin whose pod can
	// reach the host waits for a decision on a node that joins with volumes.
	LeavesVolumesAlone bool `json:"leavesVolumesAlone,omitempty"`

	// Parallelism is how many nodes work at once: a count, or a percentage rounded up. The default is all, or 1 if disruptive is true.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 1000000 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a count from 1, or a percentage from 1% to 100%"
	Parallelism *intstr.IntOrString `json:"parallelism,omitempty"`
	// Canary names the nodes that must succeed before any other starts.
	Canary *Canary `json:"canary,omitempty"`
	// MaxFailedNodes halts the job when more nodes than this have failed: a count, or a percentage rounded down.
	// The default is no limit.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^([1-9]?[0-9]|100)%$')",message="must be a count from 0, or a percentage from 0% to 100%"
	MaxFailedNodes *intstr.IntOrString `json:"maxFailedNodes,omitempty"`
	// Paused keeps new pods from starting. Running ones finish.
	// A paused gate keeps joining nodes waiting, and a paused hook keeps its Maintenance waiting.
	Paused bool `json:"paused,omitempty"`
	// BackoffLimit is how often a node is retried. By default, a job is retried for ever, as the original DaemonJob's were.
	// The default is 3 instead if restartPolicy is Never or OnFailure, or if the job has disruptive, parallelism, canary, maxFailedNodes, onTermination or onMaintenance.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// BackoffSeconds is the wait before a node's first retry. It doubles, up to 5 minutes. The default is 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=300
	BackoffSeconds *int32 `json:"backoffSeconds,omitempty"`
	// NodeDeadlineSeconds limits each node's time from its first attempt, Pending and retries included.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	NodeDeadlineSeconds *int32 `json:"nodeDeadlineSeconds,omitempty"`
	// LostNodeSeconds is how long a node may be down in the middle of its work before it has failed. The default is 300,
	// but a job with no limit on retries skips such a node.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	LostNodeSeconds *int32 `json:"lostNodeSeconds,omitempty"`
	// ActiveDeadlineSeconds limits each run of the whole job. Resuming a paused job restarts it.
	// A node that joins or reboots later gets the whole time for itself. Without a deadline, a pod that can't be created or scheduled is tried for
	// ever.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	ActiveDeadlineSeconds *int32 `json:"activeDeadlineSeconds,omitempty"`
	// TTLSecondsAfterFinished deletes a finished job and its results. A job with triggers stays, and loses only its failed pods.
	// With onTermination or onMaintenance, it is how long after its end a deleted node's result stays: by default a day.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`

	// Triggers say when to run again. With none, the job runs once.
	Triggers Triggers `json:"triggers,omitzero"`
	// Rerun asks for another run whenever its id changes.
	Rerun *Rerun `json:"rerun,omitempty"`
}

// ContainerOrder says how a pod's containers run.
//
// +kubebuilder:validation:Enum=Sequential;Parallel
type ContainerOrder string

// The orders of containers.
const (
	Sequential ContainerOrder = "Sequential"
	Parallel   ContainerOrder = "Parallel"
)

// Canary chooses the nodes that go first. If one fails, the job halts.
//
// +kubebuilder:validation:XValidation:rule="has(self.count) != has(self.selector)",message="set either count or selector"
type Canary struct {
	// Count takes any nodes: so many, or a percentage rounded up.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 1000000 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a count from 1, or a percentage from 1% to 100%"
	Count *intstr.IntOrString `json:"count,omitempty"`
	// Selector takes the job's nodes that have these labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Triggers may be combined, except for onTermination and onMaintenance.
//
// +kubebuilder:validation:XValidation:rule="!has(self.onTermination) || !(has(self.onJoin) && self.onJoin || has(self.onReboot) && self.onReboot || has(self.onTemplateChange) && self.onTemplateChange || has(self.schedule))",message="onTermination can't be combined with another trigger: create another DaemonJob"
// +kubebuilder:validation:XValidation:rule="has(self.schedule) || !has(self.timeZone) && !has(self.startingDeadlineSeconds)",message="a timeZone or startingDeadlineSeconds needs a schedule"
// +kubebuilder:validation:XValidation:rule="!has(self.onMaintenance) || !(has(self.onJoin) && self.onJoin || has(self.onReboot) && self.onReboot || has(self.onTemplateChange) && self.onTemplateChange || has(self.schedule) || has(self.onTermination))",message="onMaintenance can't be combined with another trigger: create another DaemonJob"
// +kubebuilder:validation:XValidation:rule="has(self.onMaintenance) || !has(self.maintenanceName)",message="a maintenanceName needs onMaintenance"
type Triggers struct {
	// OnJoin also runs on each node that joins, or becomes eligible, after the job has finished.
	// With the label nodekit.dev/gate=true, a joining node waits for the job, outside parallelism, canary and maxFailedNodes. The node waits even
	// if the job does not tolerate one of its taints, so keep such a job off a node with a selector.
	OnJoin bool `json:"onJoin,omitempty"`
	// OnReboot runs again on a node after each of its reboots.
	OnReboot bool `json:"onReboot,omitempty"`
	// OnTemplateChange runs again on every node when the template changes.
	OnTemplateChange bool `json:"onTemplateChange,omitempty"`
	// OnTermination runs on a node each time that the termination handler empties it, and at no other time.
	// It is BeforeDrain or AfterDrain.
	// The job ignores parallelism, canary and maxFailedNodes, tolerates the taints of a leaving node, and is never Complete. A pod's grace period
	// is cut to half of the time left. The handler stops waiting for a job that has not started after a third of its time, or after five minutes.
	OnTermination TerminationStep `json:"onTermination,omitempty"`
	// OnMaintenance runs on a node each time that a Maintenance works on it, and at no other time.
	// It is BeforeDrain, AfterDrain or AfterReboot. If the job fails, the Maintenance halts.
	// The job ignores parallelism, canary and maxFailedNodes, and is never Complete. A node with a taint that the job does not tolerate is not
	// started. Without nodeDeadlineSeconds, a pod that can't start fails after 10 minutes, and a running one has no limit.
	OnMaintenance MaintenanceStep `json:"onMaintenance,omitempty"`
	// MaintenanceName limits onMaintenance to the Maintenance of this name. By default the job hooks into every one.
	// +kubebuilder:validation:MaxLength=253
	MaintenanceName string `json:"maintenanceName,omitempty"`
	// Schedule runs on every node at these times, in cron's five fields or as @daily and the like.
	// If it is the only trigger, the first run waits for it.
	// Missed ticks count as one, and a node that has not finished lets a tick pass. Daylight saving can skip or repeat a tick, as in a CronJob.
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule,omitempty"`
	// TimeZone is the schedule's, such as Europe/Paris. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// StartingDeadlineSeconds drops a tick that can't be taken within this time. By default a late tick still runs.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	StartingDeadlineSeconds int32 `json:"startingDeadlineSeconds,omitempty"`
}

// AtStep tells whether the job runs only at a step of a node's termination or maintenance. Such a job has no runs and no rollout.
func (t Triggers) AtStep() bool { return t.OnTermination != "" || t.OnMaintenance != "" }

// TerminationStep is when a job runs on a node that is leaving.
//
// +kubebuilder:validation:Enum=BeforeDrain;AfterDrain
type TerminationStep string

// The steps that a job may choose.
const (
	BeforeDrain TerminationStep = "BeforeDrain"
	AfterDrain  TerminationStep = "AfterDrain"
)

// MaintenanceStep is when a job runs on a node that is under maintenance.
//
// +kubebuilder:validation:Enum=BeforeDrain;AfterDrain;AfterReboot
type MaintenanceStep string

// Rerun is a request to run again: by default on every node.
type Rerun struct {
	// ID is any text that differs from the last request's, such as the time.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	ID string `json:"id"`
	// Nodes limits the request to the nodes of these names.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=500
	// +kubebuilder:validation:items:MaxLength=253
	Nodes []string `json:"nodes,omitempty"`
	// FailedOnly limits the request to nodes that have failed.
	FailedOnly bool `json:"failedOnly,omitempty"`
}
