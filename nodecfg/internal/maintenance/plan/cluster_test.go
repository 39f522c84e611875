package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/disruption/disruptiontest"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/drains"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster is a World that carries plans out, with nodes that obey them.
type cluster struct {
	failer
	World

	memo Memo
	// trustMemo spares a benchmark the check of each plan.
	trustMemo bool
	uids      int
	// stuck drains never end, unwell workloads don't recover, and dead nodes don't return from a reboot. A deaf agent does nothing.
	stuck, unwell, dead, deaf sets.Set[string]
	// sentinels are those that are set. A reboot clears one, unless it is sticky.
	sentinels, sticky sets.Set[string]
	// occupied nodes have pods that a drain would evict.
	occupied sets.Set[string]
	// blocker is what a look at the blockers would find.
	blocker, noPrometheus string
	firing                []Alert
	// replicaDown is what a look at the other replicas would find.
	replicaDown string
	// results has each job's outcome, by its name. A job with none goes on running.
	results map[string]djv1alpha1.Phase
	reboots map[string]int
}

func newCluster(t failer, letters string) *cluster {
	c := &cluster{failer: t, results: map[string]djv1alpha1.Phase{}, reboots: map[string]int{}}
	for _, set := range []*sets.Set[string]{&c.stuck, &c.unwell, &c.dead, &c.deaf, &c.sentinels, &c.sticky, &c.occupied} {
		*set = sets.New[string]()
	}
	c.World = World{
		Now: time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), Slots: disruption.Slots{}, Checks: map[types.UID]Check{}, JobResult: c.result,
		Maintenances: map[string]*v1alpha1.Maintenance{}, Nodes: map[string]*corev1.Node{}, States: map[string]*v1alpha1.MaintenanceState{},
	}
	for _, letter := range letters {
		c.addNode(string(letter))
	}
	return c
}

func (c *cluster) meta(name string) metav1.ObjectMeta {
	c.uids++
	return metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(c.uids)), CreationTimestamp: metav1.NewTime(c.Now), Labels: map[string]string{"name": name}}
}

func (c *cluster) addNode(name string) {
	c.Nodes[name] = &corev1.Node{ObjectMeta: c.meta(name)}
	c.boot(name)
}

func (c *cluster) editNode(name string, edit func(*corev1.Node)) {
	c.Nodes[name] = c.Nodes[name].DeepCopy()
	edit(c.Nodes[name])
	if !c.Nodes[name].Spec.Unschedulable {
		c.occupied.Insert(name)
	}
}

func (c *cluster) boot(name string) {
	c.editNode(name, func(n *corev1.Node) {
		n.Status.NodeInfo.BootID = string(c.meta("").UID)
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	})
	delete(c.AgentsDown, name)
}

// apply's Maintenance selects every node, unless the spec says otherwise.
func (c *cluster) apply(name, spec string) {
	c.Helper()
	m := cmp.Or(c.Maintenances[name], &v1alpha1.Maintenance{ObjectMeta: c.meta(name)}).DeepCopy()
	m.Spec, m.Generation = v1alpha1.MaintenanceSpec{NodeSelector: &metav1.LabelSelector{}}, m.Generation+1
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &m.Spec); err != nil {
		c.Fatalf("%v", err)
	}
	c.Maintenances[name] = m
}

func (c *cluster) addJob(name string, step djv1.MaintenanceStep) {
	job := &djv1.DaemonJob{ObjectMeta: c.meta(name), Spec: djv1.DaemonJobSpec{Triggers: djv1.Triggers{OnMaintenance: step}}}
	job.Namespace = "nodekit"
	c.Jobs = append(c.Jobs, job)
}

// result is a job's only while the Node shows its step, as the DaemonJob controller goes by that.
func (c *cluster) result(job *djv1.DaemonJob, node *corev1.Node) *djv1alpha1.DaemonJobResult {
	d, _ := lifecycle.UnderMaintenance(node)
	if !jobstate.RunsAt(job, d.Step) {
		return nil
	}
	return &djv1alpha1.DaemonJobResult{
		Spec:   djv1alpha1.ResultSpec{JobUID: job.UID, NodeUID: node.UID},
		Status: djv1alpha1.ResultStatus{Departure: d.ID, Phase: cmp.Or(c.results[job.Name], djv1alpha1.Running)},
	}
}

