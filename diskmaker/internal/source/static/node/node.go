// Package node reads and edits the agent's own Node, with no more permissions than get and update.
package node

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// Facts is what the agent needs of its Node. It is zero while the Node is known to be gone.
type Facts struct {
	UID       types.UID
	Labels    map[string]string
	Decisions map[string]string
	HasRecord bool
	// HeldBy is the value of the HeldByAnnotation.
	HeldBy    string
	NodeStage plan.NodeStage
}

// Node remembers the Node as of the latest request, or follows it if Watch is called.
type Node struct {
	Client client.WithWatch
	Name   string
	// Changed is called when the Facts have changed.
	Changed func()

	// editing keeps a slow answer from overwriting a later one.
	editing sync.Mutex
	mu      sync.Mutex
	facts   Facts
	watched bool
}

// Facts makes no request.
func (n *Node) Facts() Facts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.facts
}

// Watch follows the Node until ctx ends.
func (n *Node) Watch(ctx context.Context) {
	kube.Source[*corev1.Node](n.Client, &corev1.NodeList{}, nil, kube.Named(n.Name)).Stream(ctx, cache.Handler[*corev1.Node]{
		Put:    func(o *corev1.Node) { n.learn(o, true) },
		Remove: func(*corev1.Node) { n.learn(&corev1.Node{}, true) },
		Reset:  func(all []*corev1.Node, _ string) { n.learn(append(all, &corev1.Node{})[0], true) },
	})
}

func (n *Node) learnAnswer(o *unstructured.Unstructured) error {
	var typed corev1.Node
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed); err != nil {
		return fmt.Errorf("decoding the Node: %w", err)
	}
	n.learn(&typed, false)
	return nil
}

func (n *Node) learn(o *corev1.Node, byWatch bool) {
	facts := Facts{UID: o.UID, Labels: o.Labels, Decisions: pv.Decisions(o), HeldBy: o.Annotations[volumekeys.HeldByAnnotation], NodeStage: pv.NodeStage(o)}
	_, facts.HasRecord = o.Annotations[volumekeys.RecordAnnotation]
	n.mu.Lock()
	defer n.mu.Unlock()
	// The watch may be ahead of an answer, and won't repeat itself.
	n.watched = n.watched || byWatch
	if n.watched && !byWatch && facts.UID == n.facts.UID {
		return
	}
	if !reflect.DeepEqual(facts, n.facts) {
		n.facts = facts
		n.Changed()
	}
}

// Read brings the Facts up to date.
func (n *Node) Read(ctx context.Context) error {
	return n.Edit(ctx, func(metav1.Object) (bool, error) { return false, nil })
}

// Edit reads the Node, and updates it if change says so. After a conflict it starts again.
// It works on unstructured data, as an update with this release's type would erase fields that a newer server has.
func (n *Node) Edit(ctx context.Context, change func(metav1.Object) (write bool, _ error)) error {
	n.editing.Lock()
	defer n.editing.Unlock()
	return retry.RetryOnConflict(wait.Backoff{Steps: 10, Duration: 2 * time.Millisecond, Factor: 1.5, Jitter: 1}, func() error {
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
		if err := n.Client.Get(ctx, client.ObjectKey{Name: n.Name}, o); err != nil {
			return fmt.Errorf("reading the Node: %w", err)
		}
		if err := n.learnAnswer(o); err != nil {
			return err
		}
		if write, err := change(o); err != nil || !write {
			return err
		}
		if err := n.Client.Update(ctx, o); err != nil {
			return fmt.Errorf("updating the Node: %w", err)
		}
		return n.learnAnswer(o)
	})
}

// RemoveTaint removes the taints with a key, and reports whether there were any.
func (n *Node) RemoveTaint(ctx context.Context, key string) (removed bool, _ error) {
	err := n.Edit(ctx, func(node metav1.Object) (bool, error) {
		o := node.(*unstructured.Unstructured)
		taints, _, err := unstructured.NestedSlice(o.Object, "spec", "taints")
		kept := slices.DeleteFunc(slices.Clone(taints), func(taint any) bool {
			fields, _ := taint.(map[string]any)
			return fields["key"] == key
		})
		removed = len(kept) < len(taints)
		if err != nil || !removed {
			return false, err
		}
		return true, unstructured.SetNestedSlice(o.Object, kept, "spec", "taints")
	})
	return removed && err == nil, err
}
