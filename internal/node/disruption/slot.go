// Package disruption keeps the one count of nodes that are out of service, which every component's planned work obeys.
//
// Whoever means to disrupt a node first takes its slot, which is a Lease. The slot stays after the work has ended, until
// the node and the workloads that it disturbed have recovered. Every component looks after every such slot, so none has to be installed.
package disruption

import (
	"encoding/json"
	"path"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// SlotLabel is on the Leases that are slots.
	SlotLabel = "nodekit.dev/disruption"
	// ExcludeLabel, with the value "true", says that a Node or a pod is down for good. Nothing waits for it, and no work starts on such a node.
	ExcludeLabel = "nodekit.dev/exclude-from-disruption-limits"
	// StalledAfter is how long one blocker may last before a person is told.
	StalledAfter = 30 * time.Minute

	recordAnnotation = "nodekit.dev/disruption.v1"
)

// Excluded tells whether a Node or a pod has the ExcludeLabel.
func Excluded(object metav1.Object) bool { return object.GetLabels()[ExcludeLabel] == "true" }

// Holder is the object for which a node is disrupted.
type Holder struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (h Holder) String() string { return h.Kind + " " + path.Join(h.Namespace, h.Name) }

// covers tells whether other is h, or is of h's kind if h has no name.
func (h Holder) covers(other Holder) bool { return h == other || h.Name == "" && h.Kind == other.Kind }

// Slot is one node's place in the count.
type Slot struct {
	Node    string    `json:"node"`
	NodeUID types.UID `json:"nodeUID"`
	Holder  Holder    `json:"holder"`
	// Since is when the node was taken, and Released when the holder's work ended. Released is zero until then.
	Since    time.Time `json:"since"`
	Released time.Time `json:"released,omitzero"`
	// WaitingFor is what keeps a released slot from being freed.
	WaitingFor string `json:"waitingFor,omitempty"`
	// PodsDown is set while what it waits for is one of the node's own pods.
	PodsDown bool `json:"podsDown,omitempty"`

	// AwaitsHeartbeat is set until kubelet has been heard from after the work. Heartbeat is the last renewal of its Lease that doesn't count.
	AwaitsHeartbeat bool      `json:"awaitsHeartbeat,omitempty"`
	Heartbeat       time.Time `json:"heartbeat,omitzero"`
	// LastReady is when one of the node's pods had last turned Ready by then. Only kubelet can report a later one.
	LastReady time.Time `json:"lastReady,omitzero"`
	// Resumed is set once kubelet has come back from a silence.
	Resumed bool `json:"resumed,omitempty"`

	// Leader is the Lease that the holder's controller renews while it runs, if it has one. Unattended is set once that has stopped.
	Leader     leaseKey `json:"leader,omitzero"`
	Unattended bool     `json:"unattended,omitempty"`
	// Pod is the request's.
	Pod string `json:"pod,omitempty"`

	Before Baseline `json:"before"`

	lease *coordinationv1.Lease
}

// leaseKey is a NamespacedName as it is stored.
type leaseKey struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Active tells whether the holder is still at work on the node.
func (s *Slot) Active() bool { return s.Released.IsZero() }

// Slots are keyed by the UID of their Node, so a deleted Node's slot counts for nothing.
type Slots map[types.UID]*Slot

// SlotsOf reads Leases, and skips those that are no slots.
func SlotsOf(leases []*coordinationv1.Lease) Slots {
	slots := make(Slots, len(leases))
	for _, lease := range leases {
		if slot := slotOf(lease); slot != nil {
			slots[slot.NodeUID] = slot
		}
	}
	return slots
}

func slotOf(lease *coordinationv1.Lease) *Slot {
	if lease == nil || lease.Labels[SlotLabel] == "" || len(lease.OwnerReferences) == 0 {
		return nil
	}
	slot, owner := &Slot{}, lease.OwnerReferences[0]
	if json.Unmarshal([]byte(lease.Annotations[recordAnnotation]), slot) != nil || slot.NodeUID != owner.UID {
		// A record that can't be read is no proof that the node is well.
		slot = &Slot{Node: owner.Name, NodeUID: owner.UID, Holder: Holder{"the unreadable Lease", lease.Namespace, lease.Name}, Since: lease.CreationTimestamp.Time}
	}
	slot.lease = lease
	return slot
}

// leaseName has part of the UID, so that a Node which registers again does not inherit a slot.
func leaseName(node string, uid types.UID) string {
	return "disruption-" + strings.TrimRight(node[:min(len(node), 200)], ".-") + "-" + string(uid[:min(len(uid), 8)])
}

// toLease returns the Lease to write. Its Node owns it, so that the two are deleted together.
func (s *Slot) toLease() *coordinationv1.Lease {
	record, _ := json.Marshal(s) // Its fields always encode.
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:            leaseName(s.Node, s.NodeUID),
		Labels:          map[string]string{SlotLabel: "slot"},
		Annotations:     map[string]string{recordAnnotation: string(record)},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: corev1.SchemeGroupVersion.Version, Kind: "Node", Name: s.Node, UID: s.NodeUID}},
	}}
	if s.lease != nil {
		lease.UID, lease.ResourceVersion = s.lease.UID, s.lease.ResourceVersion
	}
	holder := s.Holder.String()
	if !s.Active() {
		holder += " (recovering)"
	}
	// The time of renewal makes every write a new version, which the check after a write relies on.
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, AcquireTime: &metav1.MicroTime{Time: s.Since}, RenewTime: new(metav1.NowMicro())}
	return lease
}
