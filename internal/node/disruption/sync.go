package disruption

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/cordon"
)

const (
	// workloadPoll is the time between looks at the replicas that block a node.
	workloadPoll = 500 * time.Millisecond
	// memory is how long an unused grant stands, and how long a node's pods are taken to be those that it was refused for.
	memory = time.Minute
)

// Request asks for a node's slot, or keeps it.
type Request struct {
	Node   *corev1.Node
	Holder Holder
	// Limits should be shared among requests, as the count under each is worked out once.
	Limits []*Limit
	// Begun says that the work is on record as started, or can't wait. The slot is then taken whatever the limits say.
	Begun bool
	// Recheck, with Begun, is for work that is about to take more out of service. It asks whether the limits still have room,
	// and whether the pods that still run on the node still have their other replicas.
	Recheck bool
	// AwaitHeartbeat is for work that may take the node down just as it ends. The slot then stays until kubelet has been heard from.
	AwaitHeartbeat bool
	// Pod names the pod, in the holder's namespace, that does all the work. The holder must earn the slot again before it starts another.
	// If the holder's controller stops, the other components then release the slot when that pod has ended.
	Pod string
}

// Evacuation asks for a node whose pods are to go elsewhere, under a limit of a tenth of all nodes. work names such requests in messages.
// The termination handler keeps a leaving node until its machine goes, so for that node only the other nodes and replicas are waited for.
func Evacuation(node *corev1.Node, holder Holder, work string, nodes int) Request {
	limit := &Limit{
		Name: "the limit for " + work + ", a tenth of the nodes", Max: MaxUnavailable(new(intstr.FromString("10%")), nodes),
		Selects: func(*corev1.Node) bool { return true },
	}
	leaving := node.Spec.Unschedulable && (Leaving(node) || cordon.Has(node, "nth"))
	return Request{Node: node, Holder: holder, Limits: []*Limit{limit}, Begun: leaving, Recheck: leaving}
}

// Answer is a slot, or else what is in the way. An empty Answer means that the request lost a race, or has yet to be made.
type Answer struct {
	// Slot is set if the work may start.
	Slot *Slot
	// Begun repeats the request's. Such a slot was not checked against any limit, so it is no permission for new work.
	Begun bool
	// Rechecked is set if the request asked for that, and the Blocker is then the result.
	Rechecked bool
	Blocker
}

// Answers are keyed by the UID of the Node.
type Answers map[types.UID]Answer

// Same tells whether a plan that was made from a would be the same from b.
func (a Answers) Same(b Answers) bool {
	return maps.EqualFunc(a, b, func(x, y Answer) bool {
		return (x.Slot == nil) == (y.Slot == nil) && x.Begun == y.Begun && x.Rechecked == y.Rechecked && x.Message == y.Message && x.Since.Equal(y.Since)
	})
}

type grant struct {
	version string
	at      time.Time
}

type refusal struct {
	before Baseline
	at     time.Time
}

// round is one call of Sync.
type round struct {
	*Ledger
	scope    Holder
	now      time.Time
	listed   []*corev1.Node
	excluded []*corev1.Node
	count    *Count
	again    time.Duration
}

// Sync makes the slots of one holder, or of a whole kind if scope has no name, match the requests. It releases those that are
// no longer asked for, and serves the others in order. Keep asking for a node, with Begun once that is on record, until its work has ended.
//
// A node has one answer. Of several requests for it, only the first that has begun, or else the first, is served.
//
// again is how soon to call Sync even if no Node or slot changes, or 0. The answers are valid despite an error.
func (l *Ledger) Sync(ctx context.Context, scope Holder, requests []Request) (_ Answers, again time.Duration, _ error) {
	l.syncMutex.Lock()
	defer l.syncMutex.Unlock()
	r := &round{Ledger: l, scope: scope, now: l.clock.Now()}
	answers := make(Answers, len(requests))
	for _, request := range requests {
		answers[request.Node.UID] = Answer{}
	}
	var errs []error
	for uid, slot := range l.Slots() {
		if _, asked := answers[uid]; !asked && r.owns(slot) && l.nodeOf(slot) != nil {
			errs = append(errs, r.release(ctx, slot))
		}
	}
	undated := r.undated[scope]
	delete(r.undated, scope)
	// The count is also what forgets the age of an outage that has ended.
	if len(requests) > 0 || len(r.firstSeen) > 0 {
		r.prepare()
	}
	err := r.serveAll(ctx, requests, answers)
	if err != nil && !loop.LostRace(err) {
		answers.blameFailure()
	}
	r.date(answers, undated)
	return answers, r.again, errors.Join(append(errs, err)...)
}

