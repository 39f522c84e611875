package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
)

const (
	defaultDrainSeconds  = 3600
	defaultRebootSeconds = 1200
)

// advance takes the node's run one step along.
func (n *node) advance() {
	run := n.spec.Run
	m := n.of(run)
	// The slot is given up only once the uncordon is on record.
	if run.Step != v1alpha1.StepRecovering && !disruption.Excluded(n.Node) {
		n.requestedBy, n.request = m.Name, len(n.plan.Requests)
		n.plan.Requests = append(n.plan.Requests, disruption.Request{Node: n.Node, Holder: m.holder(), Begun: true, AwaitHeartbeat: m.endsWithJob()})
	}
	if run.Failure != nil && !m.gone && run.Failure.Retry != m.Spec.Retry {
		run.Failure, run.ID, run.Since = nil, digest(run.ID, m.Spec.Retry), n.now()
		// Pods may have come during the halt.
		if run.Step == v1alpha1.StepAfterDrain {
			n.enter(v1alpha1.StepDraining)
		}
		return
	}
	run.Message = wording.Clip(n.takeStep(m, run))
	if run.Failure != nil {
		m.halt = cmp.Or(m.halt, run.Failure)
	}
}

// takeStep returns what the node is waiting for.
func (n *node) takeStep(m *maintenance, run *v1alpha1.Run) string {
	// The agent may already be rebooting the node, and pods must not return to it before that is over.
	rebooting := n.spec.Reboot != nil && !disruption.Excluded(n.Node)
	switch {
	case run.Step == v1alpha1.StepRecovering:
		return n.recover(m, run)
	case run.Step == v1alpha1.StepUncordoning:
		if n.edited == nil {
			n.enter(v1alpha1.StepRecovering)
		}
		return ""
	case !rebooting && (m.gone || disruption.Excluded(n.Node) || disruption.Leaving(n.Node) && !n.rebooted()):
		n.giveBack(m, true)
		return ""
	case run.Step == v1alpha1.StepRebooting:
		return n.reboot(m, run)
	case run.Failure != nil:
		return run.Failure.Message
	// A step goes on only while the Node shows it, so an uncordon by someone else is undone first.
	case n.edited != nil:
		return run.Message
	// An interrupted run has seen to the reboot, and only the jobs after it are left. They expect an empty node.
	case run.Step == v1alpha1.StepCordoning && n.rebooted():
		n.enter(v1alpha1.StepDraining)
		return ""
	case run.Step == v1alpha1.StepCordoning:
		n.enter(v1alpha1.StepBeforeDrain)
		return ""
	case run.Step == v1alpha1.StepDraining:
		waiting := n.empty(m, seconds(m.Spec.Drain.DelaySeconds))
		if waiting == "" && n.rebooted() {
			n.enter(v1alpha1.StepAfterReboot)
		} else if waiting == "" {
			n.enter(v1alpha1.StepAfterDrain)
		}
		return waiting
	}
	return n.awaitJobs(m, run)
}

func (n *node) enter(step v1alpha1.Step) { n.spec.Run.Step, n.spec.Run.Since = step, n.now() }

func (n *node) fail(m *maintenance, reason, message string) string {
	n.spec.Run.Failure = &v1alpha1.MaintenanceHalt{Node: n.Name, Reason: reason, Message: wording.Clip(message), Retry: m.Spec.Retry}
	return message
}

// giveBack ends the work on the node. An abandoned run leaves the node due.
func (n *node) giveBack(m *maintenance, abandoned bool) {
	run := n.spec.Run
	n.enter(v1alpha1.StepUncordoning)
	run.Abandoned, n.spec.Reboot = abandoned, nil
	n.spec.Interrupted = slices.DeleteFunc(n.spec.Interrupted, func(i v1alpha1.InterruptedRun) bool { return i.MaintenanceUID == m.UID })
	switch {
	case !abandoned:
		n.spec.Done = append(n.spec.Done, v1alpha1.FinishedRun{MaintenanceUID: m.UID, Run: run.ID, Retry: m.Spec.Retry})
	// A sentinel tells by itself whether the node still needs a reboot.
	case run.BootID != "" && m.Spec.Sentinel == nil:
		n.spec.Interrupted = append(n.spec.Interrupted, v1alpha1.InterruptedRun{MaintenanceUID: m.UID, BootID: run.BootID})
	}
}

