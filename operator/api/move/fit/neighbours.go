package fit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/volumekeys"
)

// IsMover tells whether a pod is one end of a move's copy.
func IsMover(pod *corev1.Pod) bool { return pod.Labels[volumekeys.MoveLabel] != "" }

// neighbourFault checks the rules that are about other pods. The scheduler's own code for them can't be imported.
// Other pods' anti-affinity is looked for on the node and in the pod's namespace, since the whole cluster's pods are too many to read.
func (s *search) neighbourFault(ctx context.Context, pod *corev1.Pod, node *corev1.Node, residents []corev1.Pod) (string, error) {
	neighbours, err := s.podsIn(ctx, pod.Namespace)
	if err != nil {
		return "", err
	}
	for _, term := range repulsions(pod) {
		matches, err := s.matching(ctx, pod, term)
		if i := slices.IndexFunc(matches, s.near(node, term.TopologyKey)); i >= 0 || err != nil {
			return "has an anti-affinity for a pod in the same " + term.TopologyKey, err
		}
	}
	if fault, err := s.attractionFault(ctx, pod, node); fault != "" || err != nil {
		return fault, err
	}
	for _, other := range slices.Concat(residents, neighbours) {
		for _, term := range repulsions(&other) {
			if !s.near(node, term.TopologyKey)(other) || !Selects(term.LabelSelector, pod.Labels) {
				continue
			}
			if namespaces, err := s.namespacesOf(ctx, &other, term); slices.Contains(namespaces, pod.Namespace) || err != nil {
				return "is kept away by the anti-affinity of " + other.Namespace + "/" + other.Name, err
			}
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule && !s.spreads(pod, node, constraint, neighbours) {
			return "would break its spread constraint on " + constraint.TopologyKey, nil
		}
	}
	return "", nil
}

// attractionFault checks a pod's affinity for others. The scheduler counts only the pods that match all of its terms.
func (s *search) attractionFault(ctx context.Context, pod *corev1.Pod, node *corev1.Node) (string, error) {
	terms := attractions(pod)
	if len(terms) == 0 {
		return "", nil
	}
	peers, err := s.matching(ctx, pod, terms[0])
	if err != nil {
		return "", err
	}
	itself := true
	for _, term := range terms {
		namespaces, err := s.namespacesOf(ctx, pod, term)
		if err != nil {
			return "", err
		}
		misses := func(other corev1.Pod) bool {
			return !slices.Contains(namespaces, other.Namespace) || !Selects(term.LabelSelector, other.Labels)
		}
		peers, itself = slices.DeleteFunc(peers, misses), itself && !misses(*pod)
	}
	for _, term := range terms {
		_, labelled := node.Labels[term.TopologyKey]
		// The first of a group of pods that attract each other may go anywhere.
		first := len(peers) == 0 && itself && labelled
		if !first && !slices.ContainsFunc(peers, s.near(node, term.TopologyKey)) {
			return "has an affinity for pods that are in another " + term.TopologyKey, nil
		}
	}
	return "", nil
}

func attractions(pod *corev1.Pod) []corev1.PodAffinityTerm {
	return ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
}

func repulsions(pod *corev1.Pod) []corev1.PodAffinityTerm {
	return ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
}

// near returns the test for pods in the same topology domain as a node.
func (s *search) near(node *corev1.Node, key string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		domain, found := s.domain(pod.Spec.NodeName, key)
		own, labelled := node.Labels[key]
		return found && labelled && domain == own
	}
}

func (s *search) domain(node, key string) (value string, found bool) {
	if s.nodes[node] != nil {
		value, found = s.nodes[node].Labels[key]
	}
	return value, found
}

// matching lists the pods that one of a pod's terms is about.
func (s *search) matching(ctx context.Context, pod *corev1.Pod, term corev1.PodAffinityTerm) (matches []corev1.Pod, _ error) {
	namespaces, err := s.namespacesOf(ctx, pod, term)
	for _, namespace := range namespaces {
		pods, err := s.podsIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, other := range pods {
			if Selects(term.LabelSelector, other.Labels) {
				matches = append(matches, other)
			}
		}
	}
	return matches, err
}

func (s *search) namespacesOf(ctx context.Context, pod *corev1.Pod, term corev1.PodAffinityTerm) ([]string, error) {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return []string{pod.Namespace}, nil
	}
	if term.NamespaceSelector != nil && s.namespaces == nil {
		var list corev1.NamespaceList
		if err := s.Reader.List(ctx, &list); err != nil {
			return nil, fmt.Errorf("listing namespaces: %w", err)
		}
		s.namespaces = list.Items
	}
	names := slices.Clone(term.Namespaces)
	for _, namespace := range s.namespaces {
		if Selects(term.NamespaceSelector, namespace.Labels) {
			names = append(names, namespace.Name)
		}
	}
	return names, nil
}

func (s *search) spreads(pod *corev1.Pod, node *corev1.Node, c corev1.TopologySpreadConstraint, neighbours []corev1.Pod) bool {
	counts, eligible := map[string]int32{}, map[string]bool{}
	for _, n := range s.Nodes {
		if eligibleFor(pod, n, c) {
			counts[n.Labels[c.TopologyKey]], eligible[n.Name] = 0, true
		}
	}
	if !eligible[node.Name] {
		return false
	}
	selector := c.LabelSelector.DeepCopy()
	for _, key := range c.MatchLabelKeys {
		if value, found := pod.Labels[key]; found && selector != nil {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
		}
	}
	for _, other := range neighbours {
		if domain, _ := s.domain(other.Spec.NodeName, c.TopologyKey); eligible[other.Spec.NodeName] && other.DeletionTimestamp == nil && Selects(selector, other.Labels) {
			counts[domain]++
		}
	}
	least, here := slices.Min(slices.Collect(maps.Values(counts))), counts[node.Labels[c.TopologyKey]]
	if len(counts) < int(ptr.Deref(c.MinDomains, 1)) {
		least = 0
	}
	if Selects(selector, pod.Labels) {
		here++
	}
	return here-least <= c.MaxSkew
}

// eligibleFor tells whether a node counts towards a constraint's domains.
func eligibleFor(pod *corev1.Pod, node *corev1.Node, c corev1.TopologySpreadConstraint) bool {
	for _, each := range pod.Spec.TopologySpreadConstraints {
		if _, found := node.Labels[each.TopologyKey]; !found && each.WhenUnsatisfiable == corev1.DoNotSchedule {
			return false
		}
	}
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	_, barred := untolerated(pod, node)
	return (ptr.Deref(c.NodeAffinityPolicy, honor) == ignore || affine(pod, node)) && (ptr.Deref(c.NodeTaintsPolicy, ignore) == ignore || !barred)
}
