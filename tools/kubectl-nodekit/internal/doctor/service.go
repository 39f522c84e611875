package doctor

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/kube/status"
	"nodekit.dev/nodekit/internal/node/disruption"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// outages finds the nodes that planned work waits for.
func outages(s *cluster.Snapshot, in install.Installation) (found []finding.Finding) {
	slots, excluded := outage.Slots(s), []string{}
	bySeverity := map[finding.Severity][]disruption.Outage{}
	for i := range s.Nodes.Items {
		node := &s.Nodes.Items[i]
		o, out := disruption.OutageOf(node, slots)
		switch f, unattended := outage.Unattended(s, in, o, slots[node.UID]); {
		case unattended:
			found = append(found, f)
		case out:
			severity := outage.Describe(s, o).Severity
			bySeverity[severity] = append(bySeverity[severity], o)
		case disruption.Excluded(node):
			excluded = append(excluded, node.Name)
		}
	}
	for _, group := range []struct {
		severity finding.Severity
		lead     string
	}{{finding.Problem, "Long out of service"}, {finding.Waiting, "Out of service"}} {
		if all := bySeverity[group.severity]; all != nil {
			f := finding.New(group.severity, "OutOfService", "%s, and counting against the limits on planned work: %s.", group.lead, phrase.Count(len(all), "node"))
			for _, o := range all {
				f = f.With(o.Message)
			}
			found = append(found, f.Do("See why, and what would help.", phrase.Nodekit("explain", "node", all[0].Node.Name)))
		}
	}
	found = verdict(found, "InService", "which nodes are out of service", "No node is out of service.", s.Nodes.Gap, s.Slots.Gap)
	if len(excluded) > 0 {
		found = append(found, finding.New(finding.Note, "Excluded", "Excluded from the limits on planned work: %s.", phrase.Some(excluded)))
	}
	return append(found, verdict(outage.Troubles(s), "", "whether a Maintenance has halted", "", s.Maintenances.Gap)...)
}

// pressures finds the nodes that are Ready, and yet evict pods or can't run them.
func pressures(s *cluster.Snapshot) []finding.Finding {
	var nodes group
	for i := range s.Nodes.Items {
		node := &s.Nodes.Items[i]
		for _, c := range cluster.Pressures(node) {
			nodes.add(node.Name+": "+phrase.Cause(string(c.Type), c.Message), phrase.Nodekit("explain", "node", node.Name))
		}
	}
	return nodes.finding(finding.Problem, "NodePressure", "Some nodes may evict pods or take no new ones.")
}

// degraded finds the NodeConfigs and DaemonJobs that say that they need a person.
func degraded(s *cluster.Snapshot) []finding.Finding {
	var objects group
	for _, config := range s.Configs.Items {
		if c := status.Find(config.Status.Conditions, nodecfg.ConditionDegraded); c.Status == metav1.ConditionTrue {
			objects.add("NodeConfig "+config.Name+": "+phrase.Cause(c.Reason, c.Message), phrase.Kubectl("describe", "nodeconfig", config.Name))
		}
	}
	for _, job := range s.Jobs.Items {
		for _, kind := range []string{jobs.ConditionDegraded, jobs.ConditionFailed} {
			if c := job.Status.Condition(kind); job.Status.Is(kind) {
				objects.add("DaemonJob "+job.Namespace+"/"+job.Name+": "+phrase.Cause(c.Reason, c.Message), phrase.Kubectl("-n", job.Namespace, "describe", "daemonjob", job.Name))
			}
		}
	}
	found := objects.finding(finding.Problem, "Degraded", "Some planned work has failed or can't go on.")
	return verdict(found, "", "whether NodeConfigs and DaemonJobs can go on", "", s.Configs.Gap, s.Jobs.Gap)
}
