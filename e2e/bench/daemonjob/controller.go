package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/sim/nodes"
)

const lateNode = "late"

// measured is what one trial of the controller found.
type measured struct {
	bench.Usage
	complete                 cost
	cleared, join            time.Duration
	writesToComplete, writes int
	jobBytes                 int
	sample                   sample
}

// sample is what the controller made for one node, for the floor to copy.
type sample struct {
	pod    *corev1.Pod
	result *v1alpha1.DaemonJobResult
	// floor names the copies.
	floor string
}

func newJob(name string, triggers djv1.Triggers) *djv1.DaemonJob {
	job := &djv1.DaemonJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: djv1.DaemonJobSpec{Triggers: triggers}}
	job.Spec.Template.Spec.Raw = []byte(`{"containers": [{"name": "main", "image": "example.test/chore:1", "command": ["true"]}]}`)
	return job
}

func (c *cluster) timeController(ctx context.Context, program string) (m measured, err error) {
	dir, err := os.MkdirTemp("", "nodekit-bench")
	if err != nil {
		return m, err
	}
	defer os.RemoveAll(dir)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := nodes.WriteKubeconfig(c.Server.Config, kubeconfig); err != nil {
		return m, err
	}
	cmd := exec.Command(program, "--kubeconfig="+kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0")
	m.Usage, err = bench.WithProgram(ctx, cmd, func(ctx context.Context) error {
		// A job that has nothing to do yet gets its status once the controller is up.
		probe := newJob("probe", djv1.Triggers{Schedule: "@every 24h"})
		if err := c.createAndAwait(ctx, probe, func() bool { return len(probe.Status.Conditions) > 0 }); err != nil {
			return err
		}
		if err := c.timeJob(ctx, &m); err != nil {
			return err
		}
		gone := c.gone.Load()
		m.join, err = c.timeJoin(ctx)
		if err != nil {
			return err
		}
		return c.awaitGone(ctx, gone+1)
	})
	return m, err
}

// awaitGone waits until so many pods in all have left. It makes no request.
func (c *cluster) awaitGone(ctx context.Context, count int64) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return c.gone.Load() >= count, nil })
}

// ours selects what the controller has made, and leaves out the floors' copies.
var ours = client.MatchingLabels{v1alpha1.GroupLabel: djv1.GroupVersion.Group}

// forgetJobs deletes what a controller has left, so that the next one finds the cluster as the first did.
func (c *cluster) forgetJobs(ctx context.Context) error {
	var results v1alpha1.DaemonJobResultList
	err := errors.Join(c.objects.DeleteAllOf(ctx, &djv1.DaemonJob{}, client.InNamespace(namespace)), c.objects.Delete(ctx, nodes.Node(lateNode)), c.objects.List(ctx, &results, ours))
	if err != nil {
		return err
	}
	// The API server would delete a collection one object at a time.
	return nodes.ForEach(ctx, inFlight, results.Items, func(ctx context.Context, result v1alpha1.DaemonJobResult) error {
		return c.objects.Delete(ctx, &result)
	})
}

// createAndAwait keeps job up to date until done says so.
func (c *cluster) createAndAwait(ctx context.Context, job *djv1.DaemonJob, done func() bool) error {
	if err := c.objects.Create(ctx, job); err != nil {
		return err
	}
	watch, err := c.objects.Watch(ctx, &djv1.DaemonJobList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: job.ResourceVersion}})
	if err != nil {
		return err
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		if seen, ok := event.Object.(*djv1.DaemonJob); ok && seen.UID == job.UID {
			*job = *seen
			if done() {
				return nil
			}
		}
	}
	return fmt.Errorf("the watch ended with the job at %+v", job.Status)
}

func (c *cluster) timeJob(ctx context.Context, m *measured) error {
	before, err := c.writes(ctx)
	if err != nil {
		return err
	}
	gone, stop := c.gone.Load(), startStopwatch()
	began, job := time.Now(), newJob("job", djv1.Triggers{OnJoin: true})
	if err := c.createAndAwait(ctx, job, func() bool { return job.Status.Is(djv1.ConditionComplete) }); err != nil {
		return err
	}
	m.complete, err = stop()
	if err != nil {
		return err
	}
	atComplete, err := c.writes(ctx)
	if err != nil {
		return err
	}
	err = c.awaitGone(ctx, gone+int64(len(c.nodes)))
	m.cleared = time.Since(began)
	atEnd, writesErr := c.writes(ctx)
	m.writesToComplete, m.writes = atComplete-before, atEnd-before

	var results v1alpha1.DaemonJobResultList
	text, jsonErr := json.Marshal(job)
	if err := errors.Join(err, writesErr, jsonErr, c.objects.List(ctx, &results, ours, client.MatchingFields{"status.phase": string(v1alpha1.Succeeded)})); err != nil {
		return err
	}
	if len(results.Items) != len(c.nodes) || slices.ContainsFunc(results.Items, func(r v1alpha1.DaemonJobResult) bool { return r.Status.Attempts != 1 }) {
		return fmt.Errorf("not every node succeeded at its first attempt; %d did at any", len(results.Items))
	}
	m.jobBytes, m.sample = len(text), sample{pod: c.pod.Load(), result: results.Items[0].DeepCopy()}
	return nil
}

// timeJoin counts from before a node is created until its pod is seen.
func (c *cluster) timeJoin(ctx context.Context) (time.Duration, error) {
	watch, err := c.Client.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + v1alpha1.PodName("job", lateNode)})
	if err != nil {
		return 0, err
	}
	defer watch.Stop()
	began := time.Now()
	if err := c.AddNodes(ctx, lifelikeNode(lateNode)); err != nil {
		return 0, err
	}
	if _, ok := (<-watch.ResultChan()).Object.(*corev1.Pod); !ok {
		return 0, errors.New("the joining node got no pod")
	}
	return time.Since(began), nil
}
