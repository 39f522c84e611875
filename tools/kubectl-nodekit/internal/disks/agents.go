package disks

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
)

// WithAgents adds to some queries the pods of the agents behind the reports and PVs that they read. Collect can then tell which rows are stale.
func WithAgents(s *cluster.Snapshot, queries ...cluster.Query) []cluster.Query {
	return []cluster.Query{func(ctx context.Context, c *cluster.Cluster) {
		c.Load(ctx, queries...)
		s.WantAgents()(ctx, c)
		readProvisioners(ctx, c, s)
	}}
}

// readProvisioners finds the pods by way of their DaemonSets, because users' own manifests label them as they please.
func readProvisioners(ctx context.Context, c *cluster.Cluster, s *cluster.Snapshot) {
	var names, expected []string
	nodes := s.IndexNodes()
	for i := range s.Volumes.Items {
		if pv := &s.Volumes.Items[i]; madeByProvisioner(pv) {
			name, _ := nodes.NodeOf(pv)
			names = append(names, name)
			// Only nodekit writes this annotation, so the PV has had an agent even if no DaemonSet is left.
			if metav1.HasAnnotation(pv.ObjectMeta, volumekeys.IdentityAnnotation) {
				expected = append(expected, name)
			}
		}
	}
	if names == nil {
		return
	}
	workloads := cluster.NewSnapshot()
	workloads.DaemonSets.Want()(ctx, c)
	if !workloads.DaemonSets.Known() {
		s.AgentsGap = workloads.DaemonSets.Gap
		return
	}
	for _, w := range install.Find(workloads).Provisioners() {
		s.WantProvisioners(w.Namespace, w.Selector, names)(ctx, c)
	}
	if s.AgentsGap != nil {
		return
	}
	for _, name := range expected {
		s.ExpectProvisioner(name)
	}
}

func madeByProvisioner(pv *corev1.PersistentVolume) bool {
	return strings.HasPrefix(pv.Annotations[volumekeys.ProvisionedByAnnotation], "local-volume-provisioner-") && !cluster.MadeByOperator(pv)
}
