package disruption

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	typedpolicy "k8s.io/client-go/kubernetes/typed/policy/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/lifecycle"
)

// Client is the part of a Clientset that the count uses. A program need not link the rest.
type Client interface {
	CoreV1() typedcore.CoreV1Interface
	AppsV1() typedapps.AppsV1Interface
	PolicyV1() typedpolicy.PolicyV1Interface
	CoordinationV1() typed.CoordinationV1Interface
}

// Options configure a Ledger. The chart's template nodekit.disruption.rbac has the permissions that it needs.
type Options struct {
	Client Client
	// Namespace has the slots. Components share a count only if they agree on it.
	Namespace string
	// Nodes must keep what KeepNodeFields keeps, and have listed before the first Sync.
	Nodes *cache.Cache[*corev1.Node]
	// NodesIndexed says that their Index is IndexNode.
	NodesIndexed bool
	// Changed is told of each slot that comes, changes or goes. It must not block, or call the Ledger.
	Changed func(*Slot)
	// Leader is the Lease that this process renews while it works, if it has one. By that, the other components tell that it has stopped.
	Leader types.NamespacedName
	// Clock is the real one if it is nil.
	Clock clock.PassiveClock
}

// KeepNodeFields copies to a stripped Node what the count reads.
func KeepNodeFields(kept, node *corev1.Node) {
	kept.Labels, kept.Spec.Taints, kept.Spec.Unschedulable = node.Labels, node.Spec.Taints, node.Spec.Unschedulable
	kept.Status.NodeInfo.BootID = node.Status.NodeInfo.BootID
	if c, found := lifecycle.ReadyCondition(node); found {
		kept.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
	}
	if departure, found := node.Annotations[lifecycle.LeavingAnnotation]; found {
		metav1.SetMetaDataAnnotation(&kept.ObjectMeta, lifecycle.LeavingAnnotation, departure)
	}
}

// Ledger takes and frees slots.
type Ledger struct {
	client Client
	api    typed.LeaseInterface
	clock  clock.PassiveClock
	leader types.NamespacedName
	nodes  *cache.Cache[*corev1.Node]
	leases *cache.Cache[*coordinationv1.Lease]

	nodesIndexed bool

	// slots mirrors leases, so that each version of a record is decoded once.
	slotsMutex sync.Mutex
	slots      Slots

	// syncMutex guards the rest.
	syncMutex sync.Mutex
	// grants has the version of each Lease that this process has checked against the others.
	grants map[types.UID]grant
	// refusals has what is known of the nodes that were last refused for their workloads.
	refusals map[types.UID]refusal
	// firstSeen dates the outages for which Kubernetes keeps no time, and undated does that for each scope's other blockers.
	firstSeen map[types.UID]time.Time
	undated   map[Holder]map[types.UID]time.Time
	// recent is what the API server said at recentAt. It may refuse a slot, but never grants one.
	recent   *reader
	recentAt time.Time
}

// Start returns once the slots have been read. The Ledger then frees recovered slots until ctx ends.
func Start(ctx context.Context, o Options) (*Ledger, error) {
	recovery := loop.NewTrigger()
	l, err := open(ctx, o, recovery)
	if err != nil {
		return nil, err
	}
	go recovery.Run(ctx, loop.Options{Rest: recoveryPoll / 5, Timeout: time.Minute}, l.freeRecovered)
	go loop.NewTrigger().Run(ctx, loop.Options{Timeout: time.Minute}, l.tendUnattended)
	return l, nil
}

// open follows the slots, and notifies recovery of each change.
func open(ctx context.Context, o Options, recovery loop.Trigger) (*Ledger, error) {
	l := &Ledger{
		client: o.Client, api: o.Client.CoordinationV1().Leases(o.Namespace), clock: o.Clock, leader: o.Leader, nodes: o.Nodes, nodesIndexed: o.NodesIndexed,
		slots: Slots{}, grants: map[types.UID]grant{}, refusals: map[types.UID]refusal{}, undated: map[Holder]map[types.UID]time.Time{},
	}
	if l.clock == nil {
		l.clock = clock.RealClock{}
	}
	onlySlots := func(options *metav1.ListOptions) { options.LabelSelector = SlotLabel }
	l.leases = cache.New(cache.Source[*coordinationv1.Lease]{
		Client: toolscache.NewFilteredListWatchFromClient(o.Client.CoordinationV1().RESTClient(), "leases", o.Namespace, onlySlots),
	})
	l.leases.Unfiltered = true
	l.leases.Changed = func(before, after *coordinationv1.Lease) {
		if slot := l.store(slotOf(before), slotOf(after)); slot != nil {
			recovery.Notify()
			o.Changed(slot)
		}
	}
	if err := cache.Await(ctx, l.leases.Start(ctx).Listed(), o.Nodes.Listed()); err != nil {
		return nil, err
	}
	return l, nil
}

// store returns the slot that has changed, if either is one.
func (l *Ledger) store(before, after *Slot) *Slot {
	l.slotsMutex.Lock()
	defer l.slotsMutex.Unlock()
	if before != nil {
		delete(l.slots, before.NodeUID)
	}
	if after == nil {
		return before
	}
	l.slots[after.NodeUID] = after
	return after
}

// Slots returns every component's slots. They are shared, and must not be changed.
func (l *Ledger) Slots() Slots {
	l.slotsMutex.Lock()
	defer l.slotsMutex.Unlock()
	return maps.Clone(l.slots)
}

// write creates or updates a slot's Lease, provided that it has not changed since it was read.
func (l *Ledger) write(ctx context.Context, slot *Slot) (*Slot, error) {
	var lease *coordinationv1.Lease
	var err error
	if slot.lease == nil {
		lease, err = l.api.Create(ctx, slot.toLease(), metav1.CreateOptions{})
	} else {
		lease, err = l.api.Update(ctx, slot.toLease(), metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing the slot of %s: %w", slot.Node, err)
	}
	l.leases.Observe(lease)
	return slotOf(lease), nil
}

func (l *Ledger) remove(ctx context.Context, slot *Slot) error {
	unchanged := &metav1.Preconditions{UID: &slot.lease.UID, ResourceVersion: &slot.lease.ResourceVersion}
	if err := ignoreNotFound(l.api.Delete(ctx, slot.lease.Name, metav1.DeleteOptions{Preconditions: unchanged})); err != nil {
		return fmt.Errorf("freeing the slot of %s: %w", slot.Node, err)
	}
	l.leases.Forget(slot.lease)
	return nil
}

// slotsAt reads the slots as they were at the instant of a write.
func (l *Ledger) slotsAt(ctx context.Context, written *Slot) (Slots, error) {
	list, err := l.api.List(ctx, metav1.ListOptions{
		LabelSelector: SlotLabel, ResourceVersion: written.lease.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	})
	if err != nil {
		return nil, fmt.Errorf("listing slots: %w", err)
	}
	leases := pointers(list.Items)
	for _, lease := range leases {
		// Otherwise a process whose watch is behind would run, and lose, the same race again and again.
		l.leases.Observe(lease.DeepCopy())
	}
	return SlotsOf(leases), nil
}

// nodesCurrent fails while the Nodes are not followed, since a cordon or a failure would then go unseen.
func (l *Ledger) nodesCurrent() error {
	if err := l.nodes.Err(); err != nil {
		return fmt.Errorf("following the Nodes: %w", err)
	}
	return nil
}
