package handler

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/plan"
	"nodekit.dev/nodekit/nth/internal/record"
	"nodekit.dev/nodekit/nth/internal/report"
)

const (
	// marksTimeout is the longest that a taint or a label may delay a cordon. A short notice allows less.
	marksTimeout, shortMarksTimeout = 5 * time.Second, 2 * time.Second
	// marksPause is how long after such a delay cordons go without them, so that a storm doesn't pay it for every node.
	marksPause = 5 * time.Second
)

var errMarksFailing = errors.New("the taint and label will follow, since they have just failed on another node")

func (t *task) cordon(ctx context.Context) error {
	leave := t.Drainer.CordonsInFlight.Enter()
	err := t.cordons.Acquire(ctx, t.notice.Rank())
	if err == nil {
		err = onOwnStack(ctx, t.mark)
		t.cordons.Release()
	}
	leave()
	if err != nil && !errors.Is(err, nodes.ErrDeleted) && ctx.Err() == nil {
		if t.plan.Action == plan.Cordon {
			t.reportAction(report.Cordon, err)
		} else {
			t.reportAction(report.CordonAndDrain, err)
		}
		t.sendWebhook(ctx, t.notice, t.node, t.pods, usualRequest)
	}
	return err
}

// mark makes every mark in one write, which also records the notice.
func (t *task) mark(ctx context.Context) error {
	// A repeated notice may write nothing, and then no conflict would show that the copy is stale.
	if t.entry() != nil {
		if _, err := t.Nodes.Reread(ctx, t.node); err != nil {
			return err
		}
	}
	refusal, err := t.begin(ctx, t.plan.Action == plan.Drain && !t.Policy.MightSpare(t.plan), &t.before)
	if err == nil && t.before.CordonedAt.IsZero() && !t.before.Stage.Settled() {
		t.Report.Noticed(t.notice, t.node)
		t.reportAction(report.PreDrain, refusal)
		t.Report.Cordoned(t.notice, t.actionableSince())
	}
	return err
}

// begin writes the cordon, and the departure if the drain is certain. An admission policy or webhook may object to the taint
// or label alone, and the drain matters more. So after a failure it leaves those owed, and returns that failure as the refusal.
func (t *task) begin(ctx context.Context, drains bool, before *record.Entry) (refusal, err error) {
	wanted := t.Policy.MarksFor(plan.Cordon)
	if drains {
		wanted = t.Policy.MarksFor(plan.Drain)
	}
	write := func(ctx context.Context, marks record.Marks) error {
		return t.edit(ctx, func(node *corev1.Node) {
			record.Revive(node, t.notice, t.Clock.Now())
			*before = t.Marker.Begin(node, t.notice, marks, t.Clock.Now().UTC())
			if drains {
				t.depart(node)
			}
			if marks != wanted {
				record.OweMarks(node, t.notice.ID)
			}
		})
	}
	if wanted == (record.Marks{}) {
		return nil, write(ctx, wanted)
	}
	refusal = errMarksFailing
	if t.Clock.Since(time.UnixMilli(t.marksFailed.Load())) > marksPause {
		timeout := cmp.Or(t.Policy.MarksTimeout, marksTimeout)
		if t.Policy.SkipsJobs(t.notice, lifecycle.BeforeDrain) && !t.notice.Deadline.IsZero() {
			timeout = shortMarksTimeout
		}
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		refusal = write(bounded, wanted)
		if refusal == nil || errors.Is(refusal, nodes.ErrDeleted) || ctx.Err() != nil {
			return nil, refusal
		}
		if !nodes.Refused(refusal) {
			t.marksFailed.Store(t.Clock.Now().UnixMilli())
		}
	}
	first := *before
	err = write(ctx, record.Marks{})
	// A write that timed out may have landed, and the cordon is still this task's news.
	if errors.Is(refusal, context.DeadlineExceeded) && !before.Stage.Settled() {
		*before = first
	}
	return refusal, err
}
