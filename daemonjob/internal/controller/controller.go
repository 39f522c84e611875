// Package controller carries out the plans for DaemonJobs.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/daemonjob/internal/observe"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/disruption"
)

// +kubebuilder:rbac:groups=ctl.example.com,resources=daemonjobs,verbs=get;delete
// +kubebuilder:rbac:groups=ctl.example.com,resources=daemonjobs/status;daemonjobs/finalizers,verbs=update

const (
	workers = 8
	// stepsPerPass bounds how long a pause or a failure goes unnoticed.
	stepsPerPass = 500
	// batch lets a burst of changes share a pass.
	batch = 20 * time.Millisecond
	// statusEvery spaces out writes that only change a job's counters.
	statusEvery = time.Second
	// resync is how often a pass runs without an event, in case a watch has missed something.
	resync = 30 * time.Minute
)

// Options configures the controller.
type Options struct {
	// API is DaemonJob's group and version.
	API schema.GroupVersion
	// LifecycleNamespaces are those whose jobs may keep a joining node closed, or delay a drain.
	LifecycleNamespaces []string
	// DisruptionNamespace has the slots of the shared count of nodes out of service.
	DisruptionNamespace string
	// Leader is the Lease that the controller holds while it works, if it is known.
	Leader  types.NamespacedName
	Events  events.EventRecorder
	Metrics prometheus.Registerer
}

// Controller runs every DaemonJob of one API group.
type Controller struct {
	api           schema.GroupVersion
	named         []string
	client        client.WithWatch
	core          corev1client.CoreV1Interface
	cache         *observe.Cache
	queue         workqueue.TypedRateLimitingInterface[types.NamespacedName]
	events        events.EventRecorder
	metrics       *metrics
	volumes       *observe.Volumes
	config        *rest.Config
	slotNamespace string
	leader        types.NamespacedName
	// ledger is nil if the controller may not use the shared count.
	ledger *disruption.Ledger
	// memos maps a job's name to its *memo.
	memos sync.Map
}

// memo only saves requests. Losing it changes no decision.
type memo struct {
	statusWritten time.Time
	warnings      warnings
	dormant       atomic.Bool
	// followsSlots and needsVolumes say that a change to any slot or volume may change the job's plan.
	followsSlots, needsVolumes atomic.Bool
}

// Scheme knows every kind that the controller uses.
func Scheme(api schema.GroupVersion) (*runtime.Scheme, error) {
	s := runtime.NewScheme()
	djv1.AddToSchemeAs(s, api)
	return s, errors.Join(corev1.AddToScheme(s), appsv1.AddToScheme(s), v1alpha1.AddToScheme(s))
}

// New returns a controller. It fails if the cluster lacks the CRDs.
func New(config *rest.Config, o Options) (*Controller, error) {
	scheme, err := Scheme(o.API)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // The number of requests in flight is bounded instead.
	c := &Controller{api: o.API, named: o.LifecycleNamespaces, events: o.Events, metrics: newMetrics(o.Metrics), config: config, slotNamespace: o.DisruptionNamespace, leader: o.Leader}
	c.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	c.core, err = corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if err := kube.RequireCRDs(c.client, o.API.WithKind(djv1.Kind), v1alpha1.GroupVersion.WithKind("DaemonJobResult")); err != nil {
		return nil, err
	}
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](100*time.Millisecond, 30*time.Second))
	c.volumes, err = observe.NewVolumes(c.client, config, func() { c.wakeIf(func(m *memo) bool { return m.needsVolumes.Load() }) })
	if err != nil {
		return nil, err
	}
	c.cache = observe.New(c.client, o.API, c.wake, func(job types.NamespacedName) {
		if m, ok := c.memos.Load(job); !ok || !m.(*memo).dormant.Load() {
			c.wake(job)
		}
	})
	return c, nil
}

func (c *Controller) wake(job types.NamespacedName) { c.queue.AddAfter(job, batch) }

func (c *Controller) wakeIf(concerned func(*memo) bool) {
	for job, m := range c.memos.Range {
		if concerned(m.(*memo)) {
			c.wake(job.(types.NamespacedName))
		}
	}
}

