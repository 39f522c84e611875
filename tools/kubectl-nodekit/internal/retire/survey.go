package retire

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
)

// survey is all that bears on one node. Its snapshot has only that node's PVs, claims, pods and reports.
type survey struct {
	*cluster.Snapshot
	node *corev1.Node
	// elsewhere has the other PVs that were read.
	elsewhere []corev1.PersistentVolume
	disks     []disks.Disk
	installed install.Installation
	records   []agentRecord
}

// read fails if it can't see everything. It looks at every PV, since no selector reads an affinity.
// After an earlier survey it looks only at the PVs that the node is known to have, which is enough for a wait but not for a verdict.
func read(ctx context.Context, c *cluster.Cluster, name string, earlier *survey) (*survey, error) {
	s := &survey{Snapshot: cluster.NewSnapshot()}
	named := []string{name}
	first := []cluster.Query{s.Nodes.WantNamed(named), s.Reports.WantNamed(named), s.Records.WantEach("spec.nodeName", named), s.Pods.WantEach("spec.nodeName", named), s.Moves.Want()}
	if earlier == nil {
		first = slices.Concat(first, install.Want(s.Snapshot), []cluster.Query{s.Volumes.Want(), s.Slots.Want(client.HasLabels{disruption.SlotLabel})})
	} else {
		s.Deployments, s.DaemonSets = earlier.Deployments, earlier.DaemonSets
	}
	c.Load(ctx, first...)
	if err := s.gap(); err != nil {
		return nil, err
	}
	if s.node = s.Nodes.Named(name); s.node == nil {
		return nil, fmt.Errorf("there is no node %q", name)
	}
	s.installed, s.records = install.Find(s.Snapshot), s.unpackRecords()
	recorded, foreign := s.recordedNames()
	known := slices.Concat(s.ReportedVolumes(), recorded)
	if earlier != nil {
		c.Load(ctx, s.Volumes.WantNamed(slices.Concat(earlier.Volumes.Names(), known, foreign)))
	}
	if err := s.keepOwnVolumes(ctx, c, known); err != nil {
		return nil, err
	}
	s.readClaims(ctx, c)
	s.readAgents(ctx, c)
	s.disks = disks.Collect(s.Snapshot)
	return s, s.gap()
}

func (s *survey) gap() error {
	if gaps := s.Gaps(); len(gaps) > 0 {
		return &gaps[0]
	}
	if !s.Moves.Known() {
		return s.Moves.Gap
	}
	return nil
}

// keepOwnVolumes sets aside the PVs whose data is not on this node. It knows the volumes of other drivers for local disks too.
func (s *survey) keepOwnVolumes(ctx context.Context, c *cluster.Cluster, known []string) error {
	var own []corev1.PersistentVolume
	var everyNode *cluster.Snapshot
	for _, pv := range s.Volumes.Items {
		reach := placement.ReachOf(&pv)
		here := slices.Contains(known, pv.Name) || slices.Contains(reach.Nodes, s.node.Name) ||
			slices.Contains(reach.Hostnames, cmp.Or(s.node.Labels[corev1.LabelHostname], s.node.Name))
		switch {
		case here || fit.Ours(&pv) || pv.Spec.NodeAffinity == nil || !placement.Reaches(&pv, s.node):
		case pv.Spec.Local == nil && pv.Spec.HostPath == nil:
			here = placement.VolumePinned(&pv, s.node)
		default:
			// A disk that several nodes reach by their labels outlasts any one of them.
			if everyNode == nil {
				everyNode = cluster.NewSnapshot()
				if c.Load(ctx, everyNode.Nodes.Want()); !everyNode.Nodes.Known() {
					return everyNode.Nodes.Gap
				}
			}
			reaches := cluster.Reaches(&pv)
			here = everyNode.Nodes.Find(func(other *corev1.Node) bool { return other.Name != s.node.Name && reaches(other) }) == nil
		}
		if here {
			own = append(own, pv)
		} else {
			s.elsewhere = append(s.elsewhere, pv)
		}
	}
	s.Volumes.Items = own
	return nil
}

func (s *survey) readClaims(ctx context.Context, c *cluster.Cluster) {
	names := map[string][]string{}
	for _, pv := range s.Volumes.Items {
		if ref := pv.Spec.ClaimRef; ref != nil && ref.Namespace != "" && !released(&pv) {
			names[ref.Namespace] = append(names[ref.Namespace], ref.Name)
		}
	}
	for namespace, claims := range names {
		c.Load(ctx, s.Claims.WantNamed(claims, client.InNamespace(namespace)))
	}
}

// readAgents looks for the static provisioner even if the node has no PVs, since it may hold a volume that has none.
func (s *survey) readAgents(ctx context.Context, c *cluster.Cluster) {
	c.Load(ctx, disks.WithAgents(s.Snapshot)...)
	for _, w := range s.installed.Provisioners() {
		c.Load(ctx, s.WantProvisioners(w.Namespace, w.Selector, []string{s.node.Name}))
	}
	s.ExpectProvisioner(s.node.Name)
}

// claimOf returns the claim that is bound to a PV, or nil.
func (s *survey) claimOf(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	return s.Claims.Find(func(claim *corev1.PersistentVolumeClaim) bool {
		return pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == claim.UID && claim.Spec.VolumeName == pv.Name
	})
}

// movable lists the claims that must be moved, the largest first, as those have the fewest targets.
func (s *survey) movable() (all []*corev1.PersistentVolumeClaim) {
	volumes := slices.Clone(s.Volumes.Items)
	slices.SortStableFunc(volumes, func(a, b corev1.PersistentVolume) int {
		return b.Spec.Capacity.Storage().Cmp(*a.Spec.Capacity.Storage())
	})
	for _, pv := range volumes {
		if claim := s.claimOf(&pv); claim != nil && fit.Ours(&pv) && !moving.Staging(claim) && podOf(claim) == "" {
			all = append(all, claim)
		}
	}
	return all
}

// podOf names the pod of an ephemeral volume's claim, which goes when that pod is evicted. For any other claim it gives "".
func podOf(claim *corev1.PersistentVolumeClaim) string {
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "Pod" {
		return owner.Name
	}
	return ""
}

// evictable lists the running pods that a drain would evict.
func (s *survey) evictable() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.Pods.Items), func(pod corev1.Pod) bool { return stays(&pod) || fit.Ended(pod) })
}

// stays tells whether a pod belongs to its node, so that a drain leaves it.
func stays(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet" || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

func released(pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
}
