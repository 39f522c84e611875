package job

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Progress is the output of `job watch`, once for each change.
type Progress struct {
	screen.Header
	Job     Ref             `json:"job"`
	Outcome cluster.Outcome `json:"outcome"`
	Reason  string          `json:"reason"`
	Message string          `json:"message,omitempty"`

	Nodes     int32            `json:"nodes"`
	Succeeded int32            `json:"succeeded"`
	Active    int32            `json:"active"`
	Failed    int32            `json:"failed"`
	Skipped   int32            `json:"skipped"`
	Problems  []jobs.NodeGroup `json:"problems,omitempty"`
}

// reasonUnseen is the reason while the status is older than the spec.
const reasonUnseen = "Unseen"

// ProgressOf reads a job's status. An outcome from before the last edit or request does not count.
func ProgressOf(job *jobs.DaemonJob) Progress {
	s, summary := &job.Status, job.Status.Condition(jobs.ConditionComplete)
	p := Progress{Header: screen.Document("JobProgress"), Job: ref(job), Outcome: cluster.Unfinished}
	// The controller that nodekit replaces sets no observedGeneration, so a job that was never edited may lack one.
	if summary.Type == "" || (s.ObservedGeneration < job.Generation && job.Generation > 1) {
		p.Reason, p.Message = reasonUnseen, "Waiting for the DaemonJob controller. If this lasts, check that it runs."
		return p
	}
	p.Reason, p.Message, p.Problems = summary.Reason, summary.Message, s.Problems
	p.Nodes, p.Succeeded, p.Active, p.Failed, p.Skipped = s.DesiredNumberScheduled, s.NumberReady, s.Active, s.Failed, s.Skipped
	switch {
	case s.Is(jobs.ConditionComplete):
		p.Outcome, p.Reason = cluster.Complete, jobs.ReasonComplete
	case s.Is(jobs.ConditionFailed) || summary.Reason == jobs.ReasonInvalidSpec:
		p.Outcome = cluster.Failed
	}
	return p
}

// Follow calls show at each change until the run ends. It watches only the job, whose size is the same in any cluster.
func Follow(ctx context.Context, c *cluster.Cluster, job *jobs.DaemonJob, show func(Progress) error) (Progress, error) {
	last := ProgressOf(job)
	if err := show(last); err != nil || last.Outcome != cluster.Unfinished {
		return last, err
	}
	see := func(stored *unstructured.Unstructured) (ended bool, _ error) {
		current, err := cluster.ParseJob(stored)
		switch now := ProgressOf(&current); {
		case err != nil:
		case current.UID != job.UID:
			err = errDeleted
		case !reflect.DeepEqual(now, last):
			last = now
			err = show(now)
		}
		return last.Outcome != cluster.Unfinished, err
	}
	// Servers end watches from time to time. The interval spares a server that ends each one at once.
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) { return watchOnce(ctx, c, job, see) })
	return last, err
}

var errDeleted = errors.New("the job was deleted")

// watchOnce gives see each version of the job, until the run or the watch ends.
func watchOnce(ctx context.Context, c *cluster.Cluster, job *jobs.DaemonJob, see func(*unstructured.Unstructured) (bool, error)) (ended bool, _ error) {
	kind, namespace := job.GroupVersionKind(), job.Namespace
	list, scope := cluster.UnstructuredList(kind), []client.ListOption{client.InNamespace(namespace), cluster.Named(job.Name)}
	if err := c.Client.List(ctx, list, scope...); err != nil {
		return false, cluster.Refusal(kind, "list", namespace, err)
	}
	if len(list.Items) == 0 {
		return false, errDeleted
	}
	if ended, err := see(&list.Items[0]); err != nil || ended {
		return ended, err
	}
	since := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	stream, err := c.Client.Watch(ctx, cluster.UnstructuredList(kind), append(scope, since)...)
	if err != nil {
		return false, cluster.Refusal(kind, "watch", namespace, err)
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		stored, ok := event.Object.(*unstructured.Unstructured)
		if event.Type == watch.Error || !ok {
			// The next list says what is wrong, if anything is.
			return false, nil
		}
		if ended, err := see(stored); err != nil || ended {
			return ended, err
		}
		if event.Type == watch.Deleted {
			return false, fmt.Errorf("%w before it finished", errDeleted)
		}
	}
	return false, nil
}