// Start works until ctx ends. Call it only as the leader, so that the cache is filled after the last leader's writes.
func (c *Controller) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()
	if c.cache.Start(ctx) != nil {
		return nil // It was asked to stop.
	}
	if err := c.joinCount(ctx); ctx.Err() != nil {
		return nil // It was asked to stop.
	} else if err != nil {
		return err
	}
	logging.From(ctx).Info("Watching DaemonJobs", "api", c.api.String())
	for range workers {
		running.Go(func() {
			for c.work(ctx) {
			}
		})
	}
	<-ctx.Done()
	return nil
}

func (c *Controller) work(ctx context.Context) bool {
	key, stopped := c.queue.Get()
	if stopped {
		return false
	}
	defer c.queue.Done(key)
	log := logging.From(ctx).With("job", key.String())
	err := c.pass(logging.Into(ctx, log), key)
	switch {
	case ctx.Err() != nil:
		return false
	case err == nil:
		c.queue.Forget(key)
		return true
	case outdated(err):
		log.Debug("A write lost a race", "cause", err)
	default:
		log.Error("A pass failed, and will be repeated", "error", err)
		c.metrics.errors.Inc()
	}
	c.queue.AddRateLimited(key)
	return true
}

func (c *Controller) pass(ctx context.Context, key types.NamespacedName) error {
	stored, _ := c.memos.LoadOrStore(key, &memo{})
	m := stored.(*memo)
	m.dormant.Store(false)
	world, err := c.observe(ctx, key, m)
	if err != nil {
		return err
	}
	p, slotErr := c.decide(ctx, key, world, m)
	steps := p.Steps[:min(len(p.Steps), stepsPerPass)]
	stepErr := cmp.Or(c.carryOut(ctx, world.Job, p.Workload, steps), slotErr)
	if len(steps) < len(p.Steps) && stepErr == nil {
		c.queue.Add(key)
	}
	if world.Job == nil {
		c.memos.Delete(key)
		c.metrics.forget(key)
		return stepErr
	}
	if p.Wake.IsZero() {
		p.Wake = world.Now.Add(resync)
	}
	c.queue.AddAfter(key, min(time.Until(p.Wake), resync))
	m.dormant.Store(p.Dormant)
	if p.Retire {
		return client.IgnoreNotFound(c.client.Delete(ctx, world.OldDaemonSet, client.Preconditions{UID: &world.OldDaemonSet.UID}))
	}
	if p.Status == nil {
		return stepErr
	}
	showStoreError(p.Status, stepErr)
	if err := c.writeStatus(ctx, world.Job, p.Status, m); err != nil || !p.Expired {
		return cmp.Or(stepErr, err)
	}
	// Not if it has been edited since: that may have been a request to run again.
	precondition := client.Preconditions{UID: &world.Job.UID, ResourceVersion: &world.Job.ResourceVersion}
	return cmp.Or(stepErr, client.IgnoreNotFound(c.client.Delete(ctx, world.Job, precondition)))
}

func (c *Controller) writeStatus(ctx context.Context, job *djv1.DaemonJob, status *djv1.DaemonJobStatus, m *memo) error {
	key, before := client.ObjectKeyFromObject(job), job.Status
	c.metrics.describe(key, status)
	if equality.Semantic.DeepEqual(&before, status) {
		return nil
	}
	if wait := statusEvery - time.Since(m.statusWritten); wait > 0 && onlyProgress(before, *status) {
		c.queue.AddAfter(key, wait)
		return nil
	}
	job.Status = *status
	if err := c.client.Status().Update(ctx, job); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	m.statusWritten = time.Now()
	if job.Status.Run != status.Run {
		// Without the run on record, no node would ever start.
		err := errors.New("the DaemonJob CRD is the original's, and drops nodekit's fields: apply the chart's")
		c.events.Eventf(job, nil, corev1.EventTypeWarning, "OldCRD", "Run", "%s", err)
		return err
	}
	c.recordJobEvents(ctx, job, &before)
	return nil
}

// onlyProgress reports whether two statuses differ in nothing that a later plan or a waiting client depends on.
func onlyProgress(a, b djv1.DaemonJobStatus) bool {
	if a.Condition(djv1.ConditionComplete).Reason != b.Condition(djv1.ConditionComplete).Reason {
		return false
	}
	a.Counters, a.Problems, a.SkippedNodes, a.Conditions = b.Counters, b.Problems, b.SkippedNodes, b.Conditions
	return equality.Semantic.DeepEqual(a, b)
}

// outdated reports whether a write failed only because its plan was made from an old view.
func outdated(err error) bool {
	return loop.LostRace(err) || apierrors.IsNotFound(err)
}
