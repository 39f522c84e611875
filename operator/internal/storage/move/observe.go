package move

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// observe reads a move's world.
func (c *Controller) observe(ctx context.Context, m *v1alpha1.VolumeMove) (*plan.World, error) {
	w, s := &plan.World{Now: c.Clock.Now(), Move: m}, m.Status
	sender, receiver := plan.MoverNames(m.UID)
	// The PVs are read before the claims, so a claim that a PV names and that is not found has been deleted.
	err := all(
		func() error { return c.readGroup(ctx, w) },
		c.readVolume(ctx, &w.Source, s.Source), c.readVolume(ctx, &w.Target, s.Target),
		read(ctx, c.live, &w.SourceNode, "", s.Source.Node), read(ctx, c.live, &w.TargetNode, "", s.Target.Node),
		read(ctx, c.live, &w.Sender.Pod, c.namespace, sender), read(ctx, c.live, &w.Receiver.Pod, c.namespace, receiver),
	)
	if err != nil {
		return nil, err
	}
	err = all(
		read(ctx, c.live, &w.Claim, m.Namespace, m.Spec.ClaimName), read(ctx, c.live, &w.Staging, c.namespace, plan.StagingName(m.UID)),
		c.readEnding(ctx, &w.NamespaceEnding, m.Namespace),
	)
	if err != nil {
		return nil, err
	}
	claim := &corev1.ObjectReference{Namespace: m.Namespace, Name: m.Spec.ClaimName}
	w.Pods, err = inventory.PodsUsingOn(ctx, c.live, claim, slices.Compact([]string{s.Source.Node, s.Target.Node}))
	w.Pods = slices.DeleteFunc(w.Pods, fit.Ended)
	if err == nil && (s.Phase == v1alpha1.Switching || s.Phase == v1alpha1.Cancelling) {
		w.Set, _, _, err = fit.StatefulSetOf(ctx, c.live, m.Namespace, m.Spec.ClaimName)
	}
	if err == nil && w.Stranded() {
		err = read(ctx, c.live, &w.Repair, m.Namespace, plan.RepairName(m))()
	}
	if err != nil {
		return nil, err
	}
	c.hearMovers(ctx, w)
	return w, nil
}

// readGroup takes a later move of the same name for none.
func (c *Controller) readGroup(ctx context.Context, w *plan.World) error {
	member := func(into **v1alpha1.VolumeMove, named v1alpha1.Reference) func() error {
		return func() error {
			m, err := fit.Get[v1alpha1.VolumeMove](ctx, c.live, w.Move.Namespace, named.Name)
			if m != nil && (named.UID == "" || named.UID == m.UID) {
				*into = m
			}
			return err
		}
	}
	w.Companions = make([]*v1alpha1.VolumeMove, len(w.Move.Status.Companions))
	reads := []func() error{member(&w.Leader, w.Move.Status.Leader)}
	for i, companion := range w.Move.Status.Companions {
		reads = append(reads, member(&w.Companions[i], companion.Reference))
	}
	if err := all(reads...); err != nil || w.Leader == nil || w.Move.Status.Phase != v1alpha1.Starting {
		return err
	}
	w.Siblings, reads = make([]*v1alpha1.VolumeMove, len(w.Leader.Status.Companions)), nil
	for i, sibling := range w.Leader.Status.Companions {
		reads = append(reads, member(&w.Siblings[i], sibling.Reference))
	}
	return all(reads...)
}

func all(reads ...func() error) error {
	var group errgroup.Group
	for _, read := range reads {
		group.Go(read)
	}
	return group.Wait()
}

func read[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, into *P, namespace, name string) func() error {
	return func() (err error) {
		*into, err = fit.Get[T, P](ctx, from, namespace, name)
		return err
	}
}

// readVolume takes a later PV of the same name for none, since its disk has been cleaned.
func (c *Controller) readVolume(ctx context.Context, into **corev1.PersistentVolume, volume v1alpha1.Volume) func() error {
	return func() error {
		pv, err := fit.Get[corev1.PersistentVolume](ctx, c.live, "", volume.Name)
		if pv != nil && pv.UID == volume.UID {
			*into = pv
		}
		return err
	}
}

func (c *Controller) readEnding(ctx context.Context, ending *bool, name string) func() error {
	return func() error {
		namespace, err := fit.Get[corev1.Namespace](ctx, c.live, "", name)
		*ending = namespace == nil || namespace.DeletionTimestamp != nil
		return err
	}
}
