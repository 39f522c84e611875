package explain

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/kube/status"
	"nodekit.dev/nodekit/internal/node/disruption"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// service says how the node stands in the count of nodes out of service, and reports whether it is one.
func (q *inquiry) service(node *corev1.Node) bool {
	if disruption.Excluded(node) {
		q.add(finding.New(finding.Note, "Excluded", "It is excluded from the limits on planned work. Nothing waits for it, and no such work starts on it.").
			Do("If it is back in service, remove the label.", phrase.Kubectl("label", "node", node.Name, disruption.ExcludeLabel+"-")))
		return false
	}
	o, out := disruption.OutageOf(node, outage.Slots(q.Snapshot))
	if out {
		q.add(outage.Describe(q.Snapshot, o))
	}
	q.unchecked("whether planned work holds it", q.Slots.Gap)
	return out
}

func (q *inquiry) maintenance(node *corev1.Node) {
	q.unchecked("whether it is due for maintenance", q.Maintenances.Gap, q.MaintenanceStates.Gap)
	var state nodecfg.MaintenanceStateSpec
	if found := q.MaintenanceStates.Find(func(s *nodecfg.MaintenanceState) bool { return s.Spec.NodeUID == node.UID }); found != nil {
		state = found.Spec
	}
	if run := state.Run; run != nil {
		f := finding.New(finding.Waiting, "UnderMaintenance", "Maintenance %s is at the step %s, which began %s.", run.Maintenance, run.Step, phrase.When(run.Since.Time, q.Now)).With(run.Message)
		if run.Failure != nil {
			f = f.With("The step has failed. " + phrase.Cause(run.Failure.Reason, run.Failure.Message))
			f.Severity = finding.Problem
		}
		q.add(f)
	}
	for i := range q.Maintenances.Items {
		m := &q.Maintenances.Items[i]
		running := state.Run != nil && state.Run.MaintenanceUID == m.UID
		place, waits := placeIn(m, node, state)
		if waits && !running {
			q.add(finding.New(finding.Waiting, "AwaitingMaintenance", "It waits for its turn in Maintenance %s.", m.Name).With(cmp.Or(place.Message, outage.Summary(m).Message)))
		}
		if f, troubled := outage.Trouble(m); troubled && (running || waits || m.Status.Halt != nil && m.Status.Halt.Node == node.Name) {
			q.add(f)
		}
	}
}

// placeIn tells whether a Maintenance has yet to start on the node. Its status lists only the first of those that wait.
func placeIn(m *nodecfg.Maintenance, node *corev1.Node, state nodecfg.MaintenanceStateSpec) (_ nodecfg.NodeStep, waits bool) {
	order := m.Status.Order
	if i := slices.IndexFunc(order, func(s nodecfg.NodeStep) bool { return s.Node == node.Name }); i >= 0 {
		return order[i], order[i].Step == "" && !m.Spec.DryRun
	}
	done := slices.ContainsFunc(state.Done, func(run nodecfg.FinishedRun) bool { return run.MaintenanceUID == m.UID })
	if len(order) < nodecfg.MaxListedNodes || done || m.Spec.DryRun || m.Spec.Sentinel != nil || m.CreationTimestamp.Before(&node.CreationTimestamp) {
		return nodecfg.NodeStep{}, false
	}
	named := slices.Contains(m.Spec.NodeNames, node.Name)
	if m.Spec.NodeSelector == nil {
		return nodecfg.NodeStep{}, named
	}
	return nodecfg.NodeStep{}, fit.Selects(m.Spec.NodeSelector, node.Labels) && (named || m.Spec.NodeNames == nil)
}

// soak describes the trial of a change, if one is under way.
func (q *inquiry) soak(soak *nodecfg.Soak) {
	if soak == nil || soak.Verdict != "" {
		return
	}
	length, when := time.Duration(soak.Seconds)*time.Second, "The soak begins once the change is made."
	if !soak.Since.IsZero() {
		when = "The soak is due to end " + q.formatTime(soak.Since.Add(length)) + "."
	}
	meanwhile := "before it goes further"
	if soak.Watch {
		meanwhile = "while it goes on to other nodes"
	}
	q.add(finding.New(finding.Waiting, nodecfg.ReasonSoaking, "The change soaks here for %s %s, and is rolled back if it does harm.", length, meanwhile).With(when))
}

// configBlockers quotes the NodeConfigs that a node waits for. The node's own state names no blocker, as each new one would be a write for every node.
func (q *inquiry) configBlockers(next *nodecfg.Revision) {
	q.unchecked("what its configuration waits for", q.Configs.Gap)
	for _, config := range q.Configs.Items {
		ready := status.Find(config.Status.Conditions, nodecfg.ConditionReady)
		wanted := next == nil || slices.ContainsFunc(next.Sources, func(s nodecfg.Source) bool { return s.UID == config.UID })
		// One that is being deleted is no source of the next revision, but may be its cause.
		if (wanted || config.DeletionTimestamp != nil) && config.Status.Waiting > 0 && ready.ObservedGeneration == config.Generation {
			degraded := status.Find(config.Status.Conditions, nodecfg.ConditionDegraded).Status == metav1.ConditionTrue
			q.add(notStarted(degraded, ready.Reason, "NodeConfig "+config.Name, ready.Message))
		}
	}
}

// jobBlockers quotes the DaemonJobs that have yet to start on the node, and that say what they wait for.
func (q *inquiry) jobBlockers(node *corev1.Node) {
	q.unchecked("what its jobs wait for", q.Jobs.Gap)
	for i := range q.Jobs.Items {
		job := &q.Jobs.Items[i]
		c := job.Status.Condition(jobs.ConditionDegraded)
		if c.Reason != jobs.ReasonWaiting && c.Reason != jobs.ReasonStalled || job.Status.ObservedGeneration < job.Generation {
			continue
		}
		result := q.Results.Find(func(r *results.DaemonJobResult) bool { return r.Spec.JobUID == job.UID && r.Spec.NodeUID == node.UID })
		if result != nil && result.Status.Phase == results.Waiting || result == nil && q.Results.Known() && selects(job, node) {
			q.add(notStarted(job.Status.Is(jobs.ConditionDegraded), c.Reason, "Job "+job.Namespace+"/"+job.Name, c.Message))
		}
	}
}

func selects(job *jobs.DaemonJob, node *corev1.Node) bool {
	var pod corev1.Pod
	if json.Unmarshal(job.Spec.Template.Spec.Raw, &pod.Spec) != nil {
		return false
	}
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(&pod).Match(node)
	return selected
}

func notStarted(degraded bool, reason, what, message string) finding.Finding {
	f := finding.New(finding.Waiting, reason, "%s has yet to start here.", what).With(message)
	if degraded {
		f.Severity = finding.Problem
	}
	return f
}
