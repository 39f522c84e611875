// Package move carries VolumeMoves out. Package plan decides each step, and has the rules that keep the data safe.
package move

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/rbac"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/features"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/move/automatic"
	"nodekit.dev/nodekit/operator/internal/storage/move/movers"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// +kubebuilder:rbac:groups=nodekit.dev,resources=volumemoves,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=nodekit.dev,resources=volumemoves/status,verbs=update
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=list;patch
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list
// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=list
// +kubebuilder:rbac:groups=apps,resources=statefulsets/finalizers,verbs=update
// +kubebuilder:rbac:groups="",namespace=system,resources=pods,verbs=get;create
// +kubebuilder:rbac:groups="",namespace=system,resources=pods/log,verbs=get

// workers is enough that a few movers which don't answer don't hold up a move whose pod is down.
const workers = 16

// Options configure the controllers.
type Options struct {
	Settings
	Source  inventory.Source
	Events  events.EventRecorder
	Clock   clock.PassiveClock
	Metrics prometheus.Registerer
}

// Controller takes one VolumeMove a step further at a time. It reads all that it acts on from the API server.
type Controller struct {
	Options
	namespace string
	live      client.WithWatch
	core      kubernetes.Interface
	moves     *cache.Cache[*v1alpha1.VolumeMove]
	index     *inventory.Index
	slots     *slots
	// stepping has the key of each move that a worker is at.
	stepping sync.Map
	// admitting is held from the count of the moves under way until a new one is on record.
	admitting sync.Mutex
}

// Register adds the controllers to a manager, if the operator has an image for the movers and the rights that moves need.
func Register(ctx context.Context, mgr manager.Manager, o Options) (err error) {
	c := &Controller{Options: o, namespace: o.Source.Namespace}
	o.Metrics.MustRegister(collector{c})
	allowed := o.Image != ""
	if !allowed {
		return nil
	}
	c.DisruptionNamespace = cmp.Or(o.DisruptionNamespace, c.namespace)
	err = features.Check(ctx, mgr, rbac.Needs(&allowed, "VolumeMoves are ignored",
		rbac.To("watch", "volumemoves.nodekit.dev"), rbac.To("create", "persistentvolumeclaims"), rbac.To("create", "leases.coordination.k8s.io").In(c.DisruptionNamespace)))
	if err != nil || !allowed {
		return err
	}
	c.live, err = client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	c.core, err = kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err == nil && c.Commander == nil {
		c.Commander, err = movers.NewCommander(c.core.CoreV1())
	}
	if err != nil {
		return err
	}
	if err := kube.RequireCRDs(c.live, v1alpha1.GroupVersion.WithKind(v1alpha1.Kind)); err != nil {
		return features.Lacks(ctx, err, "there is no VolumeMove CRD, so no volume can be moved")
	}
	c.moves = cache.New(kube.Source[*v1alpha1.VolumeMove](c.live, &v1alpha1.VolumeMoveList{}, nil))
	marked := predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetLabels()[volumekeys.MoveLabel] == c.namespace })
	return errors.Join(
		builder.ControllerManagedBy(mgr).Named("move").WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			WatchesRawSource(source.Func(c.follow)).Complete(c),
		builder.ControllerManagedBy(mgr).Named("movedvolume").For(&corev1.PersistentVolume{}, builder.WithPredicates(marked)).Complete(reconcile.Func(c.settle)),
		(&automatic.Controller{Client: c.live, Source: o.Source, Moves: c.moves, Events: o.Events, Clock: o.Clock, BytesPerSecond: o.BytesPerSecond}).Register(mgr),
	)
}

// follow queues a move when it comes, goes or is deleted, and when a move that it waits for gets further. A move that is under way queues itself.
func (c *Controller) follow(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) (err error) {
	c.index, err = c.Source.Index(ctx)
	if err != nil {
		return err
	}
	enqueue := func(key client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: key}) }
	c.slots = &slots{lifetime: ctx, client: c.core, namespace: c.DisruptionNamespace, leader: c.Leader, enqueue: enqueue}
	c.moves.Changed = func(before, after *v1alpha1.VolumeMove) {
		if before == nil || after == nil || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) || before.UID != after.UID {
			enqueue(client.ObjectKeyFromObject(cmp.Or(after, before)))
		}
		if m := cmp.Or(after, before); before == nil || after == nil || before.Status.Phase != after.Status.Phase || before.Status.Queued != after.Status.Queued {
			for _, name := range plan.Group(m) {
				enqueue(client.ObjectKey{Namespace: m.Namespace, Name: name})
			}
		}
	}
	return errors.Join(cache.Await(ctx, c.moves.Start(ctx).Listed()), c.slots.resume(ctx))
}
