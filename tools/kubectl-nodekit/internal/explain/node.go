package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/status"
)

// ReadNode explains a node, or what is left of one.
func ReadNode(ctx context.Context, c *cluster.Cluster, name string) (Explanation, error) {
	s, named := cluster.NewSnapshot(), cluster.Named(name)
	s.JobKinds = c.JobKinds
	node := corev1.Node{}
	found, err := c.Get(ctx, client.ObjectKey{Name: name}, &node)
	if err != nil {
		return Explanation{}, err
	}
	queries := []cluster.Query{s.Classes.Want(), s.Results.Want(client.MatchingFields{"spec.node": name})}
	if _, leaving := lifecycle.Leaving(&node); leaving {
		queries = append(queries, s.Pods.Want(client.MatchingFields{"spec.nodeName": name}))
	}
	if lifecycle.Preparing(&node) {
		queries = append(queries, install.Want(s)...)
	}
	if found {
		s.Nodes.Items = []corev1.Node{node}
		queries = append(queries, s.WantNodeStorage([]string{name}), s.ConfigStates.Want(named), s.MaintenanceStates.Want(named), s.WantJobs(), s.Moves.Want())
		queries = append(queries, outage.Want(s)...)
	} else {
		// Its PVs may name it by a hostname that another Node has now.
		queries = append(queries, s.WantHosts([]string{name}), s.WantVolumesOn([]string{name}), s.Terminations.Want())
	}
	c.Load(ctx, disks.WithAgents(s, queries...)...)
	if state := s.ConfigStates.Named(name); state != nil && state.Spec.Progress.Reason == nodecfg.ReasonAwaitingTurn {
		c.Load(ctx, s.Configs.Want())
	}
	return Node(s, name)
}

// Node explains a node by its name.
func Node(s *cluster.Snapshot, name string) (Explanation, error) {
	q, subject := inquire(s), Subject{Kind: "Node", Name: name}
	q.disks = slices.DeleteFunc(q.disks, func(d disks.Disk) bool { return d.Node != name })
	node := q.nodes.Named(name)
	if node == nil {
		q.deletedNode(name)
		if !slices.ContainsFunc(q.found, func(f finding.Finding) bool { return f.Severity != finding.Unknown }) {
			return Explanation{}, fmt.Errorf("there is no node %q", name)
		}
		return q.conclude(subject, fmt.Sprintf("Node %s no longer exists.", name)), nil
	}
	if why, down := cluster.NotReady(node); down {
		severity := finding.Problem
		if lifecycle.Preparing(node) {
			severity = finding.Waiting
		}
		q.add(finding.New(severity, nodeNotReady, "It is not Ready: %s", phrase.Sentence(why)))
	}
	q.add(Pressures(node)...)
	q.gate(node)
	q.departure(node)
	q.retirement(node)
	q.cordon(node)
	out := q.service(node)
	q.maintenance(node)
	q.configuration(node)
	q.jobs(func(r *results.DaemonJobResult) bool { return r.Spec.NodeUID == node.UID })
	q.jobBlockers(node)
	q.storage(node)
	if len(q.found) == 0 {
		q.add(finding.New(finding.OK, "Idle", "No configuration, job or volume of nodekit's is reported on it."))
	}
	stage := status.StageOf(node).Stage
	if out && stage == status.Serving {
		return q.conclude(subject, fmt.Sprintf("Node %s is Ready, but counts as out of service.", name)), nil
	}
	return q.conclude(subject, fmt.Sprintf("Node %s is %s.", name, stage)), nil
}

// Pressures has a finding for each condition under which a node evicts pods or can't run them.
func Pressures(node *corev1.Node) (found []finding.Finding) {
	for _, c := range cluster.Pressures(node) {
		found = append(found, finding.New(finding.Problem, string(c.Type), "Node %s has the condition %s, so it may evict pods or take no new ones.", node.Name, c.Type).
			With(c.Message).Do("See what its kubelet reports.", phrase.Kubectl("describe", "node", node.Name)))
	}
	return found
}

