package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/daemonjob/internal/plan"
	"nodekit.dev/nodekit/daemonjob/internal/workload"
	"nodekit.dev/nodekit/internal/logging"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups="",resources=nodes;pods/log,verbs=get
// +kubebuilder:rbac:groups=nodekit.dev,resources=daemonjobresults,verbs=create;patch;delete

const (
	// inFlight is how many steps of one job run at once.
	inFlight    = 32
	stepTimeout = time.Minute
)

// storeError is a result that could not be written. It stops that node's pod from being created.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// carryOut returns one of the steps' errors, and a lost race only if there is no other.
func (c *Controller) carryOut(ctx context.Context, job *djv1.DaemonJob, work *workload.Workload, steps []plan.Step) (first error) {
	errs := make([]error, len(steps))
	workqueue.ParallelizeUntil(ctx, inFlight, len(steps), func(i int) {
		// A step outlasts a shutdown: an intent with no pod would cost its node a grace period.
		whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
		defer cancel()
		errs[i] = c.take(whole, job, work, steps[i])
	})
	for _, err := range errs {
		if err != nil && (first == nil || outdated(first)) {
			first = err
		}
	}
	// No step begins after a shutdown.
	return cmp.Or(first, ctx.Err())
}

func (c *Controller) take(ctx context.Context, job *djv1.DaemonJob, work *workload.Workload, step plan.Step) error {
	if step.Result != nil {
		if err := c.advance(ctx, job, work, step); err != nil {
			return err
		}
	}
	if pod := step.Stop; pod != nil {
		if err := c.deletePod(ctx, pod, &pod.ResourceVersion, step.GraceSeconds); err != nil {
			return err
		}
	}
	if step.Release != nil {
		if err := c.release(ctx, step.Release); err != nil {
			return err
		}
	}
	if step.Delete != nil {
		return c.deletePod(ctx, step.Delete, nil, nil)
	}
	if r := step.Forget; r != nil {
		return client.IgnoreNotFound(c.client.Delete(ctx, r.DeepCopy(), client.Preconditions{UID: &r.UID, ResourceVersion: &r.ResourceVersion}))
	}
	return nil
}

func (c *Controller) advance(ctx context.Context, job *djv1.DaemonJob, work *workload.Workload, step plan.Step) error {
	result := step.Result.DeepCopy()
	if step.IfMissing {
		pod, err := c.core.Pods(result.Namespace).Get(ctx, result.Spec.Pod, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if err == nil && plan.Covers(step.Stored, pod) {
			return c.relabel(ctx, pod)
		}
	}
	if step.IfAtStep {
		// If the cache is late, its catching up brings another pass.
		node, err := c.core.Nodes().Get(ctx, result.Spec.Node, metav1.GetOptions{})
		if err != nil || !plan.AtStep(job, result, node) {
			return err
		}
	}
	if step.Log != nil {
		result.Status.Output = c.readLog(ctx, result, step.Log)
	}
	if err := c.store(ctx, job, step.Stored, result); err != nil || !step.Start {
		return err
	}
	pod, err := c.core.Pods(result.Namespace).Create(ctx, work.Pod(result), metav1.CreateOptions{})
	if err == nil {
		c.metrics.created.Inc()
		logging.From(ctx).Debug("Created a pod", "node", result.Spec.Node, "pod", pod.Name)
		c.cache.ObservePod(pod)
		return nil
	}
	stored := result.DeepCopy()
	result.Status = plan.NotCreated(stored, job, err, refused(err), time.Now())
	return c.store(ctx, job, stored, result)
}

// refused reports whether a request certainly had no effect. A name that is taken may be taken by this very attempt.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := status.ErrStatus.Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err)
}

func (c *Controller) store(ctx context.Context, job *djv1.DaemonJob, stored, result *v1alpha1.DaemonJobResult) error {
	var err error
	var before v1alpha1.ResultStatus
	if stored == nil {
		err = c.client.Create(ctx, result)
	} else {
		before = stored.Status
		err = c.client.Patch(ctx, result, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
	}
	if err != nil {
		return storeError{err}
	}
	c.cache.Results.Observe(result.DeepCopy())
	c.recordNodeEvents(ctx, job, &before, result)
	return nil
}

// showStoreError puts in the job's status what no result can hold, such as a quota on results.
func showStoreError(status *djv1.DaemonJobStatus, err error) {
	if _, ok := errors.AsType[storeError](err); ok && !outdated(err) && len(status.Conditions) > 0 {
		status.Conditions[0].Message = fmt.Sprintf("A DaemonJobResult can't be stored, so its node can't go on: %.600s", err)
	}
}
