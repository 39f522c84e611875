// Package decisions removes an administrator's decision from a Node once the node's agent has obeyed it.
// The agents can't do that themselves, as they have no right to change Nodes.
package decisions

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// Controller removes only what a report names as used. Any other decision may be waiting for its agent, or be meant for another.
type Controller struct {
	Client client.Writer
	Source inventory.Source

	// unwritten has the Nodes whose last patch failed.
	unwritten informers.Noted
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	return c.Source.AddLoop(mgr, "decisions", c.pass, nil, &corev1.Node{}, &reportv1alpha1.NodeStorage{})
}

func (c *Controller) pass(ctx context.Context, v *inventory.View, changed inventory.Changes) (time.Duration, error) {
	var errs []error
	for name := range changed.Nodes.Union(c.unwritten.Take()) {
		report, found := v.Report(name)
		if !found {
			continue
		}
		if err := c.removeUsed(ctx, report); err != nil {
			c.unwritten.Add(name)
			errs = append(errs, err)
		}
	}
	return 0, errors.Join(errs...)
}

// removeUsed fails if the Node has changed since it was read, as an administrator may have replaced a decision with a new one.
func (c *Controller) removeUsed(ctx context.Context, report inventory.Report) error {
	node, removals := report.Node, map[string]any{}
	for name, used := range report.UsedDecisions {
		key := volumekeys.DecisionPrefix + name
		if value, found := node.Annotations[key]; found && value == used {
			removals[key] = nil
		}
	}
	if len(removals) == 0 {
		return nil
	}
	patch := kube.MetadataPatch(map[string]any{"resourceVersion": node.ResourceVersion, "annotations": removals})
	target := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	if err := c.Client.Patch(ctx, target, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing used decisions from Node %s: %w", node.Name, err)
	}
	return nil
}