func (q *inquiry) gate(node *corev1.Node) {
	gate := lifecycle.Gate(node)
	switch {
	case !lifecycle.Preparing(node):
		if gate.Reason == lifecycle.TaintRemoved {
			q.add(finding.New(finding.Note, gate.Reason, "It was opened before it was prepared.").With(gate.Message))
		}
		return
	case gate.Reason == "":
		q.add(finding.New(finding.Waiting, "GateSilent", "It has the taint %s, and the join gate has not seen it yet.", lifecycle.PreparingTaint))
	case cluster.GateFailed(gate.Reason):
		q.add(finding.New(finding.Problem, gate.Reason, "The join gate keeps it closed: %s", phrase.Sentence(gate.Message)))
	default:
		q.add(finding.New(finding.Waiting, gate.Reason, "The join gate is waiting: %s", phrase.Sentence(gate.Message)))
	}
	needed := []install.Component{install.Operator}
	switch gate.Reason {
	case lifecycle.WaitingForConfiguration:
		needed = append(needed, install.Nodecfg)
	case lifecycle.WaitingForJobs:
		needed = append(needed, install.DaemonJob)
	}
	for _, component := range needed {
		if q.installation.NotRunning(component) {
			stopped := finding.New(finding.Problem, "NotRunning", "It can't open, because nodekit's %s is not running.", component)
			q.add(q.installation.AdviseStart(stopped, component))
		}
	}
}

func (q *inquiry) cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		return
	}
	var cordons []string
	for _, h := range cordon.All(node) {
		cordons = append(cordons, phrase.Cause(h.Owner, h.Reason))
	}
	if cordons == nil {
		q.add(finding.New(finding.Note, nodeCordoned, "It was cordoned by hand, or by another tool.").Do("When that work is done:", phrase.Kubectl("uncordon", node.Name)))
		return
	}
	q.add(finding.New(finding.Note, nodeCordoned, "It is cordoned until each of these lets go:").With(cordons...))
}

func (q *inquiry) configuration(node *corev1.Node) {
	q.unchecked("how it is configured", q.ConfigStates.Gap)
	state := q.ConfigStates.Find(func(s *nodecfg.NodeConfigState) bool { return s.Spec.NodeUID == node.UID })
	if state == nil {
		return
	}
	switch p := state.Spec.Progress; p.Phase {
	case nodecfg.Done:
		var names []string
		for _, source := range p.InEffect {
			names = append(names, source.Name)
		}
		q.add(finding.New(finding.OK, "Configured", "Its configuration is up to date (%s).", phrase.Count(len(names), "NodeConfig")).With(names...))
	case nodecfg.Failed:
		q.add(finding.New(finding.Problem, lifecycle.ConfigurationFailed, "Its configuration failed.").With(phrase.Cause(p.Reason, p.Message)).
			Do("Correct the NodeConfig. To try the same settings again, change its spec.retry."))
	default:
		q.add(finding.New(finding.Waiting, "Configuring", "Its configuration is changing (%s).", p.Phase).With(phrase.Cause(p.Reason, p.Message)).
			Do("To see what will change:", phrase.Nodekit("config", "diff", "--node", node.Name)))
	}
	q.soak(state.Spec.Soak)
	if state.Spec.Progress.Reason == nodecfg.ReasonAwaitingTurn {
		q.configBlockers(state.Spec.Next)
	}
}

func (q *inquiry) jobs(here func(*results.DaemonJobResult) bool) {
	q.unchecked("how its jobs fared", q.Results.Gap)
	var succeeded []string
	for i := range q.Results.Items {
		r := &q.Results.Items[i]
		if !here(r) {
			continue
		}
		job, cause := r.Namespace+"/"+r.Spec.Job, phrase.Cause(r.Status.Reason, r.Status.Message)
		command := func(verb string) string {
			return phrase.Nodekit("job", verb, "-n", r.Namespace, cluster.JobArgument(q.JobKinds, r.Spec.Job, r.Labels[results.GroupLabel]), "--node", r.Spec.Node)
		}
		switch r.Status.Phase {
		case results.Skipped:
		case results.Succeeded:
			succeeded = append(succeeded, job)
		case results.Failed:
			f := finding.New(finding.Problem, lifecycle.JobFailed, "Job %s failed here.", job).With(cause)
			if r.Status.Departure != "" {
				q.add(f.Do("Read its output.", command("logs")))
			} else {
				q.add(f.Do("Read its output, fix the cause, and run it again.", command("logs"), command("retry")))
			}
		default:
			q.add(finding.New(finding.Waiting, "JobUnfinished", "Job %s is %s here.", job, r.Status.Phase).With(cause))
		}
	}
	if succeeded != nil {
		q.add(finding.New(finding.OK, "JobsSucceeded", "%s succeeded here: %s.", phrase.Count(len(succeeded), "job"), phrase.Some(succeeded)))
	}
}

