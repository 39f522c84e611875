package discovery

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/node/placement"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

const nodeIndex = "node"

// followResults notes the nodes whose results change.
func (c *Controller) followResults(ctx context.Context, changed func()) error {
	kind := &localv1alpha1.LocalVolumeDiscoveryResult{}
	nodeOf := func(o client.Object) []string {
		return []string{o.(*localv1alpha1.LocalVolumeDiscoveryResult).Spec.NodeName}
	}
	if err := c.Source.Cache.IndexField(ctx, kind, nodeIndex, nodeOf); err != nil {
		return err
	}
	informer, err := c.Source.Cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(kube.OnChange(func(result client.Object) {
		c.unpruned.Add(nodeOf(result)...)
		changed()
	}))
	return err
}

// prune deletes the results of nodes that are gone or not selected: all of them if d is nil.
func (c *Controller) prune(ctx context.Context, x *inventory.Index, d *localv1alpha1.LocalVolumeDiscovery) error {
	revision, selects := "", func(*corev1.Node) bool { return false }
	if d != nil {
		revision, selects = fmt.Sprint(d.UID, d.Generation), placement.Selects(d.Spec.NodeSelector)
	}
	if revision != c.prunedFor {
		c.prunedFor = revision
		c.unpruned.Add(x.Everything().Nodes.UnsortedList()...)
	}
	var errs []error
	for name := range c.unpruned.Take() {
		if node := x.Node(name); node != nil && selects(node) {
			continue
		}
		if err := c.deleteResults(ctx, name); err != nil {
			c.unpruned.Add(name)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (c *Controller) deleteResults(ctx context.Context, node string) error {
	var results localv1alpha1.LocalVolumeDiscoveryResultList
	if err := c.Client.List(ctx, &results, client.InNamespace(c.Namespace), client.MatchingFields{nodeIndex: node}); err != nil {
		return err
	}
	var errs []error
	for _, r := range results.Items {
		if err := c.Client.Delete(ctx, &r, client.Preconditions{UID: &r.UID}); client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", r.Name, err))
		}
	}
	return errors.Join(errs...)
}
