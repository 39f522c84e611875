// Package controller carries out the plans for NodeConfigs. One loop serves them all, since they share nodes.
// It also starts the loop for Maintenances, with which it shares its view of the nodes.
package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/daemonjob/api/jobcache"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
	"nodekit.dev/nodekit/nodecfg/internal/fleet"
	"nodekit.dev/nodekit/nodecfg/internal/kubeproxy"
	"nodekit.dev/nodekit/nodecfg/internal/maintenance"
	"nodekit.dev/nodekit/nodecfg/internal/plan"
)

// +kubebuilder:rbac:groups=nodekit.dev,resources=nodeconfigs;nodeconfigstates,verbs=list;watch
// +kubebuilder:rbac:groups=apps,namespace=system,resources=deployments,verbs=list;watch

// batch lets a burst of changes share a pass.
const batch = 20 * time.Millisecond

// Options configures the controller.
type Options struct {
	// Namespace has nodecfg's own pods, which a drain spares.
	Namespace string
	// LeaseNamespace has the slots of nodes that are out of service. It is Namespace if it is empty.
	LeaseNamespace string
	// Leader is the Lease that the controller holds while it works, if it has one.
	Leader client.ObjectKey
	// Jobs says which DaemonJobs a Maintenance waits for.
	Jobs jobcache.Options
	// NotifyDir has the URLs for its notifications.
	NotifyDir string
	Metrics   prometheus.Registerer
}

type controller struct {
	client client.WithWatch
	// fleet is started from fleetOptions.
	fleetOptions fleet.Options
	fleet        *fleet.Fleet
	maintenance  *maintenance.Controller
	events       events.EventRecorder
	metrics      *metrics
	registry     prometheus.Registerer
	proxy        kubeproxy.Checker
	trigger      loop.Trigger

	configs *cache.Cache[*v1alpha1.NodeConfig]
	states  *cache.Cache[*v1alpha1.NodeConfigState]
	planner plan.Planner
	drains  drains.Runner
	others  othersWork
	// controllers has nodekit's Deployments, each of which must keep a node.
	controllers *cache.Cache[*appsv1.Deployment]
	// answers and soaking are from the last pass.
	answers disruption.Answers
	soaking []string
	// harm is the last look at those nodes' pods, taken at harmAt.
	harm   map[string]disruption.Harm
	harmAt time.Time

	// doubts has, by node, the version of the state on which a write failed. The write may yet land while that version stands.
	doubts      map[string]string
	writeErrors fleet.WriteErrors
	// statusWritten is by NodeConfig.
	statusWritten map[string]time.Time
}

// Scheme knows every kind that the controller uses.
func Scheme() (*runtime.Scheme, error) {
	s := runtime.NewScheme()
	return s, errors.Join(corev1.AddToScheme(s), appsv1.AddToScheme(s), v1alpha1.AddToScheme(s))
}

