package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/internal/wording"
)

// Outage is a node that is out of service.
type Outage struct {
	Node *corev1.Node
	// Message names the node and the cause.
	Message string
	// Since is zero where Kubernetes keeps no time, as for a cordon.
	Since time.Time
	// Active is set while a component is at work on the node, and Unattended if that component has stopped.
	Active, Unattended bool
}

// Cause is the Message without the node's name.
func (o Outage) Cause() string { return strings.TrimPrefix(o.Message, o.Node.Name+" ") }

// OutageOf tells whether a node is out of service, whoever took it out. A joining node has yet to serve, and so counts only while it has a slot.
func OutageOf(node *corev1.Node, slots Slots) (Outage, bool) {
	o := Outage{Node: node}
	switch slot := slots[node.UID]; {
	case Excluded(node):
		return o, false
	case slot != nil && slot.Active():
		o.Message, o.Since, o.Active, o.Unattended = slot.held(), slot.Since, true, slot.Unattended
	case slot != nil:
		o.Message, o.Since = "is recovering from "+slot.Holder.String(), slot.Released
		if slot.WaitingFor != "" {
			o.Message += " (" + slot.WaitingFor + ")"
		}
	case lifecycle.Preparing(node):
		return o, false
	case !lifecycle.Ready(node):
		ready, _ := lifecycle.ReadyCondition(node)
		o.Message, o.Since = "is not Ready", ready.LastTransitionTime.Time
	case Leaving(node):
		o.Message = "is being emptied for termination"
	case node.Spec.Unschedulable:
		o.Message = "is cordoned"
	default:
		return o, false
	}
	o.Message = node.Name + " " + o.Message
	return o, true
}

// Outages lists the nodes that are out of service, by name.
func Outages(nodes []*corev1.Node, slots Slots) []Outage {
	var all []Outage
	for _, node := range nodes {
		if o, out := OutageOf(node, slots); out {
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b Outage) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return all
}

// Leaving tells whether the termination handler or an autoscaler is taking the node away.
func Leaving(node *corev1.Node) bool {
	_, leaving := lifecycle.Leaving(node)
	return leaving || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(placement.LeavingTaints, t.Key) })
}

// Limit is how many of some nodes may be out of service at once.
type Limit struct {
	// Name is for messages, as in "the maxUnavailable of NodeConfig databases".
	Name    string
	Max     int
	Selects func(*corev1.Node) bool
	// OnlyHeldBy, if set, has the limit count only the nodes on which this holder is at work.
	OnlyHeldBy Holder
}

// MaxUnavailable reads a count or a percentage. It rounds down, and gives at least 1, also for nil.
func MaxUnavailable(value *intstr.IntOrString, nodes int) int {
	// An unset or invalid value gives zero.
	most, _ := intstr.GetScaledValueFromIntOrPercent(value, nodes, false)
	return max(most, 1)
}

// controlPlane binds all planned work, since etcd's members are replicas that no budget protects.
var controlPlane = &Limit{Name: "the limit for control-plane nodes", Max: 1, Selects: ControlPlane}

// ControlPlane tells whether the node has the label of a control-plane node.
func ControlPlane(node *corev1.Node) bool {
	_, found := node.Labels["node-role.kubernetes.io/control-plane"]
	return found
}

// Blocker is why a node can't be taken yet. Its Message is empty if it can.
type Blocker struct {
	// Message names what is in the way.
	Message string
	// Since is when the wait last moved.
	Since time.Time
	// LimitReached is set if what is in the way is a Limit.
	LimitReached bool
}

// StallsAt is when the wait comes to need a person.
func (b Blocker) StallsAt() time.Time { return b.Since.Add(StalledAfter) }

// Advice says what a person can do about a blocker that has stalled.
const Advice = "if a node or a pod is down for good, give it the label " + ExcludeLabel + "=true"

