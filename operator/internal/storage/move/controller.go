package move

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

const (
	// The times between looks at a move: after a write, while its pod is down, at other times, and in a wait that has lasted a while.
	atOnce, shortPoll, poll, longPoll = 20 * time.Millisecond, 200 * time.Millisecond, time.Second, 5 * time.Second
	stepTime                          = time.Minute
)

// Reconcile implements reconcile.Reconciler. It never backs off, since a pod may be down until the next step.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	bounded, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	again, err := c.step(bounded, request.NamespacedName)
	switch {
	case err == nil, ctx.Err() != nil:
	case loop.LostRace(err):
		again = shortPoll
	default:
		logging.From(ctx).Error("A move's step failed, and will be repeated", "error", err)
		again = poll
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (c *Controller) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	c.stepping.Store(key, true)
	defer c.stepping.Delete(key)
	m, err := fit.Get[v1alpha1.VolumeMove](ctx, c.live, key.Namespace, key.Name)
	switch {
	case err != nil:
		return 0, err
	case m == nil:
		return 0, c.slots.release(ctx, key)
	case m.Status.Operator != "" && m.Status.Operator != c.namespace:
		return 0, nil
	case m.Status.Phase.Ended(), !begun(m) && m.DeletionTimestamp != nil:
		if err := c.slots.release(ctx, key); err != nil {
			return 0, err
		}
		return 0, client.IgnoreNotFound(c.setFinalizer(ctx, m, controllerutil.RemoveFinalizer))
	case !begun(m):
		return c.admit(ctx, m)
	}
	return c.advance(ctx, m)
}

func begun(m *v1alpha1.VolumeMove) bool { return m.Status.Target.Name != "" }

func (c *Controller) setFinalizer(ctx context.Context, m *v1alpha1.VolumeMove, edit func(client.Object, string) bool) error {
	before := m.DeepCopy()
	if !edit(m, v1alpha1.Finalizer) {
		return nil
	}
	return c.live.Patch(ctx, m, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (c *Controller) advance(ctx context.Context, m *v1alpha1.VolumeMove) (time.Duration, error) {
	w, err := c.observe(ctx, m)
	if err != nil {
		return 0, err
	}
	// The pod is down whether or not the slot can be kept, so a failure here must not hold the move up.
	slotErr := c.seekStop(ctx, w)
	step := plan.Next(w)
	actions := step.Actions
	if step.Movers {
		actions = append(actions, c.keepMovers(w)...)
	}
	wrote, err := c.act(ctx, actions)
	if err != nil && !loop.LostRace(err) {
		step.Status.Message = wording.Clip("Trying again after an error: " + err.Error())
	}
	before := m.Status
	if err := errors.Join(slotErr, err, c.store(ctx, m, step.Status, w.Claim)); err != nil {
		return 0, err
	}
	return c.pace(before, m, wrote), nil
}

func (c *Controller) pace(before v1alpha1.VolumeMoveStatus, m *v1alpha1.VolumeMove, wrote bool) time.Duration {
	now := m.Status
	idle := equality.Semantic.DeepEqual(before, now)
	switch {
	case wrote, before.Phase != now.Phase, before.Copy.Pass != now.Copy.Pass, before.Copy.Task != now.Copy.Task:
		return atOnce
	case now.Queued:
		return poll
	case idle && now.Phase == v1alpha1.Starting && c.Clock.Since(now.Since.Time) > time.Minute,
		idle && plan.ReadyToStop(m) && c.Clock.Since(now.Copy.ProgressedAt.Time) > time.Minute:
		return longPoll
	case slices.Contains([]v1alpha1.Phase{v1alpha1.Stopping, v1alpha1.Syncing, v1alpha1.Switching, v1alpha1.Cancelling}, now.Phase),
		now.Copy.Task != "" && c.Clock.Since(now.Copy.StartedAt.Time) < poll:
		return shortPoll
	}
	return poll
}

// store writes a status if it is new, provided that the move has not changed. So a move that has been deleted can't go on to the switch.
func (c *Controller) store(ctx context.Context, m *v1alpha1.VolumeMove, status v1alpha1.VolumeMoveStatus, claim *corev1.PersistentVolumeClaim) error {
	if equality.Semantic.DeepEqual(m.Status, status) {
		return nil
	}
	before := m.Status.Phase
	m.Status = status
	if err := c.live.Status().Update(ctx, m); err != nil {
		return err
	}
	c.moves.Observe(m.DeepCopy())
	if status.Phase == before || status.Phase == v1alpha1.Pending {
		return nil
	}
	logging.From(ctx).Info("A move has entered a phase", "phase", status.Phase, "message", status.Message)
	kind := corev1.EventTypeNormal
	if status.Failure != nil {
		kind = corev1.EventTypeWarning
	}
	c.Events.Eventf(m, nil, kind, string(status.Phase), "Move", "%s", status.Message)
	if claim != nil {
		c.Events.Eventf(claim, m, kind, "Move"+string(status.Phase), "Move", "%s", wording.Clip("VolumeMove "+m.Name+": "+status.Message))
	}
	return nil
}
