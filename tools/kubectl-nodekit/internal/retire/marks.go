package retire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

const cordonOwner = "retire"

func (r *Run) holder() disruption.Holder { return disruption.Holder{Kind: "Retirement", Name: r.Node} }

// begin marks the node as retiring. It also frees a slot that a killed run has left active, which would keep every move from stopping its pod.
func (r *Run) begin(ctx context.Context, s *survey) error {
	if err := r.freeSlot(ctx, s.Snapshot, false); err != nil {
		return err
	}
	return r.edit(ctx, s.node, func(node *corev1.Node) error {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, lifecycle.RetiringAnnotation, "true")
		return nil
	})
}

func (r *Run) cordon(ctx context.Context, seen *corev1.Node) error {
	return r.edit(ctx, seen, func(node *corev1.Node) error {
		if !lifecycle.Retiring(node) {
			return errCalledOff
		}
		cordon.Add(node, cordonOwner, "the node is retiring")
		return nil
	})
}

// edit changes the present version of a Node that was seen.
func (r *Run) edit(ctx context.Context, seen *corev1.Node, change func(*corev1.Node) error) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		before := &corev1.Node{}
		if err := r.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(seen), before); err != nil {
			return err
		}
		if before.UID != seen.UID {
			return fmt.Errorf("the Node %s has been replaced", seen.Name)
		}
		node := before.DeepCopy()
		if err := change(node); err != nil || equality.Semantic.DeepEqual(before, node) {
			return err
		}
		return r.Cluster.Client.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err == nil || errors.Is(err, errCalledOff) {
		return err
	}
	return cluster.Refusal(corev1.SchemeGroupVersion.WithKind("Node"), "patch", "", err)
}

// freeSlot deletes the node's slot, if it is this command's.
func (r *Run) freeSlot(ctx context.Context, s *cluster.Snapshot, alsoReleased bool) error {
	for _, lease := range s.Slots.Items {
		for _, slot := range disruption.SlotsOf([]*coordinationv1.Lease{&lease}) {
			if slot.Holder != r.holder() || !slot.Active() && !alsoReleased {
				continue
			}
			err := r.Cluster.Client.Delete(ctx, &lease, client.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion})
			if client.IgnoreNotFound(err) != nil {
				return cluster.Refusal(coordinationv1.SchemeGroupVersion.WithKind("Lease"), "delete", lease.Namespace, err)
			}
		}
	}
	return nil
}

func unmark(node *corev1.Node) {
	delete(node.Annotations, lifecycle.RetiringAnnotation)
	// A node that serves again may put new data on a disk that was erased.
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, erasedPrefix) })
	cordon.Remove(node, cordonOwner)
}

// Undo removes the marks of a retirement, and no others. Moves stay made, and one that is under way goes on.
func (r *Run) Undo(ctx context.Context, dry bool) (Retirement, error) {
	s := cluster.NewSnapshot()
	r.Cluster.Load(ctx, s.Nodes.WantNamed([]string{r.Node}), s.Slots.Want(client.HasLabels{disruption.SlotLabel}), s.Moves.Want())
	node := s.Nodes.Named(r.Node)
	switch gaps := s.Gaps(); {
	case len(gaps) > 0:
		return Retirement{}, &gaps[0]
	case node == nil:
		return Retirement{}, fmt.Errorf("there is no node %q", r.Node)
	}
	summary := "Node " + r.Node + " is no longer retiring, and offers its volumes again."
	if !lifecycle.Retiring(node) && !cordon.Has(node, cordonOwner) {
		summary = "Node " + r.Node + " was not retiring."
	} else if dry {
		summary = "Node " + r.Node + " would no longer be retiring."
	}
	if !dry {
		if err := r.edit(ctx, node, func(node *corev1.Node) error { unmark(node); return nil }); err != nil {
			return Retirement{}, err
		}
		// Only a component that takes slots would free a released one, and none need be running.
		if err := r.freeSlot(ctx, s, true); err != nil {
			return Retirement{}, err
		}
	}
	var found []finding.Finding
	if unmark(node); node.Spec.Unschedulable {
		found = append(found, finding.New(finding.Note, "Cordoned", "Someone else has cordoned it too, and that cordon stays.").Do("See why.", phrase.Nodekit("explain", "node", r.Node)))
	}
	for _, m := range moving.On(s, r.Node) {
		found = append(found, moving.Describe(m, s.Now))
	}
	return conclude(r.Node, Undone, summary, nil, found), nil
}
