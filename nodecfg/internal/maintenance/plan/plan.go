// Package plan decides what becomes of every Maintenance and its nodes. It reads and writes nothing.
//
// A node's step is stored in its MaintenanceState before anything is done for it, and the Node is edited only to match
// the stored step. So a controller that is killed at any instant leaves a state from which the next goes on.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
)

// World is what has been observed. Its objects are never changed. The maps' keys are names, unless their type says otherwise.
type World struct {
	Now          time.Time
	Maintenances map[string]*v1alpha1.Maintenance
	Nodes        map[string]*corev1.Node
	// States must include every write of the controller's that succeeded.
	States map[string]*v1alpha1.MaintenanceState
	// Slots are every component's, and Answers are those to the last plan's requests.
	Slots      disruption.Slots
	Answers    disruption.Answers
	AgentsDown map[string]time.Time
	Drains     map[drains.Drain]drains.Report
	// Checks are the last looks at each Maintenance's blockers.
	Checks map[types.UID]Check
	// Undated and Placements are the last plan's.
	Undated    map[types.UID]disruption.Blocker
	Placements Placements
	// WriteErrors says why a node's last step failed, and since when its steps have.
	WriteErrors map[string]disruption.Blocker
	// Sent has the IDs of the stored notifications that have been sent.
	Sent sets.Set[string]

	// Jobs are those of the namespaces that may be waited for. JobsUnknown says why some may be missing.
	Jobs        []*djv1.DaemonJob
	JobsUnknown string
	JobResult   func(*djv1.DaemonJob, *corev1.Node) *djv1alpha1.DaemonJobResult
}

// Placements saves decoding a job's template again until the job changes.
type Placements map[*djv1.DaemonJob]*jobstate.Placement

// Check is a look at a Maintenance's blockers.
type Check struct {
	Generation int64
	At         time.Time
	// All blocks every node, and Nodes has what blocks single ones.
	All disruption.Blocker
	// Undrained blocks every node whose drain has yet to begin. It is any active alert, or a Prometheus that can't be asked.
	// A drain may itself cause either, and then only the node's return ends it.
	Undrained disruption.Blocker
	// Firing are the alerts that may block the other nodes too.
	Firing []Alert
	Nodes  map[string]disruption.Blocker
}

// Alert is one of Prometheus's.
type Alert struct {
	Name   string
	Labels map[string]string
}

// Plan is what to do next.
type Plan struct {
	Steps []Step
	// Drains are those that should be running. Their nodes are cordoned.
	Drains []drains.Drain
	// Requests are the slots to take or keep.
	Requests []disruption.Request
	// Checks are the Maintenances whose blockers the next plan must know afresh.
	Checks    []*v1alpha1.Maintenance
	Summaries []Summary
	// Undated has each Maintenance's blocker, if that has no time of its own, with the time when it was first seen.
	Undated    map[types.UID]disruption.Blocker
	Placements Placements
	// Wake is when to decide again even if nothing changes, or zero.
	Wake time.Time
}

// Step is one node's writes. They are made in this order, and the first to fail ends the step.
type Step struct {
	Name string
	// Node is the edited Node, if it needs an edit.
	Node *corev1.Node
	// Spec is the state's, if that is to be made or changed.
	Spec        *v1alpha1.MaintenanceStateSpec
	DeleteState bool
	// Event is due once the Spec is on record.
	Event Event
}

type planner struct {
	World
	plan Plan
	memo *Memo
	// all has the oldest first, which is who gets a node that two want.
	all   []*maintenance
	byUID map[types.UID]*maintenance
	// out has the nodes that are out of service. counted is made from them, and only for a dry run.
	out     []*corev1.Node
	counted *disruption.Count
}

// node is a Node in the course of one plan.
type node struct {
	*corev1.Node
	*planner
	rank rank
	// state is as observed, or nil. spec starts as a copy of its spec.
	state  *v1alpha1.MaintenanceState
	spec   v1alpha1.MaintenanceStateSpec
	report v1alpha1.MaintenanceReport
	// edited is the Node as the stored step wants it, or nil if it is so.
	edited *corev1.Node
	// requestedBy names the Maintenance that has asked for the node's slot, if one has.
	requestedBy string
	// request is the index in the plan of the request that keeps the slot of its run.
	request int
}

