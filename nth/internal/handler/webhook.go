package handler

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/pods"
	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/record"
)

const (
	// webhookLead is how long before the deadline the webhook goes out, if the drain has not ended. The handler may die with the instance.
	webhookLead = 30 * time.Second
	// These bound each request to the API server that goes with a webhook: one that is sent early, and any other.
	hurriedRequest, usualRequest = 3 * time.Second, 20 * time.Second
)

// sendWebhookInTime sends the webhook before the drain has ended, if the deadline draws near or the program is told to stop.
// The result calls that off, and waits for it if it has begun.
func (t *task) sendWebhookInTime(ctx context.Context) (stop func()) {
	if t.Report.Webhook == nil || t.before.WebhookSent {
		return func() {}
	}
	var once sync.Once
	send := func() { once.Do(func() { t.sendWebhookOnce(ctx, t.notice, t.activity.node.Load()) }) }
	var stops []func() bool
	if !t.notice.Deadline.IsZero() {
		// A fake clock calls this with its lock held.
		stops = append(stops, t.Clock.AfterFunc(t.until(t.notice.Deadline)-webhookLead, func() { go send() }).Stop)
	}
	if t.Stopping != nil {
		stops = append(stops, context.AfterFunc(t.Stopping, send))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
		once.Do(func() {})
	}
}

// sendWebhookOnce sends the webhook unless the record shows that someone else does. A record that can't be written is no reason to keep silent.
func (h *Handler) sendWebhookOnce(ctx context.Context, n notice.Notice, node *corev1.Node) {
	bounded, cancel := context.WithTimeout(priority.Ranked(ctx, n.Rank()), hurriedRequest)
	defer cancel()
	send, now := true, h.Clock.Now().UTC()
	_, _ = h.Nodes.Edit(bounded, node, func(node *corev1.Node) {
		send = record.ClaimWebhook(node, n.ID, h.Policy.OncePerInstance, now)
	})
	if send {
		h.sendWebhook(ctx, n, node, nil, hurriedRequest)
	}
}

// sendWebhook lists the pods if it is given none, for as long as listTimeout.
func (h *Handler) sendWebhook(ctx context.Context, n notice.Notice, node *corev1.Node, all []pods.Pod, listTimeout time.Duration) {
	if h.Report.Webhook == nil {
		return
	}
	// The webhook outlasts the notice's other work.
	ctx = priority.Ranked(context.WithoutCancel(ctx), n.Rank())
	if all == nil {
		bounded, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		var err error
		all, err = h.Drainer.Pods.List(bounded, node.Name)
		if err != nil {
			h.Report.Log(n, node).Warn("The webhook will name no pods", "error", err)
		}
	}
	h.Report.SendWebhook(n, node, all, func() {
		bounded, cancel := context.WithTimeout(ctx, usualRequest)
		defer cancel()
		_, err := h.Nodes.Edit(bounded, node, func(node *corev1.Node) { record.FinishWebhook(node, n.ID) })
		if err != nil && !errors.Is(err, nodes.ErrDeleted) {
			h.Report.Log(n, node).Warn("Can't record that the webhook was sent", "error", err)
		}
	})
}
