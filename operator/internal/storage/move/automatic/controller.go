// Package automatic creates VolumeMoves for the classes that ask for them.
package automatic

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

const (
	// retryAfter is how long a move that failed is left to be read, before another is tried.
	retryAfter = 15 * time.Minute
	// slowCopy and overhead give the time that a move is taken to need. The rate allows for its several passes.
	slowCopy, overhead = 50 << 20, 5 * time.Minute
)

// Controller follows the volumes that are in danger.
type Controller struct {
	Client         client.Client
	Source         inventory.Source
	Moves          *cache.Cache[*move.VolumeMove]
	Events         events.EventRecorder
	Clock          clock.PassiveClock
	BytesPerSecond int64

	endangered sets.Set[string]
	// lastSeen has the time at which each recent move was last known to be under way, by its source's UID.
	lastSeen map[types.UID]time.Time
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	c.endangered, c.lastSeen = sets.New[string](), map[types.UID]time.Time{}
	return c.Source.AddLoop(mgr, "automaticmove", c.pass, nil, &corev1.Node{}, &corev1.PersistentVolume{}, &storagev1.StorageClass{})
}

// danger is why a volume should leave its disk. deadline is zero if there is none.
type danger struct {
	cause    report.ReasonCode
	deadline time.Time
}

func dangers(v *inventory.View, pv *corev1.PersistentVolume) (all []danger) {
	if pv == nil || pv.Status.Phase != corev1.VolumeBound || pv.Spec.ClaimRef == nil || !fit.Ours(pv) || pv.Labels[volumekeys.MoveLabel] != "" {
		return nil
	}
	if owner := inventory.OwnerNamespace(pv); owner != "" && owner != v.Namespace {
		return nil
	}
	if fit.Problem(pv) == report.ReasonDiskFailing {
		all = append(all, danger{cause: report.ReasonDiskFailing})
	}
	if node := v.NodeOf(pv); node != nil {
		if d, leaving := lifecycle.Leaving(node); leaving && d.LosesDisks && !d.Deadline.IsZero() {
			all = append(all, danger{report.ReasonNodeLeaving, d.Deadline})
		}
	}
	return all
}

func asks(class *storagev1.StorageClass, cause report.ReasonCode) bool {
	return class != nil && volumekeys.MovesWhen(class.Annotations, string(cause))
}

func (c *Controller) pass(ctx context.Context, v *inventory.View, changed inventory.Changes) (again time.Duration, _ error) {
	for name := range changed.Volumes {
		if len(dangers(v, v.Volume(name))) > 0 {
			c.endangered.Insert(name)
		} else {
			c.endangered.Delete(name)
		}
	}
	maps.DeleteFunc(c.lastSeen, func(_ types.UID, at time.Time) bool { return c.Clock.Since(at) >= retryAfter })
	var errs []error
	for name := range c.endangered {
		pv := v.Volume(name)
		all := dangers(v, pv)
		if i := slices.IndexFunc(all, func(d danger) bool { return asks(v.Class(pv.Spec.StorageClassName), d.cause) }); i >= 0 {
			again, errs = time.Minute, append(errs, c.keepMove(ctx, pv, v.NodeOf(pv), all[i]))
		}
	}
	return again, errors.Join(errs...)
}

func (c *Controller) keepMove(ctx context.Context, pv *corev1.PersistentVolume, node *corev1.Node, d danger) error {
	if err := cache.Await(ctx, c.Moves.Listed()); err != nil {
		return err
	}
	ref := pv.Spec.ClaimRef
	name := plan.AutomaticName(ref.Name, pv.UID)
	if own := c.Moves.Get(ref.Namespace, name); own != nil && !own.Status.Phase.Ended() {
		c.lastSeen[pv.UID] = c.Clock.Now()
	}
	// Whoever has just cancelled a move, as an uninstallation does, does not want another at once.
	if _, recent := c.lastSeen[pv.UID]; recent {
		return nil
	}
	for _, m := range c.Moves.List() {
		if m.Namespace == ref.Namespace && m.Spec.ClaimName == ref.Name && !m.Status.Phase.Ended() {
			return nil
		}
	}
	if earlier := c.Moves.Get(ref.Namespace, name); earlier != nil {
		// Another try would not mend a bad sector, and a move that stops its pod again and again would be an outage.
		// A pod can't return to a cordoned node, so there only another move ends the outage.
		failure, cordoned := earlier.Status.Failure, node != nil && node.Spec.Unschedulable
		if failure == nil || failure.PodStopped && !cordoned || failure.Reason == string(mover.Unreadable) || c.Clock.Since(earlier.Status.Since.Time) < retryAfter {
			return nil
		}
		if err := c.Client.Delete(ctx, earlier, client.Preconditions{UID: &earlier.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// A node writes its own PVs, so only the claim can confirm that the volume is its own.
	claim, err := fit.Get[corev1.PersistentVolumeClaim](ctx, c.Client, ref.Namespace, ref.Name)
	if err != nil || claim == nil || claim.Spec.VolumeName != pv.Name || claim.DeletionTimestamp != nil {
		return err
	}
	if needs := c.timeToMove(claim); !d.deadline.IsZero() && d.deadline.Sub(c.Clock.Now()) < needs {
		c.Events.Eventf(claim, pv, corev1.EventTypeWarning, "NoTimeToMove", "Move", "The claim is not being moved, as its disk is lost at %s, and a move may take %s.", d.deadline.UTC().Format(time.RFC3339), needs)
		return nil
	}
	m := &move.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: name, Labels: map[string]string{volumekeys.MoveCauseLabel: string(d.cause)}},
		Spec:       move.VolumeMoveSpec{ClaimName: ref.Name},
	}
	if err := c.Client.Create(ctx, m); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	logging.From(ctx).Info("Moving a volume that is in danger", "claim", ref.Namespace+"/"+ref.Name, "cause", d.cause)
	c.Moves.Observe(m)
	c.lastSeen[pv.UID] = c.Clock.Now()
	return nil
}

func (c *Controller) timeToMove(claim *corev1.PersistentVolumeClaim) time.Duration {
	rate := min(cmp.Or(c.BytesPerSecond, slowCopy), slowCopy)
	return overhead + time.Duration(claim.Status.Capacity.Storage().Value()/rate)*time.Second
}