// Count decides from Nodes and slots alone, and reads nothing.
type Count struct {
	Slots   Slots
	Outages []Outage

	// counted has the outages that each limit selects, so that a long queue of nodes shares that work.
	counted map[*Limit][]Outage
	// inService has what each limit says to the nodes that are in service, which is the same for them all.
	inService map[*Limit]Blocker
}

// NewCount counts the nodes that are out of service.
func NewCount(nodes []*corev1.Node, slots Slots) *Count {
	return &Count{Slots: slots, Outages: Outages(nodes, slots), counted: map[*Limit][]Outage{}, inService: map[*Limit]Blocker{}}
}

// Blocker says what keeps a request from its node. idle means that the node is cordoned, and runs no workload.
func (c *Count) Blocker(r Request, idle bool) Blocker {
	node, slot := r.Node, c.Slots[r.Node.UID]
	switch {
	case Excluded(node):
		return Blocker{Message: node.Name + " has the label " + ExcludeLabel}
	case Leaving(node):
		return Blocker{Message: node.Name + " is being emptied for termination"}
	case slot != nil && slot.Active():
		return Blocker{Message: node.Name + " " + slot.held(), Since: slot.Since}
	}
	return c.OverLimit(r, idle, slot != nil && slot.PodsDown)
}

// OverLimit is Blocker for the limits alone, and so also serves a node whose slot the request has. podsDown means that earlier work has left its pods down.
func (c *Count) OverLimit(r Request, idle, podsDown bool) Blocker {
	node := r.Node
	limits := r.Limits
	var counts func(Outage) bool
	switch {
	// Work on a node that is down takes nothing more away, and may be its cure. It waits only for other work.
	// A released slot alone does not show that, since it may never have been used.
	case !lifecycle.Ready(node), podsDown && !ControlPlane(node):
		counts = func(o Outage) bool { return o.Active }
	// A drained node serves nothing either, unless it runs etcd. It also waits for the nodes that work has left unwell, so that bad work stops.
	case idle && !ControlPlane(node):
		counts = func(o Outage) bool { return c.Slots[o.Node.UID] != nil }
	}
	if ControlPlane(node) {
		limits = append(slices.Clip(limits), controlPlane)
	}
	for _, limit := range limits {
		if b := c.exceeds(limit, node, counts); b.Message != "" {
			return b
		}
	}
	return Blocker{}
}

// exceeds leaves out the node's own outage, and those that counts refuses, if that is set.
func (c *Count) exceeds(limit *Limit, node *corev1.Node, counts func(Outage) bool) Blocker {
	selected, found := c.counted[limit]
	if !found {
		selected = slices.DeleteFunc(slices.Clone(c.Outages), func(o Outage) bool {
			held := o.Active && c.Slots[o.Node.UID].Holder == limit.OnlyHeldBy
			return limit.OnlyHeldBy != (Holder{}) && !held || !limit.Selects(o.Node)
		})
		c.counted[limit] = selected
	}
	own := func(o Outage) bool { return o.Node.UID == node.UID }
	if counts != nil || slices.ContainsFunc(selected, own) {
		return limit.blocker(slices.DeleteFunc(slices.Clone(selected), func(o Outage) bool { return own(o) || counts != nil && !counts(o) }))
	}
	if _, known := c.inService[limit]; !known {
		c.inService[limit] = limit.blocker(selected)
	}
	return c.inService[limit]
}

func (l *Limit) blocker(outages []Outage) (b Blocker) {
	if len(outages) < l.Max {
		return Blocker{}
	}
	b.LimitReached = true
	var causes []string
	for _, o := range outages {
		causes = append(causes, o.Message)
		// While one of the slots keeps changing hands the work goes on, so the newest outage gives the age.
		b.Since = timing.Latest(b.Since, o.Since)
	}
	b.Message = fmt.Sprintf("%s (%d) is used up: %s", l.Name, l.Max, wording.List(causes, "; ", 3))
	return b
}
