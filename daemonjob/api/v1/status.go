package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/kube/status"
)

// The conditions, in their order.
const (
	// ConditionComplete is true when every node has succeeded. Its reason sums up the job.
	ConditionComplete = "Complete"
	// ConditionFailed is true when the job has ended otherwise.
	ConditionFailed = "Failed"
	// ConditionAwaited is true when joining nodes, leaving nodes or Maintenances wait for the job. Only a job that asks for that has it.
	ConditionAwaited = "Awaited"
	// ConditionDegraded is true when the job has waited so long that it needs a person. Only a job that can wait for a slot or a decision has it.
	ConditionDegraded = "Degraded"
)

// The reasons of the conditions.
const (
	ReasonComplete         = "Complete"
	ReasonRunning          = "Running"
	ReasonPaused           = "Paused"
	ReasonScheduled        = "Scheduled"
	ReasonStandby          = "Standby"
	ReasonNoNodes          = "NoNodes"
	ReasonNoCanary         = "NoCanary"
	ReasonInvalidSpec      = "InvalidSpec"
	ReasonOldDaemonSet     = "OldDaemonSet"
	ReasonNodesFailed      = "NodesFailed"
	ReasonCanaryFailed     = "CanaryFailed"
	ReasonTooManyFailures  = "TooManyFailures"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)

// The reasons of ConditionAwaited.
const (
	ReasonGate              = "Gate"
	ReasonTermination       = "Termination"
	ReasonMaintenance       = "Maintenance"
	ReasonNamespaceNotNamed = "NamespaceNotNamed"
	ReasonNoJoinTrigger     = "NoJoinTrigger"
)

// The reasons of ConditionDegraded.
const (
	ReasonStalled    = "Stalled"
	ReasonWaiting    = "Waiting"
	ReasonNotWaiting = "NotWaiting"
	// ReasonOwnCount means that the job is disruptive, but the controller may not use the shared count.
	ReasonOwnCount = "OwnCount"
)

// DaemonJobStatus sums up the DaemonJobResults. Its size does not depend on the cluster's.
type DaemonJobStatus struct {
	// Conditions are Complete, then Failed, then Awaited if the job is a gate or has onTermination or onMaintenance,
	// then Degraded if it can wait for a slot or a decision.
	Conditions         []status.Condition `json:"conditions,omitempty"`
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`

	Counters `json:",inline"`

	// Problems groups the nodes that have failed or are delayed, by reason.
	Problems []NodeGroup `json:"problems,omitempty"`
	// SkippedNodes groups the nodes that take no part, by reason.
	SkippedNodes []NodeGroup `json:"skippedNodes,omitempty"`

	// StartTime is when the job last began or resumed work.
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// CompletionTime is when it became Complete or Failed.
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// Run counts the job's starts: the first, and one for each tick, template change and rerun.
	Run      int64           `json:"run,omitempty"`
	Schedule *ScheduleStatus `json:"schedule,omitempty"`
	// Rerun is the last request that was accepted.
	Rerun *RerunStatus `json:"rerun,omitempty"`

	// Internal is the controller's own record, and no part of the API.
	Internal `json:"internal,omitzero"`
}

// Internal is what the controller must remember of a run.
type Internal struct {
	// TemplateHash identifies the template of the last run on all nodes.
	TemplateHash string `json:"templateHash,omitempty"`
	// CanaryPassed says that the canaries of that run have succeeded.
	CanaryPassed bool `json:"canaryPassed,omitempty"`
	// Sealed says that the run has finished once, so that only onJoin admits more nodes.
	Sealed bool `json:"sealed,omitempty"`
	// Halted is the reason of a halt. It lasts until the next run or edit, even if the failed nodes leave.
	Halted string `json:"halted,omitempty"`
	// WasGate says that the job is or has been a gate, and so was written for new nodes. It outlasts every run.
	WasGate bool `json:"wasGate,omitempty"`
}

// Counters count nodes. The longer names are a DaemonSet's.
type Counters struct {
	// DesiredNumberScheduled counts the nodes that take part.
	// +optional
	DesiredNumberScheduled int32 `json:"desiredNumberScheduled"`
	// CurrentNumberScheduled counts those that have, or have had, a pod.
	// +optional
	CurrentNumberScheduled int32 `json:"currentNumberScheduled"`
	// UpdatedNumberScheduled counts those whose last pod had the present template.
	// +optional
	UpdatedNumberScheduled int32 `json:"updatedNumberScheduled"`
	// NumberReady counts those that have succeeded.
	// +optional
	NumberReady int32 `json:"numberReady"`
	// NumberAvailable equals numberReady.
	// +optional
	NumberAvailable int32 `json:"numberAvailable"`
	// NumberUnavailable counts those that have not succeeded.
	// +optional
	NumberUnavailable int32 `json:"numberUnavailable"`
	// NumberMisscheduled counts those that have a pod at work, but are no longer eligible.
	// +optional
	NumberMisscheduled int32 `json:"numberMisscheduled"`
	// CollisionCount is accepted and never set.
	CollisionCount int32 `json:"collisionCount,omitempty"`
	// Active counts the nodes whose pod is pending or running.
	// +optional
	Active int32 `json:"active"`
	// Succeeded equals numberReady.
	// +optional
	Succeeded int32 `json:"succeeded"`
	// Failed counts the nodes that have failed for good.
	// +optional
	Failed int32 `json:"failed"`
	// Skipped counts the nodes that take no part.
	// +optional
	Skipped int32 `json:"skipped"`
}

// NodeGroup is the nodes that share a reason.
type NodeGroup struct {
	Reason string `json:"reason"`
	// Message is the first node's.
	Message string `json:"message,omitempty"`
	Count   int32  `json:"count"`
	// Nodes names the first few.
	Nodes []string `json:"nodes,omitempty"`
}

// ScheduleStatus is kept on the job, so that each tick starts one run whatever else is deleted.
type ScheduleStatus struct {
	// For is the schedule and time zone that next was worked out from.
	For  string       `json:"for"`
	Next metav1.Time  `json:"next"`
	Last *metav1.Time `json:"last,omitempty"`
	// Run is the run that the last tick started.
	Run int64 `json:"run,omitempty"`
}

// RerunStatus is a request, and the run that it started.
type RerunStatus struct {
	Rerun `json:",inline"`

	Run int64 `json:"run"`
}

// Condition returns the condition of a type, or an empty one.
func (s *DaemonJobStatus) Condition(kind string) status.Condition {
	return status.Find(s.Conditions, kind)
}

// Is reports whether a condition is true.
func (s *DaemonJobStatus) Is(kind string) bool {
	return s.Condition(kind).Status == metav1.ConditionTrue
}
