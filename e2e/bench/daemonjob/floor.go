package main

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/sim/nodes"
)

// timeFloor creates a pod on each node, and stores a result when that has
// succeeded. With two writes it also stores one beforehand. It reads no log, and deletes nothing.
func (c *cluster) timeFloor(ctx context.Context, like sample, writes int) (cost, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	succeeded := make(chan string, len(c.nodes))
	seen := map[string]bool{}
	err := bench.Watch(ctx, c.Client, "pods", namespace, func(pod *corev1.Pod) {
		if pod.Labels[v1alpha1.GroupLabel] == like.floor && pod.Status.Phase == corev1.PodSucceeded && !seen[pod.Name] {
			seen[pod.Name] = true
			succeeded <- pod.Spec.NodeName
		}
	})
	if err != nil {
		return cost{}, err
	}

	stop := startStopwatch()
	var intents sync.Map
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return nodes.ForEach(ctx, inFlight, c.nodes, func(ctx context.Context, node *corev1.Node) error {
			if writes == 2 {
				intent := like.resultFor(node.Name)
				intent.Status = v1alpha1.ResultStatus{Phase: v1alpha1.Pending}
				if err := c.objects.Create(ctx, intent); err != nil {
					return err
				}
				intents.Store(node.Name, intent)
			}
			_, err := c.Client.CoreV1().Pods(namespace).Create(ctx, like.podFor(node.Name), metav1.CreateOptions{})
			return err
		})
	})
	group.Go(func() error {
		return nodes.ForEach(ctx, inFlight, c.nodes, func(ctx context.Context, _ *corev1.Node) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case node := <-succeeded:
				if intent, ok := intents.Load(node); ok {
					result := intent.(*v1alpha1.DaemonJobResult)
					result.Status = *like.result.Status.DeepCopy()
					return c.objects.Update(ctx, result)
				}
				return c.objects.Create(ctx, like.resultFor(node))
			}
		})
	})
	if err := group.Wait(); err != nil {
		return cost{}, err
	}
	return stop()
}

// unsaved puts a copy in a group of its own. No controller sees it, so it needn't be deleted.
func (s sample) unsaved(like *metav1.ObjectMeta, name string) metav1.ObjectMeta {
	labels := maps.Clone(like.Labels)
	labels[v1alpha1.GroupLabel] = s.floor
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: labels, Annotations: like.Annotations, OwnerReferences: like.OwnerReferences, Finalizers: like.Finalizers,
	}
}

func (s sample) podFor(node string) *corev1.Pod {
	pod := s.pod.DeepCopy()
	pod.ObjectMeta, pod.Spec.NodeName, pod.Status = s.unsaved(&pod.ObjectMeta, v1alpha1.PodName(s.floor, node)), "", corev1.PodStatus{}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values = []string{node}
	return pod
}

func (s sample) resultFor(node string) *v1alpha1.DaemonJobResult {
	result := s.result.DeepCopy()
	result.ObjectMeta, result.Spec.Node = s.unsaved(&result.ObjectMeta, s.floor+"-"+node), node
	return result
}