// control carries out one plan, less the writes that fail, and tells whether there was anything to do.
func (c *cluster) control(fails func() bool) (busy bool) {
	p := c.decide()
	c.Undated, c.Placements = p.Undated, p.Placements
	for _, s := range p.Summaries {
		if m := s.Maintenance.DeepCopy(); !equality.Semantic.DeepEqual(m.Status, s.Status) && !fails() {
			m.Status = s.Status
			c.Maintenances[m.Name], busy = m, true
		}
	}
	running := map[drains.Drain]drains.Report{}
	for _, d := range p.Drains {
		switch {
		// A drain that has ended looks no more.
		case c.Drains[d].Empty:
			running[d] = c.Drains[d]
		case c.stuck.Has(d.Node) && c.occupied.Has(d.Node):
			running[d] = drains.Report{WaitingFor: "db-0"}
		default:
			running[d] = drains.Report{Empty: true}
			c.occupied.Delete(d.Node)
		}
	}
	busy, c.Drains = busy || !maps.Equal(running, c.Drains) || len(p.Steps)+len(p.Checks) > 0, running
	slices.SortStableFunc(p.Steps, func(a, b Step) int { return strings.Compare(a.Name, b.Name) })
	for _, step := range p.Steps {
		c.take(step, fails)
	}
	for _, m := range p.Checks {
		c.Checks[m.UID] = Check{Generation: m.Generation, At: c.Now, All: disruption.Blocker{Message: c.blocker}, Undrained: disruption.Blocker{Message: c.noPrometheus}, Firing: c.firing}
	}
	answers, changed := disruptiontest.Ledger{Slots: c.Slots, Unwell: c.unwell, ReplicaDown: c.replicaDown}.Sync(c.Now, c.Nodes, v1alpha1.MaintenanceKind, p.Requests)
	busy, c.Answers = busy || changed || !answers.Same(c.Answers), answers
	return busy
}

func (c *cluster) take(step Step, fails func() bool) {
	if step.Node != nil {
		if fails() {
			return
		}
		c.editNode(step.Name, func(n *corev1.Node) { step.Node.DeepCopyInto(n) })
	}
	switch old := c.States[step.Name]; {
	case fails():
	case step.DeleteState:
		delete(c.States, step.Name)
	case step.Spec != nil:
		c.States[step.Name] = &v1alpha1.MaintenanceState{Spec: *step.Spec.DeepCopy(), Status: cmp.Or(old, &v1alpha1.MaintenanceState{}).Status}
	}
}

// answer runs one pass of an agent, and tells whether it did anything.
func (c *cluster) answer(name string) bool {
	state, node := c.States[name].DeepCopy(), c.Nodes[name]
	if state == nil || node == nil || c.deaf.Has(name) || !lifecycle.Ready(node) {
		return false
	}
	if request := state.Spec.Reboot; request != nil && request.BootID == node.Status.NodeInfo.BootID {
		c.reboots[name]++
		if !c.sticky.Has(name) {
			c.sentinels.Delete(name)
		}
		if c.dead.Has(name) {
			c.editNode(name, func(n *corev1.Node) { n.Status.Conditions = nil })
			c.AgentsDown = map[string]time.Time{name: c.Now}
		} else {
			c.boot(name)
		}
		return true
	}
	before := state.Status.Sentinels
	state.Status.Sentinels = nil
	for _, s := range state.Spec.Sentinels {
		state.Status.Sentinels = append(state.Status.Sentinels, v1alpha1.SentinelReport{ID: s.ID, BootID: node.Status.NodeInfo.BootID, Set: c.sentinels.Has(name)})
	}
	if slices.Equal(before, state.Status.Sentinels) {
		return false
	}
	c.States[name] = state
	return true
}

// wait lets time pass, and then runs until nothing more happens.
func (c *cluster) wait(d time.Duration) {
	c.Helper()
	c.Now = c.Now.Add(d)
	for range 500 {
		busy := c.control(func() bool { return false })
		for name := range c.States {
			busy = c.answer(name) || busy
		}
		if !busy {
			return
		}
	}
	c.Fatalf("it never settles")
}

// expect settles, and then compares each node's step, cordon and reboots.
func (c *cluster) expect(want ...string) {
	c.Helper()
	c.wait(0)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		var words []string
		if s := c.States[name]; s != nil && s.Spec.Run != nil {
			words = append(words, string(s.Spec.Run.Step))
		}
		if c.Nodes[name].Spec.Unschedulable {
			words = append(words, "cordoned")
		}
		got = append(got, strings.Join(append(words, slices.Repeat([]string{"rebooted"}, c.reboots[name])...), " "))
	}
	if !slices.Equal(got, want) {
		c.Fatalf("the nodes are\n%q, want\n%q", got, want)
	}
}

// says settles, and then checks a Maintenance's conditions.
func (c *cluster) says(name, reason string, words ...string) {
	c.Helper()
	c.wait(0)
	conditions := c.Maintenances[name].Status.Conditions
	degraded := slices.Contains([]string{"Halted", "Stalled", "Invalid", "SentinelFailed"}, reason)
	if got := conditions[0]; got.Reason != reason || meta.IsStatusConditionTrue(conditions, "Complete") != (reason == "Complete") ||
		meta.IsStatusConditionTrue(conditions, "Degraded") != degraded ||
		slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.Message, word) }) {
		c.Fatalf("%s says %+v, want %s and %q", name, conditions, reason, words)
	}
}

func (c *cluster) check(what string, got, want any) {
	c.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
