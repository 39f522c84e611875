package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/daemonjob/internal/workload"
	"nodekit.dev/nodekit/internal/node/disruption"
)

// counted reports whether the job's nodes need slots in the shared count.
func (p *planner) counted() bool { return p.Slots != nil && p.work != nil && p.work.Disruptive }

// slotOf returns the node's slot if it is this job's, and still counts.
func (p *planner) slotOf(n *node) *disruption.Slot {
	if slot := p.Slots[n.uid]; slot != nil && slot.Holder == p.Holder && n.object != nil && !disruption.Excluded(n.object) {
		return slot
	}
	return nil
}

func (p *planner) holds(node types.UID) bool {
	slot := p.Slots[node]
	return slot != nil && slot.Holder == p.Holder && slot.Active()
}

// sharedLimit selects the nodes that the job is for, also those that can't run it just now. It is nil unless the job is counted.
func (p *planner) sharedLimit(parallelism int) []*disruption.Limit {
	if !p.counted() {
		return nil
	}
	return []*disruption.Limit{{Name: "the parallelism of " + p.Holder.String(), Max: max(parallelism, 1), Selects: func(node *corev1.Node) bool {
		cause, lasting := p.work.Excludes(node)
		slot := p.Slots[node.UID]
		return !lasting && cause.Reason != v1alpha1.ReasonNotSelected || slot != nil && slot.Holder == p.Holder
	}}}
}

func (p *planner) request(node *corev1.Node, limits []*disruption.Limit, begun bool) disruption.Request {
	return disruption.Request{Node: node, Holder: p.Holder, Limits: limits, Begun: begun, AwaitHeartbeat: true, Pod: v1alpha1.PodName(p.Holder.Name, node.Name)}
}

// ask requests the node's slot if it needs one, and reports whether the node may start.
func (p *planner) ask(n *node, limits []*disruption.Limit) bool {
	if !p.counted() {
		return true
	}
	if !n.asked {
		n.asked, p.plan.Requests = true, append(p.plan.Requests, p.request(n.object, limits, false))
	}
	answer := p.Answers[n.uid]
	if answer.Message != "" {
		p.await(answer.Message, answer.Since)
	}
	return answer.Slot != nil && answer.Slot.Holder == p.Holder && (!answer.Begun || answer.Rechecked && answer.Message == "")
}

// keepForRetry keeps the slot under which the node failed. One that was given up, as in a pause, must be earned again.
// Other nodes may have gone down during the back-off, so a retry that is due is checked again.
func (p *planner) keepForRetry(n *node, limits []*disruption.Limit, due bool) {
	if slot := p.slotOf(n); slot != nil && slot.Active() && n.RetryAt != nil && slot.Since.Before(n.RetryAt.Time) {
		request := p.request(n.object, limits, true)
		request.Recheck = due
		n.asked, p.plan.Requests = true, append(p.plan.Requests, request)
	}
}

// likeliest picks the few nodes that may be canaries, as the shared count knows only the parallelism and would admit more.
func (p *planner) likeliest(queue []*node, wanted int, limits []*disruption.Limit) []*node {
	if !p.counted() {
		return queue
	}
	count := disruption.NewCount(p.Nodes, p.Slots)
	var granted, open, blocked []*node
	for _, n := range queue {
		switch {
		case p.holds(n.uid):
			granted = append(granted, n)
		case count.Blocker(p.request(n.object, limits, false), false).Message == "":
			open = append(open, n)
		default:
			blocked = append(blocked, n)
		}
	}
	return slices.Concat(granted, open, blocked)[:min(wanted, len(queue))]
}

// keepSlots asks for the slot of every node that may have a pod at work, even if the job is invalid, gone or another of its name.
func (p *planner) keepSlots() {
	if len(p.Slots) == 0 && !p.counted() {
		return
	}
	busy := map[types.UID]bool{}
	for _, pod := range p.Pods {
		if ticket, ours := workload.TicketOf(pod); ours && !Stopped(pod) && p.holds(ticket.NodeUID) {
			busy[ticket.NodeUID] = true
		}
	}
	for _, n := range p.nodes {
		if n.asked {
			delete(busy, n.uid)
		} else if n.Open != nil && (p.holds(n.uid) || p.counted() && !p.joining(n)) {
			busy[n.uid] = true
		}
	}
	for _, node := range p.Nodes {
		if busy[node.UID] {
			p.plan.Requests = append(p.plan.Requests, p.request(node, nil, true))
		}
	}
}

// awaitRecovery notes the nodes that have yet to get over the job's work, and reports whether any still has its slot.
func (p *planner) awaitRecovery() (recovering bool) {
	for _, n := range p.nodes {
		slot := p.slotOf(n)
		if slot == nil {
			continue
		}
		recovering = true
		if since := notReadySince(n.object); slot.Active() && !since.IsZero() && !slot.Before.NotReady {
			p.await(n.name+" went down at its work", since)
		} else if outage, _ := disruption.OutageOf(n.object, p.Slots); !slot.Active() {
			p.await(outage.Message, outage.Since)
		}
	}
	return recovering
}
