package handler

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/record"
	"nodekit.dev/nodekit/nth/internal/report"
)

func (t *task) conclude(ctx context.Context, failure error) error {
	if failure != nil {
		t.outcome.Stage, t.outcome.Reason, t.outcome.OwesTaint = record.Failed, failure.Error(), false
		t.outcome.Due = t.Policy.RetryAt(t.plan, t.Clock.Now())
		if t.notice.Kind == notice.TerminateHook {
			t.reportAction(report.CancelDrain, nil)
		}
	}
	news, webhookDue, now := true, t.Report.Webhook != nil, t.Clock.Now().UTC()
	err := t.editLowPriority(ctx, func(node *corev1.Node) {
		news = record.Conclude(node, t.notice.ID, t.outcome)
		// With no webhook set, one that is set later must not announce old notices.
		webhookDue = record.ClaimWebhook(node, t.notice.ID, t.Policy.OncePerInstance, now)
		if t.Report.Webhook == nil {
			record.FinishWebhook(node, t.notice.ID)
		}
	})
	if news && t.outcome.Stage == record.Drained {
		t.Report.Drained(t.notice, t.actionableSince())
	}
	if webhookDue {
		t.sendWebhook(ctx, t.notice, t.node, t.pods, usualRequest)
	}
	switch {
	case err == nil || errors.Is(err, nodes.ErrDeleted):
		return nil
	case t.outcome.Stage == record.Scheduled:
		return err // No message will come again, so only the record would bring the drain about.
	default:
		t.log().Warn("Can't record the outcome on the Node", "error", err)
		return nil
	}
}

func (t *task) wrapUp(ctx context.Context) error {
	if err := t.finish(ctx); err != nil {
		return err
	}
	if e := t.entry(); e != nil && e.Token != "" && e.Stage.Settled() {
		if err := t.editLowPriority(ctx, func(node *corev1.Node) { record.Answered(node, t.notice.ID) }); err != nil && !errors.Is(err, nodes.ErrDeleted) {
			t.log().Warn("Can't record that the cloud has its answer", "error", err)
		}
	}
	// Last, because the taint may stop the handler's own pod.
	if e := t.entry(); e != nil && e.OwesTaint {
		if err := t.editLowPriority(ctx, func(node *corev1.Node) { record.OutOfService(node, t.notice.ID) }); err != nil && !errors.Is(err, nodes.ErrDeleted) {
			t.log().Warn("Can't add the out-of-service taint yet", "error", err)
		}
	}
	return nil
}

func (t *task) finish(ctx context.Context) error {
	if t.reply.Finish == nil {
		return nil
	}
	err := t.reply.Finish(ctx)
	if t.node != nil && ctx.Err() == nil {
		t.reportAction(report.PostDrain, err)
	}
	return err
}
