package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/logging"
)

const (
	// unattendedAfter is how long a leader's Lease may go unrenewed. It outlasts a restart, and any likely difference between clocks.
	unattendedAfter = 5 * time.Minute
	// unattendedPoll is the time between looks at the leaders of other components that have a slot.
	unattendedPoll = 30 * time.Second
)

// tendUnattended looks after the slots of controllers that have stopped in mid-work, as one does that is uninstalled.
//
// Such a slot is released only if its work is a pod that has ended. Any other work may go on, on the node or when its
// controller returns, and is then under no limit. Its slot is only marked, so that whatever waits for it can say why.
func (l *Ledger) tendUnattended(ctx context.Context) (time.Duration, error) {
	byLeader := map[types.NamespacedName][]*Slot{}
	for _, slot := range l.Slots() {
		if leader := types.NamespacedName(slot.Leader); slot.Active() && leader.Name != "" && leader != l.leader {
			byLeader[leader] = append(byLeader[leader], slot)
		}
	}
	var errs []error
	for leader, slots := range byLeader {
		lease, err := l.client.CoordinationV1().Leases(leader.Namespace).Get(ctx, leader.Name, metav1.GetOptions{})
		if ignoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("reading the Lease %s: %w", leader, err))
			continue
		}
		if err == nil && lease.Spec.RenewTime != nil && l.clock.Since(lease.Spec.RenewTime.Time) < unattendedAfter {
			continue
		}
		for _, slot := range slots {
			if l.clock.Since(slot.Since) >= unattendedAfter {
				errs = append(errs, l.releaseOrMark(ctx, slot))
			}
		}
	}
	return unattendedPoll, errors.Join(errs...)
}

func (l *Ledger) releaseOrMark(ctx context.Context, stored *Slot) error {
	slot := *stored
	ended, err := l.podEnded(ctx, stored)
	switch {
	case err != nil:
		return err
	case ended:
		logging.From(ctx).Info("Releasing the slot of a controller that has stopped", "node", slot.Node, "holder", slot.Holder.String())
		slot.Released, slot.Unattended = l.clock.Now(), false
	case slot.Unattended:
		return nil
	default:
		slot.Unattended = true
	}
	_, err = l.write(ctx, &slot)
	return err
}

// podEnded tells whether a slot's work is a pod that has finished, or does not exist.
func (l *Ledger) podEnded(ctx context.Context, slot *Slot) (bool, error) {
	if slot.Pod == "" {
		return false, nil
	}
	pods, err := l.newReader().listPods(ctx, slot.Holder.Namespace, fields.OneTermEqualSelector(metav1.ObjectNameField, slot.Pod).String())
	unfinished := func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	}
	return err == nil && !slices.ContainsFunc(pods, unfinished), err
}

// held says who has an active slot, and what to do if that holder's controller has stopped.
func (s *Slot) held() string {
	text := "is held by " + s.Holder.String()
	switch {
	case !s.Unattended:
		return text
	case s.Pod != "":
		return fmt.Sprintf("%s, whose controller has stopped (start that again, or see that the pod %s/%s ends)", text, s.Holder.Namespace, s.Pod)
	}
	return fmt.Sprintf("%s, whose controller has stopped (start that again; or, if it is gone for good, bring the node and its pods back, and then run `kubectl -n %s delete lease %s`)",
		text, s.lease.Namespace, s.lease.Name)
}
