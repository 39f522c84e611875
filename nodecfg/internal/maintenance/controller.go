// Package maintenance carries out the plans for Maintenances. One loop serves them all, since they share nodes.
package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"

	"nodekit.dev/nodekit/daemonjob/api/jobcache"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/kube/status"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
	"nodekit.dev/nodekit/nodecfg/internal/fleet"
	"nodekit.dev/nodekit/nodecfg/internal/maintenance/plan"
)

// +kubebuilder:rbac:groups=nodekit.dev,resources=maintenances,verbs=list;watch
// +kubebuilder:rbac:groups=nodekit.dev,resources=maintenances/status,verbs=update
// +kubebuilder:rbac:groups=nodekit.dev,resources=maintenancestates,verbs=list;watch;create;update;delete

const (
	// batch lets a burst of changes share a pass.
	batch = 10 * time.Millisecond
	// statusEvery spaces out the writes that only show progress.
	statusEvery = 250 * time.Millisecond
)

// Options configure the controller.
type Options struct {
	API  *rest.Config
	Jobs jobcache.Options
	// NotifyDir has a file of URLs for each key that a Maintenance may name.
	NotifyDir string
	Events    events.EventRecorder
	Metrics   prometheus.Registerer
}

// Controller runs every Maintenance.
type Controller struct {
	// Trigger is also told of changes to the fleet, by whoever has started that.
	loop.Trigger

	options Options
	metrics *metrics

	fleet        *fleet.Fleet
	maintenances *cache.Cache[*v1alpha1.Maintenance]
	states       *cache.Cache[*v1alpha1.MaintenanceState]
	jobs         jobcache.Cache
	drains       drains.Runner
	// sender is told when a notification is stored. sent has the stored ones that it is done with.
	sender loop.Trigger
	sent   atomic.Pointer[sets.Set[string]]

	// These are from earlier passes. Losing them only starts a wait afresh.
	answers       disruption.Answers
	checks        map[types.UID]plan.Check
	writeErrors   fleet.WriteErrors
	undated       map[types.UID]disruption.Blocker
	placements    plan.Placements
	memo          plan.Memo
	statusWritten time.Time
}

// New returns a controller that has yet to run.
func New(o Options) *Controller {
	c := &Controller{Trigger: loop.NewTrigger(), sender: loop.NewTrigger(), options: o, metrics: newMetrics(o.Metrics), checks: map[types.UID]plan.Check{}}
	c.sent.Store(&sets.Set[string]{})
	return c
}

// Run works until ctx ends. Call it only as the leader.
func (c *Controller) Run(ctx context.Context, f *fleet.Fleet) (err error) {
	defer c.drains.Wait()
	c.fleet = f
	c.drains.Core, c.drains.Namespace, c.drains.Changed = f.Clientset.CoreV1(), f.Namespace, c.Notify
	c.maintenances = cache.Start(ctx, kube.Source[*v1alpha1.Maintenance](f.Client, &v1alpha1.MaintenanceList{}, nil), c.Notify)
	c.states = cache.Start(ctx, kube.Source[*v1alpha1.MaintenanceState](f.Client, &v1alpha1.MaintenanceStateList{}, nil), c.Notify)
	c.jobs, err = jobcache.Start(ctx, c.options.API, c.options.Jobs, "", c.Notify, func(string) { c.Notify() })
	if err != nil {
		return err
	}
	if cache.Await(ctx, append(c.jobs.Answered(), c.maintenances.Listed(), c.states.Listed())...) == nil {
		go c.sender.Run(ctx, loop.Options{}, c.sendNotifications)
		c.Trigger.Run(ctx, loop.Options{Batch: batch, CostFactor: 1}, c.pass)
	}
	return nil
}

