package outage

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/node/disruption"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// components has the component that acts for each kind of holder.
var components = map[string]install.Component{
	jobs.Kind: install.DaemonJob, nodecfg.NodeConfigKind: install.Nodecfg, nodecfg.MaintenanceKind: install.Nodecfg,
	move.Kind: install.Operator, "the termination handler": install.NTH,
}

// Unattended is the finding for a node whose slot no controller will release, if it is such a node.
// A slot is marked only by another component that runs, so this also looks for the holder's Deployment.
func Unattended(s *cluster.Snapshot, in install.Installation, o disruption.Outage, slot *disruption.Slot) (finding.Finding, bool) {
	if !o.Active {
		return finding.Finding{}, false
	}
	kind, _, _ := strings.Cut(slot.Holder.Kind, ".") // A DaemonJob of another API group has that as a suffix.
	component, known := components[kind]
	deployed := slices.ContainsFunc(in.Of(component), func(w install.Workload) bool { return w.Kind == "Deployment" })
	var cause string
	switch {
	case known && in.Known && !deployed:
		cause = string(component) + " has no Deployment"
	case o.Unattended:
		cause = "its controller has stopped"
	default:
		return finding.Finding{}, false
	}
	f := finding.New(finding.Problem, "SlotUnattended", "The slot of %s is held by %s, but %s. Other planned work may wait for it.", o.Node.Name, slot.Holder, cause)
	return adviseUnattended(s, f, o), true
}

func adviseUnattended(s *cluster.Snapshot, f finding.Finding, o disruption.Outage) finding.Finding {
	return f.Do("Start that controller again, and it finishes the work. If it is gone for good, wait until no work runs on the node, bring the node and its pods back, and then free the slot.",
		freeSlot(s, o))
}

// freeSlot is the command that deletes the slot of a node on which work is Active.
func freeSlot(s *cluster.Snapshot, o disruption.Outage) string {
	lease := s.Slots.Find(func(l *coordinationv1.Lease) bool { return ownedBy(l, o.Node) })
	return phrase.Kubectl("-n", lease.Namespace, "delete", "lease", lease.Name)
}
