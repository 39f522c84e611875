package handler

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/nth/internal/record"
)

// answerTimeout is how long a notice that has joined the line waits to hear whether it is its turn.
// No answer comes once the handler has lost its lease.
const answerTimeout = 2 * time.Minute

// putOff tells whether nothing is to be done now. The Node's record then brings the work about.
func (t *task) putOff(ctx context.Context) (bool, error) {
	switch {
	case record.Outdated(t.node, t.notice):
		t.log().Info("Ignoring a notice", "reason", "a later revision of it has come already")
		return true, nil
	case !t.plan.Due.IsZero():
		return t.schedule(ctx)
	case !t.plan.Urgent && t.Admission != nil:
		return t.joinLine(ctx)
	}
	return false, nil
}

func (t *task) schedule(ctx context.Context) (scheduled bool, _ error) {
	err := t.edit(ctx, func(node *corev1.Node) {
		record.Revive(node, t.notice, t.Clock.Now())
		scheduled = record.Schedule(node, t.notice, t.plan.Due, t.plan.Reason)
	})
	if err == nil && scheduled {
		t.log().Info("Putting off a notice", "until", t.plan.Due, "reason", t.plan.Reason)
	}
	return scheduled, err
}

func (t *task) joinLine(ctx context.Context) (waits bool, _ error) {
	err := onOwnStack(ctx, func(ctx context.Context) error {
		defer t.Admission.Joining.Enter()()
		// A copy that shows the node as out of service writes nothing, so no conflict would show that it is stale.
		if len(record.Read(t.node).Entries) > 0 {
			if _, err := t.Nodes.Reread(ctx, t.node); err != nil {
				return err
			}
		}
		return t.editLowPriority(ctx, func(node *corev1.Node) {
			record.Revive(node, t.notice, t.Clock.Now())
			waits = record.Wait(node, t.notice, t.plan.UrgentAt)
		})
	})
	if err != nil || !waits {
		return false, err
	}
	t.recorded()
	select {
	case <-t.Admission.Look():
	case <-t.Clock.After(answerTimeout):
	case <-cmp.Or(t.Stopping, ctx).Done():
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
	if latest := t.Nodes.Latest(t.node); latest != nil {
		t.node = latest
	}
	e := t.entry()
	if e != nil && e.Stage == record.Admitted {
		return false, nil
	}
	if e != nil {
		t.log().Info("Waiting for the node's turn", "reason", e.Reason)
	}
	return true, nil
}
