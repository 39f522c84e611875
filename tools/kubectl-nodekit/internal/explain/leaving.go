package explain

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

var steps = map[lifecycle.Step]string{
	lifecycle.Noticed:     "It waits for its turn to be drained.",
	lifecycle.BeforeDrain: "Its termination jobs run, and then it is drained.",
	lifecycle.Draining:    "Its pods are being evicted.",
	lifecycle.AfterDrain:  "It is drained, and its last termination jobs run.",
	lifecycle.Empty:       "It is empty, and nothing more is waited for.",
}

func (q *inquiry) departure(node *corev1.Node) {
	q.notices(node)
	d, leaving := lifecycle.Leaving(node)
	if !leaving {
		return
	}
	f := finding.New(finding.Waiting, string(d.Step), "It has had a notice (%s). %s", d.Cause, steps[d.Step])
	if !d.Deadline.IsZero() {
		f = f.With("Deadline: " + q.formatTime(d.Deadline))
	}
	if !d.JobsUntil.IsZero() {
		f = f.With("Its jobs are stopped " + q.formatTime(d.JobsUntil))
	}
	q.add(f)
	if d.Step != lifecycle.Draining {
		return
	}
	var left []string
	for i := range q.Pods.Items {
		pod := &q.Pods.Items[i]
		owner := metav1.GetControllerOf(pod)
		stays := jobstate.Spared(pod) || fit.IsMover(pod) || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || owner != nil && owner.Kind == "DaemonSet"
		if name := pod.Namespace + "/" + pod.Name; !stays && !fit.Ended(*pod) {
			if pod.DeletionTimestamp != nil {
				name += " is stopping"
			}
			left = append(left, name)
		}
	}
	if left != nil {
		q.add(finding.New(finding.Waiting, "PodsLeft", "It still has %s.", phrase.Count(len(left), "pod")).With(left...).
			Do("One that is not stopping may be held by a disruption budget.", phrase.Kubectl("get", "pdb", "-A")))
	}
	q.unchecked("which pods are left", q.Pods.Gap)
}

func (q *inquiry) formatTime(at time.Time) string {
	return phrase.When(at, q.Now) + ", at " + at.UTC().Format(time.RFC3339)
}

// notices reads the termination handler's record, as far as its manual describes it.
func (q *inquiry) notices(node *corev1.Node) {
	var record struct {
		Notices []struct {
			Kind, Stage, Reason string
			Due                 time.Time
		}
	}
	if json.Unmarshal([]byte(node.Annotations["nodekit.dev/termination"]), &record) != nil {
		return
	}
	for _, n := range record.Notices {
		switch n.Stage {
		case "Failed":
			q.add(finding.New(finding.Problem, "DrainFailed", "Its drain for %s failed: %s", n.Kind, phrase.Sentence(n.Reason)).
				Do("Remove the cause. The drain is tried again by itself, unless someone uncordoned the node."))
		case "Scheduled":
			q.add(finding.New(finding.Note, "DrainScheduled", "Work on its notice %s is due %s.", n.Kind, q.formatTime(n.Due)).With(n.Reason))
		case "Waiting":
			f := finding.New(finding.Waiting, "DrainWaiting", "Its notice %s waits for the node's turn to go out of service.", n.Kind).With(n.Reason)
			if !n.Due.IsZero() {
				f = f.With("It stops waiting " + q.formatTime(n.Due))
			}
			q.add(f)
		case "Cordoned":
			q.add(finding.New(finding.Note, "CordonedOnly", "For its notice %s it was cordoned, but not drained.", n.Kind).With(n.Reason))
		}
	}
}

// deletedNode covers a node that has no Node.
func (q *inquiry) deletedNode(name string) {
	for _, t := range q.Terminations.Items {
		switch {
		case t.Spec.Node != name:
		case t.Status.ConfirmedAt == nil:
			q.add(finding.New(finding.Note, "TerminationUnconfirmed", "The cloud has not confirmed that %s is terminated.", t.Spec.ProviderID))
		default:
			q.add(finding.New(finding.Note, "InstanceTerminated", "The cloud confirmed the end of %s %s.", t.Spec.ProviderID, phrase.When(t.Status.ConfirmedAt.Time, q.Now)))
		}
	}
	for _, d := range q.disks {
		if d.State == disks.Lost {
			q.add(q.loss(d.PV, name))
		}
	}
	q.jobs(func(r *results.DaemonJobResult) bool { return r.Spec.Node == name && r.Status.Departure != "" })
	q.unchecked("what it left behind", q.Volumes.Gap, q.Terminations.Gap)
}
