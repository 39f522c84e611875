package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// Staleness is why what a node's storage agent has said may no longer be true. It is empty if nothing shows that.
type Staleness string

// The causes. Each completes a sentence about the agent.
const (
	EarlierBoot Staleness = "has not reported since the node booted"
	AgentDown   Staleness = "has no Ready pod"
)

// agent is the operator's agent of a namespace on a node, or with no namespace the static provisioner.
type agent struct{ namespace, node string }

// WantAgents asks for the pods of the agents whose reports have been read.
// An agent writes only when something changes, so its pod is the only sign that its report is still kept up.
func (s *Snapshot) WantAgents() Query {
	return func(ctx context.Context, c *Cluster) {
		nodes := map[string][]string{}
		for _, r := range s.Reports.Items {
			nodes[r.Namespace] = append(nodes[r.Namespace], r.Name)
		}
		for namespace, names := range nodes {
			s.readAgents(ctx, c, namespace, names, client.InNamespace(namespace), client.MatchingLabels{"app": "diskmaker-manager"})
		}
	}
}

// WantProvisioners asks for the pods that one of the static provisioner's DaemonSets has on some nodes.
func (s *Snapshot) WantProvisioners(namespace string, pods *metav1.LabelSelector, nodes []string) Query {
	selector, _ := metav1.LabelSelectorAsSelector(pods) // The API server has validated it.
	return func(ctx context.Context, c *Cluster) {
		s.readAgents(ctx, c, "", nodes, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
	}
}

func (s *Snapshot) readAgents(ctx context.Context, c *Cluster, namespace string, nodes []string, among ...client.ListOption) {
	var pods List[corev1.Pod]
	pods.WantEach("spec.nodeName", nodes, among...)(ctx, c)
	if !pods.Known() {
		s.AgentsGap = pods.Gap
		return
	}
	ready := map[string]bool{}
	for i := range pods.Items {
		if lifecycle.AgentReady(&pods.Items[i]) {
			ready[pods.Items[i].Spec.NodeName] = true
		}
	}
	for _, node := range nodes {
		s.noteAgent(agent{namespace, node}, ready[node])
	}
}

// ExpectProvisioner makes a node's PVs stale unless a Ready pod of the static provisioner is found there.
func (s *Snapshot) ExpectProvisioner(node string) { s.noteAgent(agent{node: node}, false) }

func (s *Snapshot) noteAgent(a agent, ready bool) {
	if s.agents == nil {
		s.agents = map[agent]bool{}
	}
	s.agents[a] = s.agents[a] || ready
}

// Staleness judges a report. The node may be nil.
func (s *Snapshot) Staleness(r *report.NodeStorage, node *corev1.Node) Staleness {
	if node != nil && node.Status.NodeInfo.BootID != "" && r.Status.BootID != node.Status.NodeInfo.BootID {
		return EarlierBoot
	}
	return s.staleness(agent{r.Namespace, r.Name})
}

// ProvisionerStaleness judges what the static provisioner has noted on a node's PVs.
func (s *Snapshot) ProvisionerStaleness(node string) Staleness { return s.staleness(agent{node: node}) }

func (s *Snapshot) staleness(a agent) Staleness {
	if ready, sought := s.agents[a]; sought && !ready {
		return AgentDown
	}
	return ""
}
