package move

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/move/movers"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

const (
	// answerTime is how long the movers have to take an order.
	answerTime = 5 * time.Second
	// failedFor spaces out the movers of a node whose kubelet refuses them.
	failedFor = 10 * time.Second
)

// Commander reaches the movers.
type Commander interface {
	// Fingerprint is that of the operator's key. A new process has a new key, and so replaces the movers that it finds.
	Fingerprint() string
	// Find returns the address and the key of a mover that is running.
	Find(context.Context, *corev1.Pod) (mover.Endpoint, error)
	Send(context.Context, mover.Endpoint, mover.Order) (mover.Report, error)
}

// hearMovers gives both movers the order that is on record, and notes their reports.
func (c *Controller) hearMovers(ctx context.Context, w *plan.World) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	ends := []*plan.End{&w.Receiver, &w.Sender}
	for _, end := range ends {
		end.Waiting = movers.NotRunning(end.Pod, c.Commander.Fingerprint())
	}
	order, ordered := plan.Order(w, c.BytesPerSecond)
	if !ordered || !plan.MayCopy(w) || w.Sender.Waiting != "" || w.Receiver.Waiting != "" {
		return
	}
	order.Cleaned = w.Target.Annotations[volumekeys.CleanedAnnotation] != ""
	endpoints := make([]mover.Endpoint, len(ends))
	for i, end := range ends {
		var err error
		endpoints[i], err = c.Commander.Find(ctx, end.Pod)
		if err != nil {
			end.Waiting = "the key of the pod " + end.Pod.Name + " is not known: " + err.Error()
			return
		}
	}
	for i, end := range ends {
		order.Peer = endpoints[1-i]
		report, err := c.Commander.Send(ctx, endpoints[i], order)
		if err != nil {
			end.Waiting = "the operator can't reach the pod " + end.Pod.Name + ": " + err.Error()
			return
		}
		end.Report = &report
	}
}

// keepMovers creates the movers that are missing, and removes those that are of no use.
func (c *Controller) keepMovers(w *plan.World) (actions []plan.Action) {
	spec := movers.Spec{Move: w.Move, Staging: w.Staging, Image: c.Image, Controller: c.Commander.Fingerprint()}
	for _, end := range []struct{ have, want *corev1.Pod }{{w.Receiver.Pod, spec.Receiver()}, {w.Sender.Pod, spec.Sender(w.Source)}} {
		switch pod := end.have; {
		case pod == nil:
			actions = append(actions, plan.Action{Verb: plan.Create, Object: end.want})
		case pod.DeletionTimestamp != nil:
		case !movers.Obeys(pod, spec.Controller), fit.Ended(*pod) && w.Now.Sub(pod.CreationTimestamp.Time) > failedFor:
			actions = append(actions, plan.Action{Verb: plan.Delete, Object: pod})
		}
	}
	return actions
}
