// Package scaledown asks autoscalers not to remove the nodes that have local volumes with data.
package scaledown

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/volumekeys"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/informers"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch

// Controller keeps the autoscalers' annotations. All that it must remember is on the Nodes.
type Controller struct {
	Client client.Writer
	Source inventory.Source
	// Namespace has the agents whose reports this operator reads.
	Namespace string

	keep keep
	// unwritten has the Nodes whose annotations may be wrong.
	unwritten informers.Noted
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	return c.Source.AddLoop(mgr, "scaledown", c.pass, nil, &corev1.Node{}, &corev1.PersistentVolume{}, &storagev1.StorageClass{}, &reportv1alpha1.NodeStorage{})
}

func (c *Controller) pass(ctx context.Context, v *inventory.View, changed inventory.Changes) (time.Duration, error) {
	due := changed.Nodes.Union(c.unwritten.Take()).Insert(c.keep.update(v, changed.Volumes)...)
	var errs []error
	for name := range due {
		node := v.Node(name)
		if node == nil {
			continue
		}
		holders := volumekeys.WithHolder(node.Annotations[volumekeys.HeldByAnnotation], c.Namespace, c.keep.holds(v, name))
		if err := c.annotate(ctx, node, edits(node.Annotations, c.keep.nodes.Has(name), holders)); err != nil {
			c.unwritten.Add(name)
			errs = append(errs, err)
		}
	}
	return 0, errors.Join(errs...)
}

// annotate fails if the Node has changed since it was read, as someone else may have set one of the annotations.
// The patch is made by hand. One that is worked out from a cached Node, which lacks its other annotations, would remove them all with the last of these.
func (c *Controller) annotate(ctx context.Context, node *corev1.Node, changes map[string]*string) error {
	if len(changes) == 0 {
		return nil
	}
	patch := kube.MetadataPatch(map[string]any{"resourceVersion": node.ResourceVersion, "annotations": changes})
	target := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	if err := c.Client.Patch(ctx, target, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("annotating Node %s for autoscalers: %w", node.Name, err)
	}
	return nil
}
