package fit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
)

// search judges nodes for one workload, by the rules of Kubernetes' scheduler. It reads nothing twice.
type search struct {
	*Cluster
	*Workload
	nodes      map[string]*corev1.Node
	pods       map[string][]corev1.Pod
	namespaces []corev1.Namespace
	// arrived are those of the workload's pods that have been found to fit the node that is being judged.
	arrived []corev1.Pod
	// returning accepts a node that is retiring, which runs pods until it is cordoned.
	returning bool
	// companions has the workloads of the other claims, by name.
	companions map[string]*Workload
}

func (c *Cluster) newSearch(w *Workload) *search {
	s := &search{Cluster: c, Workload: w, nodes: map[string]*corev1.Node{}, pods: map[string][]corev1.Pod{}, companions: map[string]*Workload{}}
	for _, node := range c.Nodes {
		s.nodes[node.Name] = node
	}
	return s
}

// podsIn lists the scheduled pods of a namespace, as they will be once the workload has left.
func (s *search) podsIn(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	if _, found := s.pods[namespace]; !found {
		pods, err := PodsExcept(ctx, s.Reader, Ended, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		s.pods[namespace] = s.remaining(pods, func(pod corev1.Pod) bool { return pod.Namespace == namespace && pod.Spec.NodeName != "" })
	}
	if namespace != s.Claim.Namespace || len(s.arrived) == 0 {
		return s.pods[namespace], nil
	}
	return slices.Concat(s.pods[namespace], s.arrived), nil
}

func (s *search) remaining(pods []corev1.Pod, wanted func(corev1.Pod) bool) []corev1.Pod {
	pods = append(slices.DeleteFunc(pods, among(s.assumed)), s.assumed...)
	return slices.DeleteFunc(slices.DeleteFunc(pods, among(s.placed)), func(pod corev1.Pod) bool { return !wanted(pod) })
}

// among returns the test for pods that have the name of one of these.
func among(pods []corev1.Pod) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(other corev1.Pod) bool { return other.Namespace == pod.Namespace && other.Name == pod.Name })
	}
}

// nodeFault says why the workload can't run on a node, or gives "". The claims named in along will have their volumes there.
func (s *search) nodeFault(ctx context.Context, name string, along []string) (string, error) {
	node, err := Get[corev1.Node](ctx, s.Reader, "", name)
	if err != nil || node == nil {
		return "the Node is gone", err
	}
	if fault := s.markFault(node); fault != "" {
		return fault, nil
	}
	if far := s.outOfReach(node, along); len(far) > 0 {
		return unreachable(far[0]), nil
	}
	residents, err := PodsExcept(ctx, s.Reader, Ended, client.MatchingFields{"spec.nodeName": name})
	if err != nil {
		return "", err
	}
	// The mover will have gone by the time that the pod comes.
	residents = s.remaining(residents, func(pod corev1.Pod) bool { return pod.Spec.NodeName == name && !IsMover(&pod) })
	s.arrived = nil
	for _, pod := range s.placed {
		fault := roomFault(&pod, node, residents)
		if fault == "" {
			fault, err = s.neighbourFault(ctx, &pod, node, residents)
		}
		if fault != "" || err != nil {
			return "the pod " + pod.Name + " " + fault, err
		}
		pod.Spec.NodeName = name
		residents, s.arrived = append(residents, pod), append(s.arrived, pod)
	}
	return "", nil
}

// markFault judges a node by its labels, annotations, taints and readiness.
func (s *search) markFault(node *corev1.Node) string {
	switch {
	case !lifecycle.Ready(node):
		return "the node is not Ready"
	case lifecycle.Retiring(node) && !s.returning, disruption.Leaving(node):
		return "the node is being emptied"
	case node.Spec.Unschedulable:
		return "the node is cordoned"
	}
	for _, pod := range s.placed {
		taint, barred := untolerated(&pod, node)
		switch {
		case namesItsNode(&pod) && pod.Spec.NodeName != node.Name:
			return "the pod " + pod.Name + " has the nodeName " + pod.Spec.NodeName
		case !affine(&pod, node):
			return "the nodeSelector or node affinity of the pod " + pod.Name + " does not match"
		case barred:
			return "the pod " + pod.Name + " does not tolerate the taint " + taint.ToString()
		}
	}
	return ""
}

func affine(pod *corev1.Pod, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches
}

func untolerated(pod *corev1.Pod, node *corev1.Node) (corev1.Taint, bool) {
	bars := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	return corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, bars, true)
}

// roomFault checks the pod's requests and host ports.
func roomFault(pod *corev1.Pod, node *corev1.Node, residents []corev1.Pod) string {
	requests := func(pod *corev1.Pod) corev1.ResourceList {
		list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
		list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		return list
	}
	left, ports := node.Status.Allocatable.DeepCopy(), hostPorts(pod)
	for _, other := range residents {
		for name, asked := range requests(&other) {
			if have, found := left[name]; found {
				have.Sub(asked)
				left[name] = have
			}
		}
		for _, port := range hostPorts(&other) {
			if slices.ContainsFunc(ports, func(own corev1.ContainerPort) bool { return clash(own, port) }) {
				return fmt.Sprintf("needs the host port %d/%s, which is taken", port.HostPort, port.Protocol)
			}
		}
	}
	asked := requests(pod)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if amount := asked[name]; !amount.IsZero() && amount.Cmp(left[name]) > 0 {
			return "requests more " + string(name) + " than the node has left"
		}
	}
	return ""
}

// hostPorts lists those of the containers that last as long as the pod.
func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	for _, container := range slices.Concat(sidecars, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func clash(a, b corev1.ContainerPort) bool {
	everywhere := func(port corev1.ContainerPort) bool { return port.HostIP == "" || port.HostIP == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a) || everywhere(b))
}
