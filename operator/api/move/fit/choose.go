package fit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// Cluster is where a target is looked for. Its Nodes and Volumes only narrow the search, so they may be stripped or behind. Whatever is chosen has been read afresh.
type Cluster struct {
	Reader client.Reader
	// Nodes has every Node, with its labels and taints.
	Nodes []*corev1.Node
	// Volumes has at least the PVs that may be targets, with their class, affinity and claimRef.
	Volumes []*corev1.PersistentVolume
	// Busy, if set, tells whether a node must finish other moves first.
	Busy func(node string) bool
	// Asked has what users have asked for the workload's other claims, by the claim's name.
	Asked map[string]move.VolumeMoveSpec

	// assumed are the pods that earlier choices have moved.
	assumed []corev1.Pod
}

// Choice is a target, or else why there is none.
type Choice struct {
	Volume *corev1.PersistentVolume
	Node   string
	// Companions are the pod's other claims that must go to that node too.
	Companions []Companion
	// Refusal is set if no volume fits. With neither that nor a Volume, those that fit are on busy nodes.
	Refusal string
}

// NodeOf returns the Node that has a PV's disk, or nil.
func (c *Cluster) NodeOf(pv *corev1.PersistentVolume) *corev1.Node {
	reach := placement.ReachOf(pv)
	for _, node := range c.Nodes {
		if slices.Contains(reach.Nodes, node.Name) || slices.Contains(reach.Hostnames, hostname(node)) {
			return node
		}
	}
	return nil
}

func hostname(node *corev1.Node) string { return cmp.Or(node.Labels[corev1.LabelHostname], node.Name) }

// Assume has later choices take this one as made, for a plan of several moves.
func (c *Cluster) Assume(w *Workload, choice Choice) {
	c.Volumes = slices.DeleteFunc(slices.Clone(c.Volumes), func(pv *corev1.PersistentVolume) bool { return choice.takes(pv.Name) })
	c.assumed = slices.DeleteFunc(c.assumed, among(w.placed))
	for _, pod := range w.placed {
		pod.Spec.NodeName = choice.Node
		c.assumed = append(c.assumed, pod)
	}
}

// Choose finds the smallest volume that fits, on the best node that has one. The fewer of the pod's other claims must follow, the better a node is.
// After that, nodes with no other replica of the workload are best, and the present node comes next.
// The workload must have no Refusal.
func (c *Cluster) Choose(ctx context.Context, w *Workload, spec move.VolumeMoveSpec) (Choice, error) {
	s := c.newSearch(w)
	free := c.freeByHost(w, spec)
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *corev1.Node) bool {
		return len(free[hostname(node)]) == 0 || spec.TargetNode != "" && node.Name != spec.TargetNode
	})
	if len(nodes) == 0 {
		return Choice{Refusal: c.nothingFree(w, spec)}, nil
	}
	ranks, err := s.ranks(ctx)
	if err != nil {
		return Choice{}, err
	}
	followers := map[string]int{}
	for _, node := range nodes {
		followers[node.Name] = len(w.outOfReach(node, w.Along))
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(
			cmp.Compare(followers[a.Name], followers[b.Name]), cmp.Compare(ranks[a.Name], ranks[b.Name]),
			cmp.Compare(len(free[hostname(b)]), len(free[hostname(a)])), cmp.Compare(a.Name, b.Name),
		)
	})
	var faults []string
	for _, node := range nodes {
		choice, err := s.chooseOn(ctx, node, free[hostname(node)], spec)
		switch {
		case err != nil:
			return Choice{}, err
		case choice.Refusal != "":
			faults = append(faults, "on "+node.Name+", "+choice.Refusal)
		case c.Busy != nil && c.Busy(node.Name):
			return Choice{}, nil
		default:
			return choice, nil
		}
	}
	refusal := "no free volume fits: " + wording.List(faults, "; ", 4)
	if spec.TargetNode == "" && spec.TargetVolume == "" && len(nodes) < len(c.Nodes) {
		refusal += "; and no other node has a free volume of the class " + w.Source.Spec.StorageClassName
	}
	return Choice{Refusal: refusal}, nil
}

// Recheck says why the workload's pods could not run on a node now, or gives "".
func (c *Cluster) Recheck(ctx context.Context, w *Workload, node string, target *corev1.PersistentVolume) (string, error) {
	if fault := w.templateFault(target); fault != "" {
		return fault, nil
	}
	return c.newSearch(w).nodeFault(ctx, node, w.Along)
}

// Misfit says why the workload's pods could not run on the target's node now, provided that they could return to the source's. Otherwise it gives "".
func (c *Cluster) Misfit(ctx context.Context, w *Workload, source, target string) (string, error) {
	if source == target {
		return "", nil
	}
	s := c.newSearch(w)
	fault, err := s.nodeFault(ctx, target, w.Along)
	if fault == "" || err != nil {
		return "", err
	}
	s.returning = true
	if other, err := s.nodeFault(ctx, source, nil); other != "" || err != nil {
		return "", err
	}
	return fault, nil
}

func (c *Cluster) freeByHost(w *Workload, spec move.VolumeMoveSpec) map[string][]string {
	free := map[string][]string{}
	for _, pv := range c.Volumes {
		if pv.Spec.ClaimRef != nil || pv.Spec.StorageClassName != w.Source.Spec.StorageClassName || spec.TargetVolume != "" && pv.Name != spec.TargetVolume {
			continue
		}
		for _, host := range placement.ReachOf(pv).Hostnames {
			free[host] = append(free[host], pv.Name)
		}
	}
	return free
}

