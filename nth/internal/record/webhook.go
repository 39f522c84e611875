package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// webhookClaimTimeout outlasts a webhook's usual retries. After it, the handler that took the webhook in hand is presumed dead.
const webhookClaimTimeout = 2 * time.Minute

// ClaimWebhook tells whether it falls to the caller to send the notice's webhook, and notes that it does.
// A caller that repeats its edit gives the same time, since its first write may have landed though the answer was lost.
func ClaimWebhook(node *corev1.Node, id string, oncePerInstance bool, now time.Time) (send bool) {
	r := Read(node)
	e := r.Find(id)
	if e == nil {
		return true // A dry run, or someone removed the record.
	}
	first := !e.WebhookSent && (!oncePerInstance || !r.AnyActive(func(other Entry) bool { return other.WebhookSent }))
	send = e.Stage != Ended && first || e.WebhookLost(now) || e.WebhookClaimed.Equal(now)
	e.WebhookSent = true
	if send {
		e.WebhookClaimed = now
	}
	r.write(node)
	return send
}

// FinishWebhook notes that the webhook has been sent, or given up on.
func FinishWebhook(node *corev1.Node, id string) {
	revise(node, id, func(e *Entry) { e.WebhookClaimed = time.Time{} })
}

// WebhookLost tells whether a handler took the webhook in hand, and never came to an end with it.
func (e Entry) WebhookLost(now time.Time) bool {
	return !e.WebhookClaimed.IsZero() && now.Sub(e.WebhookClaimed) >= webhookClaimTimeout
}
