package disruption

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/internal/wording"
)

const notWhole = " can't stop while its other replicas are not whole: "

// AboutReplicas tells whether a blocker's message is about the node's own workloads, and so says nothing of other nodes' chances.
func AboutReplicas(message string) bool { return strings.Contains(message, notWhole) }

// ReplicaCheck is the check of nodes' pinned workloads alone, for a caller that takes no slot. It asks nothing twice, so one lasts for one decision.
type ReplicaCheck struct{ reader *reader }

// NewReplicaCheck takes all the nodes. With podsOnly it only lists pods, and errs towards waiting: any claim pins its pod, and no budget allows more than one to be down.
func NewReplicaCheck(client Client, nodes []*corev1.Node, podsOnly bool) ReplicaCheck {
	r := readerOf(client, func() []*corev1.Node { return nodes })
	r.podsOnly = podsOnly
	return ReplicaCheck{r}
}

// Blocker says what keeps a node in service. c is the count of the nodes.
func (check ReplicaCheck) Blocker(ctx context.Context, node *corev1.Node, c *Count) (Blocker, error) {
	r := check.reader
	before, err := r.baseline(ctx, node)
	if err != nil {
		return Blocker{}, err
	}
	return r.replicaBlocker(ctx, node, before, c, excludedOf(r.nodes()))
}

// replicaBlocker keeps a node in service while too many other replicas of a workload that is pinned to it are down.
// It holds whichever nodes a limit selects, and for work that evicts nothing. Too many is one, unless a disruption budget allows more.
func (r *reader) replicaBlocker(ctx context.Context, node *corev1.Node, before Baseline, c *Count, excluded []*corev1.Node) (Blocker, error) {
	for _, p := range before.Pods {
		if !p.Replica() {
			continue
		}
		budgets, err := r.budgetsIn(ctx, p.Namespace)
		if err != nil {
			return Blocker{}, err
		}
		budgets = slices.DeleteFunc(slices.Clone(budgets), func(b *policyv1.PodDisruptionBudget) bool { return !slices.Contains(p.Budgets, b.Name) })
		down, err := r.replicasDown(ctx, node, p, budgets, c, excluded)
		if err != nil {
			return Blocker{}, err
		}
		// A node's own replicas stop together. If they alone are too many, waiting would not help.
		if len(down) == 0 || len(down)+before.replicasLike(p) <= allowance(budgets) {
			continue
		}
		var b Blocker
		var causes []string
		for _, name := range slices.Sorted(maps.Keys(down)) {
			causes, b.Since = append(causes, down[name].Message), timing.Latest(b.Since, down[name].Since)
		}
		b.Message = p.String() + notWhole + wording.List(causes, "; ", 3)
		return b, nil
	}
	return Blocker{}, nil
}

// sibling tells whether other is a replica with p's controller, or under one of p's budgets.
func (p Pod) sibling(other Pod) bool {
	sameBudget := slices.ContainsFunc(other.Budgets, func(name string) bool { return slices.Contains(p.Budgets, name) })
	return other.Replica() && other.Namespace == p.Namespace && (p.sameOwner(other) || sameBudget)
}

func (p Pod) sameOwner(other Pod) bool { return p.Owner.UID != "" && p.Owner.UID == other.Owner.UID }

// replicasLike counts p and its siblings.
func (b Baseline) replicasLike(p Pod) (n int) {
	for _, other := range b.Pods {
		if other.UID == p.UID || p.sibling(other) {
			n++
		}
	}
	return n
}

// allowance is at least 1, since some budgets never allow a disruption. A drain still obeys those.
func allowance(budgets []*policyv1.PodDisruptionBudget) int {
	var spare []int32
	for _, b := range budgets {
		if b.Status.ObservedGeneration < b.Generation {
			return 1
		}
		spare = append(spare, b.Status.ExpectedPods-b.Status.DesiredHealthy)
	}
	if len(spare) == 0 {
		return 1
	}
	return max(int(slices.Min(spare)), 1)
}

