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

func (c *Controller) readGroup(ctx context.Context, w *plan.World) (err error) {
	w.Companions, err = c.companionsOf(ctx, w.Move)
	if err != nil {
		return err
	}
	w.Leader, err = c.member(ctx, w.Move.Namespace, w.Move.Status.Leader)
	if w.Leader != nil && w.Move.Status.Phase == v1alpha1.Starting {
		w.Siblings, err = c.companionsOf(ctx, w.Leader)
	}
	return err
}

func (c *Controller) companionsOf(ctx context.Context, leader *v1alpha1.VolumeMove) ([]*v1alpha1.VolumeMove, error) {
	found := make([]*v1alpha1.VolumeMove, len(leader.Status.Companions))
	var reads errgroup.Group
	for i, companion := range leader.Status.Companions {
		reads.Go(func() (err error) {
			found[i], err = c.member(ctx, leader.Namespace, companion.Reference)
			return err
		})
	}
	return found, reads.Wait()
}

// member takes a later move of the same name for none.
func (c *Controller) member(ctx context.Context, namespace string, named v1alpha1.Reference) (*v1alpha1.VolumeMove, error) {
	m, err := fit.Get[v1alpha1.VolumeMove](ctx, c.live, namespace, named.Name)
	if m == nil || named.UID != "" && named.UID != m.UID {
		return nil, err
	}
	return m, nil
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