// blameFailure gives a blocker to the requests that a failure has left unanswered, so that one which lasts is seen, and stalls.
// The message leaves the error out, since each change to it would start the wait afresh.
func (a Answers) blameFailure() {
	for uid, answer := range a {
		if answer.Slot == nil && !answer.Begun && answer.Message == "" {
			answer.Message = "the count of nodes out of service can't be read or written; the controller's log says why"
			a[uid] = answer
		}
	}
}

// serveAll admits nothing until all work that has begun is in the count.
func (r *round) serveAll(ctx context.Context, requests []Request, answers Answers) error {
	served := make(map[types.UID]bool, len(requests))
	for _, begun := range []bool{true, false} {
		var errs []error
		for _, request := range requests {
			if uid := request.Node.UID; request.Begun == begun && !served[uid] {
				answer, err := r.serve(ctx, request)
				answer.Begun = begun
				answers[uid], served[uid] = answer, true
				if err != nil {
					errs = append(errs, err)
				}
			}
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// date gives a blocker with no time of its own the time when it was first given, so that it stays the same, and stalls.
func (r *round) date(answers Answers, earlier map[types.UID]time.Time) {
	undated := map[types.UID]time.Time{}
	for uid, answer := range answers {
		if answer.Message != "" && answer.Since.IsZero() {
			answer.Since = cmp.Or(earlier[uid], r.now)
			answers[uid], undated[uid] = answer, answer.Since
		}
	}
	if len(undated) > 0 {
		r.undated[r.scope] = undated
	}
}

func (r *round) owns(slot *Slot) bool {
	return slot != nil && slot.Active() && r.scope.covers(slot.Holder)
}

func (r *round) release(ctx context.Context, slot *Slot) error {
	delete(r.grants, slot.NodeUID)
	released := *slot
	released.Released = r.now
	_, err := r.write(ctx, &released)
	return err
}

func (r *round) prepare() {
	r.listed = r.listNodes()
	r.excluded = excludedOf(r.listed)
	maps.DeleteFunc(r.grants, func(_ types.UID, g grant) bool { return r.now.Sub(g.at) > memory })
	maps.DeleteFunc(r.refusals, func(_ types.UID, f refusal) bool { return r.now.Sub(f.at) > memory })
	if r.recent == nil || r.now.Sub(r.recentAt) >= workloadPoll {
		r.recent, r.recentAt = r.newReader(), r.now
	}
	r.count = r.newCount(r.Slots())
}

func (r *round) newCount(slots Slots) *Count {
	c := NewCount(r.withNodesOf(slots, r.listed), slots)
	seen := map[types.UID]time.Time{}
	for i, o := range c.Outages {
		seen[o.Node.UID] = cmp.Or(r.firstSeen[o.Node.UID], r.now)
		c.Outages[i].Since = cmp.Or(o.Since, seen[o.Node.UID])
	}
	r.firstSeen = seen
	return c
}

func (r *round) serve(ctx context.Context, request Request) (Answer, error) {
	uid := request.Node.UID
	stored, count := r.count.Slots[uid], r.count
	if request.Begun {
		answer, err := r.keep(ctx, request, stored)
		if err == nil && request.Recheck {
			answer.Blocker, err = r.recheck(ctx, request, answer.Slot)
			answer.Rechecked = err == nil
		}
		return answer, err
	}
	if r.owns(stored) {
		if stored.Holder == request.Holder && r.grants[uid].version == stored.lease.ResourceVersion {
			return Answer{Slot: stored}, nil
		}
		// The slot may be from a process that was killed before it had looked at the others, so it is earned again.
		count = r.newCount(without(count.Slots, uid))
	}
	if err := r.nodesCurrent(); err != nil {
		return Answer{}, err
	}
	b, err := r.quickBlocker(ctx, request, count)
	answer := Answer{Blocker: b}
	if b.Message == "" && err == nil {
		answer, err = r.take(ctx, request, stored)
	}
	if left := r.count.Slots[uid]; answer.Message != "" && err == nil && r.owns(left) {
		err = r.release(ctx, left)
	}
	return answer, err
}

// keep serves work that has begun.
func (r *round) keep(ctx context.Context, request Request, stored *Slot) (Answer, error) {
	// The grant is used up, so the holder's next work on the node is judged anew.
	delete(r.grants, request.Node.UID)
	if stored == nil || !stored.Active() {
		return r.take(ctx, request, stored)
	}
	attended := !stored.Unattended && stored.Leader == leaseKey(r.leader)
	if !r.owns(stored) || attended && stored.Holder == request.Holder && (stored.AwaitsHeartbeat || !request.AwaitHeartbeat) {
		return Answer{Slot: stored}, nil
	}
	slot := *stored
	slot.Holder, slot.AwaitsHeartbeat = request.Holder, stored.AwaitsHeartbeat || request.AwaitHeartbeat
	slot.Leader, slot.Unattended, slot.Pod = leaseKey(r.leader), false, request.Pod
	written, err := r.write(ctx, &slot)
	return Answer{Slot: cmp.Or(written, stored)}, err
}

func (r *round) recheck(ctx context.Context, request Request, slot *Slot) (Blocker, error) {
	if err := r.nodesCurrent(); err != nil {
		return Blocker{}, err
	}
	node, workloads := request.Node, r.newReader()
	running, err := workloads.baseline(ctx, node)
	if err != nil {
		return Blocker{}, err
	}
	count := r.newCount(r.count.Slots)
	podsDown := slices.ContainsFunc(slot.Before.Pods, func(p Pod) bool { return p.Earlier })
	if b := count.OverLimit(request, node.Spec.Unschedulable && running.idle(), podsDown); b.Message != "" {
		return b, nil
	}
	return r.awaitReplicas(ctx, workloads, node, running, count)
}

// quickBlocker refuses most requests without asking the API server.
func (r *round) quickBlocker(ctx context.Context, request Request, count *Count) (Blocker, error) {
	node := request.Node
	last, refused := r.refusals[node.UID]
	if !refused {
		// Only its pods can tell whether a cordoned node is idle.
		return count.Blocker(request, node.Spec.Unschedulable), nil
	}
	return r.blocker(ctx, r.recent, request, last.before, count)
}

func (r *round) blocker(ctx context.Context, workloads *reader, request Request, before Baseline, count *Count) (Blocker, error) {
	node := request.Node
	if b := count.Blocker(request, node.Spec.Unschedulable && before.idle()); b.Message != "" {
		if node.Spec.Unschedulable {
			r.again = loop.Sooner(r.again, memory) // It may be drained by then, which no Node or slot would show.
		}
		return b, nil
	}
	return r.awaitReplicas(ctx, workloads, node, before, count)
}

// awaitReplicas keeps looking while a replica blocks, since no Node or slot shows its return.
func (r *round) awaitReplicas(ctx context.Context, workloads *reader, node *corev1.Node, before Baseline, count *Count) (Blocker, error) {
	b, err := workloads.replicaBlocker(ctx, node, before, count, r.excluded)
	if b.Message != "" {
		r.again = loop.Sooner(r.again, r.poll(workloadPoll, b.Since))
	}
	return b, err
}

// take writes the slot, and then judges the request again among the slots that existed at that very write.
// Of two components that race for the last slot, the later thus always sees the earlier, and gives way.
func (r *round) take(ctx context.Context, request Request, stored *Slot) (Answer, error) {
	node, workloads := request.Node, r.newReader()
	before, err := workloads.baseline(ctx, node)
	if err != nil {
		return Answer{}, err
	}
	judge := func(slots Slots) (Blocker, error) {
		if request.Begun {
			return Blocker{}, nil
		}
		slots = without(slots, node.UID)
		if stored != nil && !stored.Active() {
			slots[node.UID] = stored
		}
		return r.blocker(ctx, workloads, request, before, r.newCount(slots))
	}
	if b, err := judge(r.count.Slots); b.Message != "" || err != nil {
		r.refusals[node.UID] = refusal{before, r.now}
		return Answer{Blocker: b}, err
	}
	slot := &Slot{Node: node.Name, NodeUID: node.UID, Holder: request.Holder, Since: r.now, AwaitsHeartbeat: request.AwaitHeartbeat, Before: before}
	slot.Leader, slot.Pod = leaseKey(r.leader), request.Pod
	if stored != nil {
		slot.lease, slot.Before = stored.lease, before.after(stored.Before)
		slot.AwaitsHeartbeat = slot.AwaitsHeartbeat || stored.AwaitsHeartbeat
		if stored.Active() && stored.Holder == request.Holder {
			slot.Since = stored.Since
		}
	}
	// Even after an error, the slots may have changed.
	defer func() { r.count = r.newCount(r.Slots()) }()
	slot, err = r.write(ctx, slot)
	if err != nil || request.Begun {
		return Answer{Slot: slot}, err
	}
	others, err := r.slotsAt(ctx, slot)
	if err != nil {
		return Answer{}, err
	}
	b, err := judge(others)
	if b.Message != "" || err != nil {
		return Answer{Blocker: b}, errors.Join(err, r.giveBack(ctx, slot, stored))
	}
	r.grants[node.UID] = grant{slot.lease.ResourceVersion, r.now}
	delete(r.refusals, node.UID)
	return Answer{Slot: slot}, nil
}

// giveBack undoes a write that lost a race.
func (r *round) giveBack(ctx context.Context, written, stored *Slot) error {
	if stored == nil {
		return r.remove(ctx, written)
	}
	earlier := *stored
	earlier.lease, earlier.Released = written.lease, cmp.Or(stored.Released, r.now)
	_, err := r.write(ctx, &earlier)
	return err
}

func without(slots Slots, uid types.UID) Slots {
	others := maps.Clone(slots)
	delete(others, uid)
	return others
}