// Setup adds the controller to a manager. It fails if the cluster lacks the CRDs.
func Setup(mgr manager.Manager, o Options) error {
	// The newest kinds also show that the others' CRDs are not from an older chart, which would drop a soak in silence.
	for _, kind := range []string{v1alpha1.NodeConfigKind, "NodeConfigState", v1alpha1.MaintenanceKind, "MaintenanceState"} {
		if err := kube.RequireCRDs(mgr.GetClient(), v1alpha1.GroupVersion.WithKind(kind)); err != nil {
			return err
		}
	}
	c := &controller{events: mgr.GetEventRecorder("nodecfg"), metrics: newMetrics(o.Metrics), registry: o.Metrics, trigger: loop.NewTrigger(), doubts: map[string]string{}}
	c.others.trigger = c.trigger
	config := rest.CopyConfig(mgr.GetConfig())
	config.QPS = -1 // The number of requests in flight is bounded instead.
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	c.client, err = client.NewWithWatch(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	c.drains.Core, c.drains.Namespace, c.drains.Changed = clientset.CoreV1(), o.Namespace, c.trigger.Notify
	c.fleetOptions = fleet.Options{Client: c.client, Clientset: clientset, Namespace: o.Namespace, LeaseNamespace: cmp.Or(o.LeaseNamespace, o.Namespace), Leader: o.Leader}
	c.maintenance = maintenance.New(maintenance.Options{API: config, Jobs: o.Jobs, NotifyDir: o.NotifyDir, Events: c.events, Metrics: o.Metrics})
	return mgr.Add(c)
}

// Start runs only in the leader, so the caches are filled after the last leader's writes.
func (c *controller) Start(ctx context.Context) (err error) {
	defer c.drains.Wait()
	c.configs = cache.Start(ctx, kube.Source[*v1alpha1.NodeConfig](c.client, &v1alpha1.NodeConfigList{}, nil), c.trigger.Notify)
	c.states = cache.Start(ctx, kube.Source(c.client, &v1alpha1.NodeConfigStateList{}, stripState), c.trigger.Notify)
	ours := client.MatchingLabels{"app.kubernetes.io/part-of": "nodekit"}
	c.controllers = cache.Start(ctx, kube.Source(c.client, &appsv1.DeploymentList{}, stripDeployment, client.InNamespace(c.fleetOptions.Namespace), ours), c.trigger.Notify)
	c.proxy = kubeproxy.Watch(ctx, c.client, c.trigger.Notify)
	logging.From(ctx).Info("Watching NodeConfigs and Maintenances")
	c.fleet, err = fleet.Start(ctx, c.fleetOptions, func(othersWork bool) {
		if othersWork {
			c.others.changed()
		} else {
			c.trigger.Notify()
		}
		c.maintenance.Notify()
	})
	if err != nil || cache.Await(ctx, c.configs.Listed(), c.states.Listed(), c.controllers.Listed()) != nil {
		return nil // These fail only when the controller is asked to stop.
	}
	c.registry.MustRegister(c.fleet)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.maintenance.Run(ctx, c.fleet) })
	c.trigger.Run(ctx, loop.Options{Batch: batch, CostFactor: 1}, c.pass)
	return group.Wait()
}

func (c *controller) pass(ctx context.Context) (time.Duration, error) {
	c.others.beginPass()
	w := plan.World{
		Now: time.Now(), Configs: c.configs.ByName(), States: c.states.Snapshot(), Nodes: c.fleet.Nodes.Snapshot(), Controllers: c.controllers.ByName(),
		InDoubt: map[string]bool{}, WriteErrors: c.writeErrors, Drains: c.drains.Reports(), Slots: c.fleet.Ledger.Slots(), Answers: c.answers,
	}
	w.AgentsDown, w.Harm = c.fleet.AgentsDown(), c.lookForHarm(ctx, w)
	for name, version := range c.doubts {
		if state := w.States[name]; state != nil && state.ResourceVersion == version {
			w.InDoubt[name] = true
		} else {
			delete(c.doubts, name)
		}
	}
	p := c.planner.Decide(w)
	c.soaking = p.Soaking
	c.drains.Keep(ctx, p.Drains)
	c.metrics.describe(p.Configs)
	// Statuses go first, so that a halt is on record before its node can be lost.
	again, err := c.publish(ctx, p.Configs)
	err = errors.Join(err, c.carryOut(ctx, w, p.Steps))
	wait, syncErr := c.fleet.Sync(ctx, v1alpha1.NodeConfigKind, p.Requests, &c.answers, c.trigger.Notify)
	c.others.endPass(p.Idle)
	return loop.Sooner(loop.Sooner(again, wait), loop.Until(p.Wake)), errors.Join(err, syncErr)
}

// countError tells whether an error is more than a lost race, and if so counts it.
func (c *controller) countError(ctx context.Context, err error) bool {
	if ctx.Err() != nil || loop.LostRace(err) || apierrors.IsNotFound(err) {
		return false
	}
	c.metrics.errors.Inc()
	return true
}
