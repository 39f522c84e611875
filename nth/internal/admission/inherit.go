package admission

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nth/internal/record"
)

const (
	holderKind      = "the termination handler"
	inheritInterval = time.Minute
)

// inherit takes over from the origins whose handlers have gone, as after a change of queue. Their messages
// are deleted, so nobody else would drain their nodes in time, uncordon them, or give up their slots.
func (t *term) inherit(ctx context.Context) (_ time.Duration, err error) {
	origins := map[string][]*corev1.Node{}
	for _, slot := range t.ledger.Slots() {
		if slot.Active() && slot.Holder.Kind == holderKind {
			origins[slot.Holder.Name] = nil
		}
	}
	for _, node := range t.Nodes.All() {
		for _, e := range record.Read(node).Entries {
			if e.Stage != record.Ended {
				origins[e.Origin] = append(origins[e.Origin], node)
			}
		}
	}
	delete(origins, t.Origin)
	for origin, marked := range origins {
		gone, failure := t.Abandoned(ctx, origin)
		if gone {
			logging.From(ctx).Info("Taking over the notices of a handler that has gone", "origin", origin)
			for _, node := range marked {
				failure = errors.Join(failure, t.edit(ctx, node, func(node *corev1.Node) { record.Inherit(node, origin, t.Origin) }))
			}
			// A node that is still out of service has its slot taken again, with what must recover.
			_, _, syncErr := t.ledger.Sync(ctx, disruption.Holder{Kind: holderKind, Name: origin}, nil)
			failure = errors.Join(failure, syncErr)
		}
		err = errors.Join(err, failure)
	}
	return inheritInterval, err
}
