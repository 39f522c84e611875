// Package admission has the notices that can wait take their nodes out of service a few at a time.
// The line is on the Nodes, as the entries of their records that are Waiting, so it outlasts any handler.
package admission

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/clock"

	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/record"
)

const (
	// gather lets the notices that came together all be in line before the first is served.
	gather = 250 * time.Millisecond
	// longestGather is for a slow API server, on which they take longer to get there.
	longestGather = 10 * time.Second
	// interval is the least time between looks at the line, unless a notice or a slot calls for one.
	interval = 2 * time.Second
	// rewording is the least time between two blockers on one Node, since each change would otherwise cost a write for every node in line.
	rewording = 10 * time.Second
)

// Access is how much of the shared count a handler may use.
type Access int

// The kinds of access.
const (
	// NodesOnly sees no slot.
	NodesOnly Access = iota
	// ReadSlots is for a handler on every node, where the right to write a slot would let one node free another's.
	ReadSlots
	TakeSlots
)

// Options configure a Keeper.
type Options struct {
	Nodes          *nodes.Directory
	Marker         record.Marker
	Origin         string
	MaxUnavailable intstr.IntOrString
	Access         Access
	// ReadsWorkloads is set if a handler that takes no slot may read more than pods to check a workload's other replicas.
	ReadsWorkloads bool
	// Client reaches the workloads, and with Namespace the slots.
	Client    disruption.Client
	Namespace string
	Clock     clock.PassiveClock
	// Leader is the Lease that the handler holds while it listens, if it has one.
	Leader types.NamespacedName
	// Abandoned tells whether another origin's handlers have gone for good. It is needed with TakeSlots.
	Abandoned func(ctx context.Context, origin string) (bool, error)
}

// Keeper serves the line. It is safe for concurrent use.
type Keeper struct {
	Options
	// Joining has the notices that are being written into the line. One of them may be the most pressing.
	Joining priority.Burst
	trigger loop.Trigger

	mu sync.Mutex
	// next closes when a pass that has yet to begin has ended.
	next chan struct{}
}

// New returns a keeper, which does nothing until it is Run.
func New(options Options) *Keeper {
	return &Keeper{Options: options, trigger: loop.NewTrigger(), next: make(chan struct{})}
}

// Look asks for a look at the line. The result closes once that is over.
func (k *Keeper) Look() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trigger.Notify()
	return k.next
}

// term is what one Run remembers.
type term struct {
	*Keeper
	admitted func()
	ledger   *disruption.Ledger
	// worded is when each waiting Node's blocker was last written.
	worded map[types.UID]time.Time
	// nextSurvey is zero while no node waits.
	nextSurvey time.Time
}

// Run serves the line until the context ends, and calls admitted whenever a node has got its turn.
func (k *Keeper) Run(ctx context.Context, admitted func()) {
	t := &term{Keeper: k, admitted: admitted, worded: map[types.UID]time.Time{}}
	if k.Access == TakeSlots {
		var err error
		t.ledger, err = disruption.Start(ctx, disruption.Options{
			Client: k.Client, Namespace: k.Namespace, Nodes: k.Nodes.Cache(), Leader: k.Leader, Clock: k.Clock, Changed: func(*disruption.Slot) { k.trigger.Notify() },
		})
		if err != nil {
			return // Only the context's end makes it fail.
		}
		go loop.NewTrigger().Run(priority.Ranked(ctx, k.Clock.Now().AddDate(1, 0, 0)), loop.Options{Timeout: time.Minute}, t.inherit)
	}
	k.trigger.Run(ctx, loop.Options{Batch: gather, Timeout: time.Minute}, t.pass)
}

func (t *term) pass(ctx context.Context) (time.Duration, error) {
	t.Joining.Yield(ctx, time.Now().Add(longestGather))
	t.mu.Lock()
	done := t.next
	t.next = make(chan struct{})
	t.mu.Unlock()
	defer close(done)
	// Under a rate limit, every notice with a deadline goes first.
	ctx = priority.Ranked(ctx, t.Clock.Now().AddDate(1, 0, 0))
	if t.ledger != nil {
		return interval, t.takeSlots(ctx)
	}
	return interval, t.claimByCordon(ctx)
}

func (t *term) takeSlots(ctx context.Context) error {
	all := t.Nodes.All()
	waiting, taken := line(all, t.Origin)
	holder, shared := disruption.Holder{Kind: holderKind, Name: t.Origin}, limits(t.MaxUnavailable, len(all))
	var requests []disruption.Request
	for _, node := range taken {
		requests = append(requests, disruption.Request{Node: node, Holder: holder, Begun: true})
	}
	for _, w := range waiting {
		if held := record.Held(w.node); held || otherWork(w.node) == "" {
			requests = append(requests, disruption.Request{Node: w.node, Holder: holder, Limits: shared, Begun: held})
		}
	}
	answers, _, err := t.ledger.Sync(ctx, holder, requests)
	for _, w := range waiting {
		switch answer := answers[w.node.UID]; {
		case answer.Slot != nil:
			err = errors.Join(err, t.edit(ctx, w.node, func(node *corev1.Node) { record.Claim(node); record.Admit(node) }))
			t.admitted()
		case answer.Message != "":
			err = errors.Join(err, t.block(ctx, w, answer.Message))
		case otherWork(w.node) != "":
			err = errors.Join(err, t.block(ctx, w, otherWork(w.node)))
		default:
			err = errors.Join(err, t.block(ctx, w, "the slots can't be read or written: see the termination handler's log"))
		}
	}
	t.forgetWording(waiting)
	return err
}

func (t *term) block(ctx context.Context, w waiter, blocker string) error {
	if !w.entry.Claimed && w.entry.Reason != "" && t.Clock.Since(t.worded[w.node.UID]) < rewording {
		return nil
	}
	t.worded[w.node.UID] = t.Clock.Now()
	return t.edit(ctx, w.node, func(node *corev1.Node) { t.Marker.Block(node, blocker) })
}

func (t *term) forgetWording(waiting []waiter) {
	if len(waiting) == 0 {
		clear(t.worded)
	}
}

func (t *term) edit(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	if _, err := t.Nodes.Edit(ctx, node, change); !errors.Is(err, nodes.ErrDeleted) {
		return err
	}
	return nil
}
