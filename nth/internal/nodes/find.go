package nodes

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/nth/internal/notice"
)

const eksctlInstanceLabel = "alpha.eksctl.io/instance-id"

// InstanceID is the id of the node's instance, or empty if the Node doesn't say.
func InstanceID(node *corev1.Node) string {
	if id := node.Spec.ProviderID; id != "" {
		return id[strings.LastIndexByte(id, '/')+1:]
	}
	return node.Labels[eksctlInstanceLabel]
}

// Find returns the instance's Node. It returns notice.ErrNoNode only after a new listing has none.
func (d *Directory) Find(ctx context.Context, instance notice.Instance) (*corev1.Node, error) {
	if node := d.Known(instance); node != nil {
		return node, nil
	}
	if err := d.list(ctx, time.Now()).err; err != nil {
		return nil, err
	}
	if node := d.Known(instance); node != nil {
		return node, nil
	}
	return nil, notice.ErrNoNode
}

// Known is Find with no request. It returns nil if the directory has no such Node.
func (d *Directory) Known(instance notice.Instance) *corev1.Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	if instance.Node != "" {
		return d.byName[instance.Node]
	}
	if node := d.byName[d.byInstance[instance.ID]]; node != nil && InstanceID(node) == instance.ID {
		return node
	}
	if instance.Hostname == "" {
		return nil
	}
	short, _, _ := strings.Cut(instance.Hostname, ".")
	var found *corev1.Node
	for _, node := range d.byName {
		// Addresses are reused, and names with them: a Node that names another instance is not this one's.
		if id := InstanceID(node); id != instance.ID && sameScheme(id, instance.ID) {
			continue
		}
		switch label := node.Labels[corev1.LabelHostname]; {
		case label == instance.Hostname:
			return node
		case label == short, found == nil && node.Name == instance.Hostname:
			found = node
		}
	}
	return found
}

// sameScheme tells an instance id, "i-…", from the provider ids that some distributions make up.
func sameScheme(a, b string) bool {
	schemeA, _, foundA := strings.Cut(a, "-")
	schemeB, _, foundB := strings.Cut(b, "-")
	return foundA && foundB && schemeA == schemeB
}