func (q *inquiry) storage(node *corev1.Node) {
	q.unchecked("the state of its disks", q.Reports.Gap, q.Volumes.Gap, q.AgentsGap)
	var unused, healthy []string
	var stale cluster.Staleness
	for i := range q.disks {
		d := &q.disks[i]
		stale = cmp.Or(stale, d.Staleness)
		switch source, kept := moving.Kept(d.PV, q.Now); {
		case kept && d.State == disks.Released && !d.HasProblem():
			q.add(source)
		case d.State == disks.Unused && d.Health.State == report.Failing:
			q.add(finding.New(finding.Problem, string(report.ReasonDiskFailing), "Its disk %s is failing.", d.Device).With(d.Health.Reason).Do("Replace the disk."))
		case d.State == disks.Unused:
			unused = append(unused, phrase.Cause(d.Device, d.Why(q.Now, true)))
		case d.State == disks.Lost:
			q.add(q.loss(d.PV, d.Node))
		case d.HasProblem() || d.Delayed() || !slices.Contains([]disks.State{disks.Free, disks.InUse, disks.Released}, d.State):
			q.volumeProblem(d)
		default:
			healthy = append(healthy, phrase.Cause(fmt.Sprintf("%s is %s", d.Volume, d.State), d.Claim))
		}
	}
	for i := range q.Reports.Items {
		if r := &q.Reports.Items[i]; r.Name == node.Name {
			stale = cmp.Or(stale, q.Staleness(r, node))
			for _, owner := range r.Status.Owners {
				if problems := OwnProblems(r, &owner); problems != nil {
					q.add(finding.New(finding.Problem, "OwnerProblems", "Its agent can't take all that %s/%s asks for.", owner.Kind, owner.Name).With(problems...))
				}
			}
		}
	}
	if stale != "" {
		q.add(noAgent(node.Name, stale))
	}
	switch {
	case healthy == nil:
	case stale != "" || q.AgentsGap != nil:
		q.add(finding.New(finding.Note, "VolumesUnwatched", "It has %s whose present state is unknown.", phrase.Count(len(healthy), "volume")).With(healthy...))
	default:
		q.add(finding.New(finding.OK, "Volumes", "It has %s in good order.", phrase.Count(len(healthy), "volume")).With(healthy...))
	}
	if unused != nil {
		q.add(finding.New(finding.Note, "DisksUnused", "It has %s.", phrase.Count(len(unused), "unused disk")).With(unused...))
	}
}

// OwnProblems lists what keeps an agent from taking all that an owner asks for. It leaves out the problems that a summary repeats from its volumes.
func OwnProblems(r *report.NodeStorage, owner *report.OwnerSummary) (problems []string) {
	for _, p := range owner.Problems {
		repeated := slices.ContainsFunc(r.Status.Volumes, func(v report.Volume) bool { return v.Problem != nil && p.Message == v.Name+": "+v.Problem.Message })
		if !repeated && !slices.Contains(temporary, p.Code) {
			problems = append(problems, phrase.Cause(string(p.Code), withCommands(r, p.Message)))
		}
	}
	return problems
}

// withCommands puts the plugin's commands in place of the annotations that a message offers for a disk.
func withCommands(r *report.NodeStorage, message string) string {
	cause, offers := decision.Split(message)
	if len(offers) == 0 {
		return message
	}
	for _, verdict := range r.Status.Disks {
		d := disks.FromVerdict(r.Name, verdict)
		if slices.ContainsFunc(d.Offers(), func(o decision.Offer) bool { return o.Volume == offers[0].Volume }) {
			return cause + d.Choices()
		}
	}
	return message
}