// replicasDown finds, by name, the pods that share p's controller or budget, and are down or about to be.
func (r *reader) replicasDown(ctx context.Context, node *corev1.Node, p Pod, budgets []*policyv1.PodDisruptionBudget, c *Count, excluded []*corev1.Node) (map[string]Blocker, error) {
	down, outages := map[string]Blocker{}, map[string]Outage{}
	for _, o := range c.Outages {
		if o.Node.UID == node.UID {
			continue
		}
		outages[o.Node.Name] = o
		if slot := c.Slots[o.Node.UID]; slot != nil {
			// These are taken from the slot, since an evicted pod may not exist at present.
			for _, other := range slot.Before.Pods {
				if p.sibling(other) {
					down[other.Name] = Blocker{Message: other.Name + " is on a node that is out of service, as " + o.Message, Since: o.Since}
				}
			}
		}
	}
	pods, err := r.podsIn(ctx, p.Namespace)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		related := p.sameOwner(summarize(pod)) || slices.ContainsFunc(budgets, func(b *policyv1.PodDisruptionBudget) bool { return covers(b, pod) })
		if _, known := down[pod.Name]; known || !related || !awaited(pod) || pod.Spec.NodeName == node.Name {
			continue
		}
		o, onOutage := outages[pod.Spec.NodeName]
		if serving(pod) && !onOutage {
			continue
		}
		// A replica that waits for this very node gains from work on it, and one that waits for an excluded node is given up.
		ignored, err := r.belongsTo(ctx, pod, append(slices.Clip(excluded), node))
		switch {
		case err != nil:
			return nil, err
		case ignored:
		case onOutage:
			down[pod.Name] = Blocker{Message: pod.Name + " is on a node that is out of service, as " + o.Message, Since: o.Since}
		default:
			down[pod.Name] = Blocker{Message: pod.Name + " is not Ready", Since: readiness(pod).LastTransitionTime.Time}
		}
	}
	missing, err := r.missingReplicas(ctx, p, pods)
	for _, name := range missing {
		if _, known := down[name]; !known {
			down[name] = Blocker{Message: name + " does not exist"}
		}
	}
	return down, err
}

// missingReplicas names the pods that p's StatefulSet has yet to make, or to make again. A pod that has ended counts as missing.
// While another of its pods is not Ready, a StatefulSet may be waiting for that one, which then answers for the rest.
func (r *reader) missingReplicas(ctx context.Context, p Pod, pods []*corev1.Pod) ([]string, error) {
	if p.Owner.Kind != "StatefulSet" {
		return nil, nil
	}
	exists := map[string]bool{}
	for _, pod := range pods {
		if !p.sameOwner(summarize(pod)) || !awaited(pod) && !Excluded(pod) {
			continue
		}
		if !serving(pod) {
			return nil, nil
		}
		exists[pod.Name] = true
	}
	if r.podsOnly {
		return gaps(p.Owner.Name, exists), nil
	}
	wanted, err := r.wantedPods(ctx, p.Namespace, p.Owner.Name)
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return exists[name] }), err
}

// gaps names the pods of a StatefulSet that are missing below its highest ordinal.
func gaps(set string, exists map[string]bool) (missing []string) {
	highest := 0
	for name := range exists {
		if ordinal, err := strconv.Atoi(strings.TrimPrefix(name, set+"-")); err == nil {
			highest = max(highest, min(ordinal, mostReplicas))
		}
	}
	for ordinal := range highest {
		if name := set + "-" + strconv.Itoa(ordinal); !exists[name] {
			missing = append(missing, name)
		}
	}
	return missing
}

// belongsTo tells whether a pod is on one of the nodes, or can be scheduled nowhere else.
func (r *reader) belongsTo(ctx context.Context, pod *corev1.Pod, nodes []*corev1.Node) (bool, error) {
	for _, node := range nodes {
		if pod.Spec.NodeName == node.Name {
			return true, nil
		}
		if pod.Spec.NodeName == "" {
			if pinned, err := r.pinned(ctx, pod, node); pinned || err != nil {
				return pinned, err
			}
		}
	}
	return false, nil
}
