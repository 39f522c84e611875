package agents

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch

// labelsPerPass keeps a first installation on a large cluster from holding up the DaemonSet.
const labelsPerPass = 500

// label gives Nodes the AgentLabel that the census has for them.
func (c *Controller) label(ctx context.Context, nodes []string) error {
	if !c.Features.AnnotateNodes {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(8)
	errs := make([]error, len(nodes))
	for i, name := range nodes {
		group.Go(func() error {
			errs[i] = c.setLabel(ctx, name, c.census.labels[name])
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	for i, name := range nodes {
		if errs[i] == nil {
			delete(c.census.labels, name)
			delete(c.census.strays, name)
		}
	}
	return errors.Join(errs...)
}

func (c *Controller) setLabel(ctx context.Context, name, value string) error {
	var change any
	if value != "" {
		change = value
	}
	labels := map[string]any{volumekeys.AgentLabel(c.Namespace): change}
	patch := kube.MetadataPatch(map[string]any{"labels": labels})
	// This has the API server answer with the metadata alone.
	node := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	if err := c.Client.Patch(ctx, node, patch); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("labelling Node %s for its agent: %w", name, err))
	}
	if node.Labels[volumekeys.AgentLabel(c.Namespace)] != value {
		return fmt.Errorf("labelling Node %s for its agent: an admission webhook or policy has undone the change", name)
	}
	return nil
}
