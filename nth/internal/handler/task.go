package handler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodekit.dev/nodekit/internal/node/pods"
	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/plan"
	"nodekit.dev/nodekit/nth/internal/record"
	"nodekit.dev/nodekit/nth/internal/report"
)

// task is one attempt at one notice.
type task struct {
	*Handler
	notice notice.Notice
	plan   plan.Plan
	reply  notice.Reply
	// node is as the task last saw it.
	node     *corev1.Node
	activity *activity
	cancel   context.CancelCauseFunc

	// before is the notice's entry as the task found it.
	before  record.Entry
	outcome record.Outcome
	// pods are those that were on the node, once they have been listed.
	pods []pods.Pod
	// stored receives once the InstanceTermination is stored. It is nil if there is to be none.
	stored chan error
}

// onOwnStack runs a step that makes requests on a stack of its own. A task spends its life
// waiting, and a thousand stacks that had each grown for a request would double the memory.
func onOwnStack(ctx context.Context, step func(context.Context) error) error {
	result := make(chan error)
	go func() { result <- step(ctx) }()
	return <-result
}

// serve takes the node through the steps, in order.
func (t *task) serve(ctx context.Context) error {
	working := t.register(ctx)
	defer t.unregister()
	putOff, err := t.putOff(working)
	if err == nil && !putOff {
		err = t.work(working)
	}
	if err := t.awaitTerminationStored(ctx); err != nil {
		return err
	}
	if err != nil && !errors.Is(context.Cause(working), errWithdrawn) {
		return err
	}
	return t.wrapUp(ctx)
}

func (t *task) work(ctx context.Context) error {
	err := t.cordon(ctx)
	t.storeTermination(ctx)
	// The cloud's word that the instance is terminated is not on the Node, so only its message keeps that.
	if err == nil && !t.notice.Terminated {
		t.recorded()
	}
	if err != nil || t.before.Stage.Settled() {
		return err
	}
	defer t.sendWebhookInTime(ctx)()
	missed := t.watchDeadline()
	err = t.drainOrCordon(ctx)
	t.outcome.Missed = missed()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(err, t.conclude(ctx, err))
}

// actionableSince is when the handler was first free to act.
func (t *task) actionableSince() time.Time {
	since := t.notice.Sent
	for _, at := range []time.Time{t.plan.Begin, t.before.Due} {
		if at.After(since) && at.Before(t.Clock.Now()) {
			since = at
		}
	}
	return since
}

// drainOrCordon drains the node, unless it is only to be cordoned.
func (t *task) drainOrCordon(ctx context.Context) error {
	t.outcome.Stage, t.outcome.Reason = record.Cordoned, t.plan.Reason
	if t.Policy.MightSpare(t.plan) {
		if err := onOwnStack(ctx, t.cordonOnlyIfPinned); err != nil {
			t.reportAction(report.CordonAndDrain, err)
			return err
		}
	}
	if t.plan.Action == plan.Cordon {
		t.log().Info("Not draining", "reason", t.outcome.Reason)
		t.reportAction(report.Cordon, nil)
		return onOwnStack(ctx, t.departForMoves)
	}
	t.outcome.Stage, t.outcome.Reason, t.outcome.OwesTaint = record.Drained, "", t.Policy.OutOfService
	return t.runDeparture(ctx)
}

// cordonOnlyIfPinned changes the plan to a cordon if a pod can't move.
func (t *task) cordonOnlyIfPinned(ctx context.Context) (err error) {
	if err := t.Drainer.Workers.Acquire(ctx, t.notice.Rank()); err != nil {
		return err
	}
	defer t.Drainer.Workers.Release()
	ctx = priority.Ranked(ctx, t.notice.Rank())
	t.pods, err = t.Drainer.Pods.List(ctx, t.node.Name)
	if err != nil {
		return err
	}
	pinned, err := t.Drainer.Pinned(ctx, t.node, t.pods)
	if apierrors.IsForbidden(err) {
		pinned, err = "a pod's volume may be local, and the handler may not get PersistentVolumes and their claims to find out", nil
	}
	if pinned != "" {
		t.plan.Action, t.outcome.Reason = plan.Cordon, pinned
		if !t.plan.UrgentAt.IsZero() {
			t.outcome.Stage, t.outcome.Due = record.Scheduled, t.plan.UrgentAt
		}
	}
	return err
}

// watchDeadline counts a miss at the moment that it happens. The result stops watching, and tells whether it did.
func (t *task) watchDeadline() (missed func() bool) {
	if t.notice.Deadline.IsZero() || t.before.Missed || t.plan.Action != plan.Drain {
		return func() bool { return false }
	}
	timer := t.Clock.AfterFunc(t.until(t.notice.Deadline), func() { t.Report.Missed(t.notice, t.activity.node.Load()) })
	return func() bool { return !timer.Stop() }
}

func (t *task) entry() *record.Entry { return record.Read(t.node).Find(t.notice.ID) }

// log and reportAction are not inlined, so that their copies of the notice are not on a waiting task's stack.

//go:noinline
func (t *task) log() *slog.Logger { return t.Report.Log(t.notice, t.node) }

//go:noinline
func (t *task) reportAction(action report.Action, err error) {
	t.Report.Action(t.notice, t.node, action, err)
}

// editLowPriority is an edit that is less urgent than a cordon. Many drains can end at the same instant.
func (t *task) editLowPriority(ctx context.Context, change func(*corev1.Node)) error {
	if err := t.lowPriorityEdits.Acquire(ctx, t.notice.Rank()); err != nil {
		return err
	}
	defer t.lowPriorityEdits.Release()
	return t.edit(priority.Ranked(ctx, t.notice.Rank()), change)
}

// edit changes the Node, one of its tasks at a time.
func (t *task) edit(ctx context.Context, change func(*corev1.Node)) error {
	t.activity.editing.Lock()
	defer t.activity.editing.Unlock()
	node, err := t.Nodes.Edit(ctx, t.node, change)
	if err == nil {
		t.node = node
		t.activity.node.Store(node)
	}
	return err
}