// Decide reads only the nodes that have changed since the memo's last plan, are out of service or at work, or head a queue.
// The others it counts from the memo.
func Decide(w World, memo *Memo) Plan {
	p := &planner{World: w, memo: memo, plan: Plan{Undated: map[types.UID]disruption.Blocker{}, Placements: Placements{}}, byUID: map[types.UID]*maintenance{}}
	p.readMaintenances()
	memo.update(w, p.all)
	for _, name := range sets.List(memo.orphans) {
		p.plan.Steps = append(p.plan.Steps, Step{Name: name, DeleteState: true})
	}
	p.haltForLostNodes()
	nodes := p.readNodes()
	// Every failure must be known before any node starts.
	p.inOrder(func(e *entry) {
		if !e.resting && nodes[e].spec.Run != nil {
			nodes[e].advance()
		}
	})
	p.inOrder(func(e *entry) {
		switch {
		case !e.resting:
			nodes[e].decide(e)
		case p.mayPassOver(e.standings):
			p.passOver(e.standings)
		default:
			p.readNode(e.name).decide(e)
		}
	})
	for _, m := range p.all {
		p.plan.Summaries = append(p.plan.Summaries, p.summary(m))
	}
	return p.plan
}

// readNodes reads and ranks the nodes that are not resting.
func (p *planner) readNodes() map[*entry]*node {
	nodes := map[*entry]*node{}
	for i := range p.memo.entries {
		e := &p.memo.entries[i]
		if e.resting {
			continue
		}
		n := p.readNode(e.name)
		nodes[e], e.rank = n, n.rank
		if n.rank == outOfService {
			p.out = append(p.out, n.Node)
		}
	}
	return nodes
}

func (p *planner) readNode(name string) *node {
	n := &node{Node: p.Nodes[name], planner: p}
	if state := p.States[name]; state != nil && state.Spec.NodeUID == n.UID {
		n.state, n.spec, n.report = state, *state.Spec.DeepCopy(), state.Status
	}
	n.spec.NodeUID, n.edited, n.rank = n.UID, n.edit(), rankOf(n.Node, p.Slots)
	return n
}

// inOrder visits the nodes by rank, and then by name.
func (p *planner) inOrder(visit func(*entry)) {
	for _, rank := range []rank{outOfService, worker, controlPlane} {
		for i := range p.memo.entries {
			if e := &p.memo.entries[i]; e.rank == rank {
				visit(e)
			}
		}
	}
}

// decide plans the node's writes, and tells its entry what the next plan may take for granted.
func (n *node) decide(e *entry) {
	standings, settled := n.consider()
	step := n.step()
	writes := step.Node != nil || step.Spec != nil || step.DeleteState
	// The state of an earlier Node with this name has to go first.
	if writes && !n.memo.orphans.Has(n.Name) {
		n.plan.Steps = append(n.plan.Steps, step)
	}
	e.standings, e.resting = standings, settled && !writes && len(n.spec.Unsent) == 0
}

func (n *node) step() Step {
	step := Step{Name: n.Name, Node: n.edited, Event: n.notifyOfStep()}
	switch {
	case n.spec.Run == nil && len(n.spec.Done)+len(n.spec.Interrupted)+len(n.spec.Sentinels)+len(n.spec.Unsent) == 0:
		step.DeleteState = n.state != nil
	case n.state == nil || !equality.Semantic.DeepEqual(n.state.Spec, n.spec):
		step.Spec = &n.spec
	}
	return step
}

func (p *planner) reached(t time.Time) bool { return timing.Reached(p.Now, t, &p.plan.Wake) }

// now is in whole seconds, as the API keeps it.
func (p *planner) now() metav1.Time { return metav1.NewTime(p.Now.Truncate(time.Second)) }

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// digest makes a short ID of its parts.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:8])
}