func (n *node) awaitJobs(m *maintenance, run *v1alpha1.Run) string {
	waiting, failed := n.jobs(m)
	switch {
	case failed != "":
		// After the drain, a job that failed may have left the node unfit for its workloads, so it stays cordoned.
		if run.Step == v1alpha1.StepBeforeDrain {
			n.giveBack(m, true)
		}
		return n.fail(m, v1alpha1.ReasonJobFailed, failed)
	case waiting != "":
		return waiting
	case run.Step == v1alpha1.StepBeforeDrain:
		n.enter(v1alpha1.StepDraining)
	case run.Step == v1alpha1.StepAfterDrain && m.Spec.Reboot != nil:
		n.enter(v1alpha1.StepRebooting)
		run.BootID = n.Status.NodeInfo.BootID
	case run.Step == v1alpha1.StepAfterDrain:
		// With no reboot, the jobs that come after one still have their turn.
		n.enter(v1alpha1.StepAfterReboot)
	case !lifecycle.Ready(n.Node):
		return "waiting for the node to be Ready"
	default:
		n.giveBack(m, false)
	}
	return ""
}

// empty waits out a delay and the blockers, and then drains the node. It returns "" once that is done, and gives the node back if it takes too long.
func (n *node) empty(m *maintenance, delay time.Duration) string {
	run := n.spec.Run
	if delay > 0 && !n.reached(run.Since.Add(delay+time.Second)) {
		return fmt.Sprintf("waiting out the delay of %s", delay)
	}
	waiting := n.drain(m)
	timeout := seconds(cmp.Or(m.Spec.Drain.TimeoutSeconds, defaultDrainSeconds))
	if waiting != "" && n.reached(run.Since.Add(delay+timeout)) {
		n.giveBack(m, true)
		return n.fail(m, v1alpha1.ReasonDrainTimedOut, fmt.Sprintf("the node was given back after %s; %s", timeout, waiting))
	}
	return waiting
}

// drain starts the drain or keeps it running, unless something is in the way. It returns what the node is waiting for.
func (n *node) drain(m *maintenance) (waiting string) {
	run := n.spec.Run
	drain := drains.Drain{
		Node: n.Name, ID: run.ID + string(run.Step), PodSelector: m.Spec.Drain.PodSelector, Grace: seconds(m.Spec.Drain.GracePeriodSeconds), RunsJobs: len(m.hooks) > 0,
	}
	report, running := n.Drains[drain]
	if !running || report.Empty && run.Step == v1alpha1.StepRebooting {
		last := n.lastBlocker(m)
		waiting = n.blocked(m, last)
		// A drain that has ended sees no new pod, so one that a blocker has outlasted is made again.
		if waiting != "" && (!running || last.Message != "" || n.Answers[n.UID].Message != "") {
			return waiting
		}
	}
	if !run.DrainBegun {
		run.DrainBegun = true
		return "draining the node"
	}
	n.plan.Drains = append(n.plan.Drains, drain)
	if !report.Empty {
		if report.WaitingFor == "" {
			return "looking for pods to evict"
		}
		return "draining the node: " + report.WaitingFor
	}
	return waiting
}

// recheck asks again about the other nodes and replicas. One may have failed during the jobs, the delay or the drain.
// Once the drain has begun, maxUnavailable is left out, as the quickest way back into service is then to finish.
func (n *node) recheck(m *maintenance) string {
	request := &n.plan.Requests[n.request]
	request.Recheck = true
	if !n.spec.Run.DrainBegun {
		request.Limits = []*disruption.Limit{n.limitOf(m)}
	}
	if answer := n.Answers[n.UID]; answer.Rechecked {
		return answer.Message
	}
	return n.checking("the other nodes")
}