func (c *Cluster) nothingFree(w *Workload, spec move.VolumeMoveSpec) string {
	class, where := w.Source.Spec.StorageClassName, ""
	if spec.TargetNode != "" {
		if !slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool { return node.Name == spec.TargetNode }) {
			return "there is no Node " + spec.TargetNode
		}
		where = " on " + spec.TargetNode
	}
	if spec.TargetVolume != "" {
		return fmt.Sprintf("%s is not a free volume of the class %s%s", spec.TargetVolume, class, where)
	}
	return "the class " + class + " has no free volume" + where
}

// ranks gives a low number to a good node.
func (s *search) ranks(ctx context.Context) (map[string]int, error) {
	ranks := map[string]int{}
	neighbours, err := s.podsIn(ctx, s.Claim.Namespace)
	for _, other := range neighbours {
		owner := metav1.GetControllerOf(&other)
		if owner != nil && slices.ContainsFunc(s.placed, func(pod corev1.Pod) bool {
			own := metav1.GetControllerOf(&pod)
			return own != nil && own.UID == owner.UID
		}) {
			ranks[other.Spec.NodeName] += 2
		}
	}
	if present := s.NodeOf(s.Source); present != nil {
		ranks[present.Name] = 1
	}
	return ranks, err
}

// chooseOn finds a volume on one node for the claim, and for each claim that must follow it.
func (s *search) chooseOn(ctx context.Context, node *corev1.Node, free []string, spec move.VolumeMoveSpec) (Choice, error) {
	if fault := s.markFault(node); fault != "" {
		return Choice{Refusal: fault}, nil
	}
	pv, fault, err := s.smallest(ctx, s.Workload, free, spec)
	if pv == nil {
		return Choice{Refusal: fault}, err
	}
	choice, along := Choice{Volume: pv, Node: node.Name}, s.Along
	if len(along) == 0 {
		for _, other := range s.outOfReach(node, nil) {
			companion, fault, err := s.accompany(ctx, other, node, choice)
			if fault != "" || err != nil {
				return Choice{Refusal: unreachable(other) + ", which can't move there too, because " + fault}, err
			}
			choice.Companions, along = append(choice.Companions, companion), append(along, other.claim.Name)
		}
	}
	if fault, err := s.nodeFault(ctx, node.Name, along); fault != "" || err != nil {
		return Choice{Refusal: fault}, err
	}
	return choice, nil
}

// smallest returns the smallest of some volumes that fits a workload's claim, or else why none does.
func (c *Cluster) smallest(ctx context.Context, w *Workload, names []string, spec move.VolumeMoveSpec) (best *corev1.PersistentVolume, fault string, _ error) {
	faults := map[string]bool{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		pv, err := Get[corev1.PersistentVolume](ctx, c.Reader, "", name)
		if err != nil {
			return nil, "", err
		}
		if fault := w.volumeFault(pv, spec); fault != "" {
			faults[fault] = true
		} else if best == nil || pv.Spec.Capacity.Storage().Cmp(*best.Spec.Capacity.Storage()) < 0 {
			best = pv
		}
	}
	if best == nil {
		return nil, strings.Join(slices.Sorted(maps.Keys(faults)), ", or "), nil
	}
	return best, "", nil
}

// Free tells whether a PV can be reserved, and has nothing on it that a copy would destroy.
func Free(pv *corev1.PersistentVolume) bool {
	return unclaimed(pv) && blank(pv)
}

func unclaimed(pv *corev1.PersistentVolume) bool {
	return pv != nil && Ours(pv) && !shared(pv) && pv.Spec.ClaimRef == nil && pv.DeletionTimestamp == nil && pv.Labels[volumekeys.MoveLabel] == ""
}

// blank goes by the agent's word. A PV can also be on offer with its disk's data, or with an earlier claim's.
func blank(pv *corev1.PersistentVolume) bool {
	has := func(key string) bool { return metav1.HasAnnotation(pv.ObjectMeta, key) }
	return (pv.Annotations[volumekeys.ContentsAnnotation] == volumekeys.BlankContents || has(volumekeys.CleanedAnnotation)) &&
		!has(volumekeys.UsedByAnnotation) && !has(volumekeys.BoundByControllerAnnotation)
}

func (w *Workload) volumeFault(pv *corev1.PersistentVolume, spec move.VolumeMoveSpec) string {
	mayShrink := spec.TargetVolume != "" && ptr.Deref(w.Source.Spec.VolumeMode, "") != corev1.PersistentVolumeBlock
	switch {
	case !unclaimed(pv):
		return "the volume is not a free one of nodekit's"
	case !blank(pv):
		return "the volume is not known to be blank"
	case Problem(pv) != "":
		return "the volume has the problem " + string(Problem(pv))
	case !mayShrink && pv.Spec.Capacity.Storage().Cmp(*w.Source.Spec.Capacity.Storage()) < 0:
		return "the volume is smaller than " + w.Source.Spec.Capacity.Storage().String()
	case w.Claim.Spec.Selector != nil && !Selects(w.Claim.Spec.Selector, pv.Labels):
		return "the claim's selector does not match the volume"
	}
	if err := claims.Fits(w.Claim, pv); err != nil {
		return "the claim does not fit: " + err.Error()
	}
	return w.templateFault(pv)
}

// Selects is false for a nil selector, and for a malformed one.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