func (c *Controller) pass(ctx context.Context) (time.Duration, error) {
	w := c.observe()
	p := plan.Decide(w, &c.memo)
	c.undated, c.placements = p.Undated, p.Placements
	c.drains.Keep(ctx, p.Drains)
	c.metrics.describe(p.Summaries)
	// Statuses go first, so that a halt is on record before its node can be lost.
	again, statusErr := c.publish(ctx, p.Summaries)
	take := func(ctx context.Context, i int) (string, error) { return p.Steps[i].Name, c.take(ctx, w, p.Steps[i]) }
	stepErr := c.writeErrors.TakeSteps(ctx, len(p.Steps), take, func(_ int, err error) string {
		if loop.LostRace(err) {
			return ""
		}
		return wording.Clip(err.Error())
	})
	wait, syncErr := c.fleet.Sync(ctx, v1alpha1.MaintenanceKind, p.Requests, &c.answers, c.Notify)
	c.check(ctx, w, p.Checks)
	if w.JobsUnknown != "" {
		again = loop.Sooner(again, time.Second) // A first list that is empty is no change.
	}
	return loop.Sooner(loop.Sooner(again, wait), loop.Until(p.Wake)), errors.Join(statusErr, stepErr, syncErr)
}

func (c *Controller) observe() plan.World {
	w := plan.World{
		Now: time.Now(), Maintenances: c.maintenances.ByName(), States: c.states.Snapshot(), Nodes: c.fleet.Nodes.Snapshot(),
		Slots: c.fleet.Ledger.Slots(), Answers: c.answers, Drains: c.drains.Reports(), Checks: c.checks, Undated: c.undated, JobResult: c.jobs.Result,
		Sent: *c.sent.Load(), Placements: c.placements, WriteErrors: c.writeErrors,
	}
	w.AgentsDown = c.fleet.AgentsDown()
	for namespace, in := range c.jobs {
		w.Jobs = append(w.Jobs, in.Jobs.List()...)
		if !in.Jobs.HasListed() && !in.Jobs.Missing() {
			w.JobsUnknown = max(w.JobsUnknown, "the DaemonJobs of the namespace "+namespace+" can't be listed; the controller's log says why")
		}
	}
	slices.SortFunc(w.Jobs, func(a, b *djv1.DaemonJob) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return w
}

func (c *Controller) take(ctx context.Context, w plan.World, step plan.Step) error {
	node, state := w.Nodes[step.Name], w.States[step.Name]
	if step.Node != nil {
		if err := c.fleet.EditNode(ctx, node, step.Node); err != nil {
			return err
		}
	}
	if step.DeleteState {
		return c.fleet.DeleteState(ctx, state.DeepCopy())
	}
	if step.Spec == nil {
		return nil
	}
	written := &v1alpha1.MaintenanceState{Spec: *step.Spec.DeepCopy()}
	if state != nil {
		written.ObjectMeta = *state.ObjectMeta.DeepCopy()
	}
	if err := c.fleet.WriteState(ctx, node, written); err != nil {
		return err
	}
	c.states.Observe(written)
	if len(step.Spec.Unsent) > 0 {
		c.sender.Notify()
	}
	c.reportStep(ctx, node, step)
	return nil
}

// publish brings every Maintenance's status up to date. It returns how soon a write that it has put off is due, or 0.
func (c *Controller) publish(ctx context.Context, summaries []plan.Summary) (again time.Duration, failures error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.RequestTimeout)
	defer cancel()
	wait := statusEvery - time.Since(c.statusWritten)
	for _, s := range summaries {
		before, edited := s.Maintenance.Status, s.Maintenance.DeepCopy()
		s.Status.DeepCopyInto(&edited.Status)
		edited.Status.Conditions = status.Conditions(before.Conditions, time.Now(), s.Status.Conditions...)
		complete := status.Find(edited.Status.Conditions, v1alpha1.ConditionComplete)
		news := status.Find(before.Conditions, v1alpha1.ConditionComplete).Reason != complete.Reason
		if equality.Semantic.DeepEqual(before, edited.Status) {
			continue
		}
		if wait > 0 && !news {
			again = wait
			continue
		}
		if err := c.fleet.Client.Status().Update(ctx, edited); err != nil {
			failures = errors.Join(failures, fmt.Errorf("the status of Maintenance %s: %w", edited.Name, err))
			continue
		}
		c.statusWritten = time.Now()
		c.maintenances.Observe(edited)
		if news {
			c.sender.Notify()
			c.reportReason(ctx, edited, complete)
		}
	}
	return again, failures
}