// checking is the message while a look is under way. That takes only a moment, so a message that is stored stays, and costs no write.
func (n *node) checking(what string) string { return cmp.Or(n.spec.Run.Message, "checking "+what) }

func (n *node) rebooted() bool {
	before, now := n.spec.Run.BootID, n.Status.NodeInfo.BootID
	return before != "" && now != "" && before != now
}

// reboot asks for one reboot, of the boot in which the step began, and waits for the node to return.
func (n *node) reboot(m *maintenance, run *v1alpha1.Run) string {
	options := ptr.Deref(m.Spec.Reboot, v1alpha1.Reboot{})
	timeout := seconds(cmp.Or(options.TimeoutSeconds, defaultRebootSeconds))
	refusal := n.report.RebootFailure
	switch asked := n.spec.Reboot; {
	// A node that returns late is finished too, though the halt stands.
	case n.rebooted() && lifecycle.Ready(n.Node):
		run.Failure, n.spec.Reboot = nil, nil
		n.enter(v1alpha1.StepAfterReboot)
		return ""
	case run.Failure != nil:
		return run.Failure.Message
	case asked != nil && !n.rebooted() && refusal != nil && refusal.ID == asked.ID:
		n.spec.Reboot = nil
		return n.fail(m, v1alpha1.ReasonRebootFailed, refusal.Message)
	// Someone has uncordoned the node, so it has to be drained again first. The cordon would hide that, and so waits until the request is withdrawn.
	case asked != nil && !n.rebooted() && !n.Spec.Unschedulable:
		n.spec.Reboot, run.Since, n.edited = nil, n.now(), nil
		return ""
	case asked == nil && !n.rebooted() && (lifecycle.Ready(n.Node) || n.agentUp()):
		return n.askForReboot(m, run, options)
	case !n.reached(run.Since.Add(timeout)):
		return "waiting for the node to reboot and be Ready"
	}
	n.spec.Reboot = nil
	if lifecycle.Ready(n.Node) {
		return n.fail(m, v1alpha1.ReasonRebootFailed, fmt.Sprintf("the node has not rebooted within %s; check its nodekit-nodecfg-agent pod", timeout))
	}
	return n.fail(m, v1alpha1.ReasonNodeNotReturned, fmt.Sprintf("the node is not Ready %s after its reboot was due", timeout))
}

func (n *node) agentUp() bool {
	_, down := n.AgentsDown[n.Name]
	return !down
}

// askForReboot checks again what the drain checked. Time has passed since, in which pods may have come and alerts fired.
func (n *node) askForReboot(m *maintenance, run *v1alpha1.Run, options v1alpha1.Reboot) string {
	switch {
	case m.Spec.Reboot == nil:
		n.enter(v1alpha1.StepAfterReboot)
		return ""
	case run.BootID == "":
		n.giveBack(m, true)
		return n.fail(m, v1alpha1.ReasonRebootFailed, "the Node reports no boot ID, by which its reboot could be told")
	case n.edited != nil:
		return run.Message
	}
	if waiting := n.empty(m, seconds(options.DelaySeconds)); waiting != "" {
		return waiting
	}
	n.spec.Reboot, run.Since = &v1alpha1.RebootRequest{ID: run.ID, BootID: run.BootID, Command: options.Command}, n.now()
	return "waiting for the node to reboot and be Ready"
}

// recover ends the run once the slot is free, which it is when the node's workloads are whole.
func (n *node) recover(m *maintenance, run *v1alpha1.Run) string {
	switch slot := n.Slots[n.UID]; {
	case m.gone:
	case run.Failure != nil && m.Status.Halt == nil:
		return run.Failure.Message // The halt must be on record before its cause is forgotten.
	case slot != nil && !disruption.Excluded(n.Node):
		return "waiting for the node to recover: " + cmp.Or(slot.WaitingFor, "its workloads are being checked")
	}
	n.spec.Run = nil
	return ""
}
