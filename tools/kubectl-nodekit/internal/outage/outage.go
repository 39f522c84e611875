// Package outage says which nodes are out of service, and which Maintenances need a person.
package outage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// Want asks for the slots and the Maintenances. The slots are found by their label, since their namespace is a setting.
func Want(s *cluster.Snapshot) []cluster.Query {
	return []cluster.Query{s.Slots.Want(client.HasLabels{disruption.SlotLabel}), s.Maintenances.Want()}
}

// Slots decodes those that could be read.
func Slots(s *cluster.Snapshot) disruption.Slots {
	return disruption.SlotsOf(cluster.Pointers(s.Slots.Items))
}

// Describe is the finding for a node that is out of service. It is a problem once it has lasted as long as the controllers wait.
func Describe(s *cluster.Snapshot, o disruption.Outage) finding.Finding {
	f := finding.New(finding.Waiting, "OutOfService", "Out of service, which counts against the limits on planned work: %s", phrase.Sentence(o.Message))
	if o.Since.IsZero() {
		return f
	}
	f = f.With("This began " + phrase.When(o.Since, s.Now) + ".")
	switch {
	case o.Unattended:
		f.Severity = finding.Problem
		f = adviseUnattended(s, f, o)
	case s.Now.Sub(o.Since) < disruption.StalledAfter:
	// Work may well take that long, so this is no problem in itself.
	case o.Active:
		f = f.Do("If the component that holds it has been uninstalled, free its slot.", freeSlot(s, o))
	default:
		f.Severity = finding.Problem
		f = f.Do(fmt.Sprintf("Bring it back. Or, %s.", disruption.Advice), phrase.Kubectl("label", "node", o.Node.Name, disruption.ExcludeLabel+"=true"))
	}
	return f
}

func ownedBy(object metav1.Object, node *corev1.Node) bool {
	owners := object.GetOwnerReferences()
	return len(owners) > 0 && owners[0].UID == node.UID
}
