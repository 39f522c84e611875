// Package fleet is what the controllers of NodeConfigs and Maintenances share: the Nodes, their agents, and the count of nodes out of service.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",namespace=system,resources=pods,verbs=list;watch

// AgentLabels are on the agents' pods.
var AgentLabels = client.MatchingLabels{"app.kubernetes.io/name": "nodecfg-agent"}

// Options say how to reach the cluster.
type Options struct {
	Client    client.WithWatch
	Clientset kubernetes.Interface
	// Namespace has nodecfg's own pods, and LeaseNamespace the slots.
	Namespace, LeaseNamespace string
	// Leader is the Lease that the controller holds while it works, if it has one.
	Leader client.ObjectKey
}

// Fleet follows the cluster's nodes.
type Fleet struct {
	Options
	Nodes  *cache.Cache[*corev1.Node]
	Ledger *disruption.Ledger

	agents *agents
}

// Start returns once everything has been read. It calls changed after each change, until ctx ends.
// othersWork is set if only a slot or a cordon has changed, and that is no NodeConfig's.
func Start(ctx context.Context, o Options, changed func(othersWork bool)) (_ *Fleet, err error) {
	f := &Fleet{Options: o, Nodes: cache.New(kube.Source(o.Client, &corev1.NodeList{}, stripNode)), agents: newAgents()}
	f.Nodes.Index = disruption.IndexNode
	f.Nodes.Changed = func(before, after *corev1.Node) {
		f.agents.nodeChanged(before, after, time.Now())
		changed(onlyOthersCordon(before, after))
	}
	f.Nodes.Start(ctx)
	pods := cache.New(kube.Source(o.Client, &corev1.PodList{}, stripAgent, client.InNamespace(o.Namespace), AgentLabels))
	pods.Changed = func(before, after *corev1.Pod) {
		f.agents.podChanged(before, after, time.Now())
		changed(false)
	}
	pods.Start(ctx)
	f.Ledger, err = disruption.Start(ctx, disruption.Options{
		Client: o.Clientset, Namespace: o.LeaseNamespace, Nodes: f.Nodes, NodesIndexed: true, Leader: o.Leader,
		Changed: func(slot *disruption.Slot) { changed(slot.Holder.Kind != v1alpha1.NodeConfigKind) },
	})
	if err != nil {
		return nil, err
	}
	return f, cache.Await(ctx, pods.Listed())
}

// Sync asks for the slots of one kind of holder. It replaces answers, and calls changed if they are new.
func (f *Fleet) Sync(ctx context.Context, kind string, requests []disruption.Request, answers *disruption.Answers, changed func()) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now, again, err := f.Ledger.Sync(ctx, disruption.Holder{Kind: kind}, requests)
	if !now.Same(*answers) {
		changed()
	}
	*answers = now
	return again, err
}

// EditNode writes the edit of a cached Node.
func (f *Fleet) EditNode(ctx context.Context, node, edited *corev1.Node) error {
	edited = edited.DeepCopy()
	// The lock guards other components' cordons, and the taints, which a patch replaces whole.
	if err := f.Client.Patch(ctx, edited, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("editing the Node: %w", err)
	}
	f.Nodes.Observe(edited)
	return nil
}

// stripNode keeps the Ready condition, and the others that are true. It leaves a Node that may be patched, but never updated.
func stripNode(node *corev1.Node) {
	conditions := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type != corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
	for i := range conditions {
		conditions[i].LastHeartbeatTime = metav1.Time{}
	}
	node.Status = corev1.NodeStatus{Conditions: slices.Clone(conditions), NodeInfo: corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID}}
}

// stripAgent leaves a condition only on a pod that is Ready.
func stripAgent(pod *corev1.Pod) {
	kept := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName},
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			kept.Status.Conditions = []corev1.PodCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	*pod = kept
}
