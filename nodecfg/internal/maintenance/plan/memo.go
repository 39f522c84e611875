package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// Memo keeps what plans have found out about the nodes, so that the next need not read those that have not changed.
// It only saves time: a plan is the same with an empty one. The zero value is ready.
type Memo struct {
	nodes  snapshot[corev1.Node]
	states snapshot[v1alpha1.MaintenanceState]
	// versions are those of the Maintenances, in the order of each entry's standings.
	versions []version
	// entries has one for each Node, in order of name.
	entries []entry
	// orphans names the states whose Node is gone, or has been replaced.
	orphans sets.Set[string]
}

// version is all of a Maintenance that a standing depends on.
type version struct {
	uid        types.UID
	generation int64
	complete   bool
}

// entry is what is known of one node.
type entry struct {
	name string
	// resting is set if the node is in service, has no run and needs no write. The other fields hold only then.
	resting bool
	rank    rank
	// standings is empty if no Maintenance has anything to do with the node.
	standings []standing
}

// update ends the rest of every node whose standings may have changed.
func (m *Memo) update(w World, all []*maintenance) {
	if m.orphans == nil {
		m.orphans = sets.New[string]()
	}
	changed := append(m.nodes.update(w.Nodes), m.states.update(w.States)...)
	// In order, the first plan's entries are all added at the end.
	slices.Sort(changed)
	for _, name := range changed {
		m.replace(name, w.Nodes[name], w.States[name])
	}
	for _, slot := range w.Slots {
		m.forget(slot.Node)
	}
	for name := range w.AgentsDown {
		m.forget(name)
	}
	m.updateVersions(w, all)
}

func (m *Memo) replace(name string, node *corev1.Node, state *v1alpha1.MaintenanceState) {
	switch i, found := m.find(name); {
	case node != nil && found:
		m.entries[i].resting = false
	case node != nil:
		m.entries = slices.Insert(m.entries, i, entry{name: name})
	case found:
		m.entries = slices.Delete(m.entries, i, i+1)
	}
	m.orphans.Delete(name)
	if state != nil && (node == nil || node.UID != state.Spec.NodeUID) {
		m.orphans.Insert(name)
	}
}

func (m *Memo) updateVersions(w World, all []*maintenance) {
	var versions []version
	for _, each := range all {
		versions = append(versions, version{each.UID, each.Generation, each.Status.CompletionTime != nil})
	}
	if slices.Equal(versions, m.versions) {
		return
	}
	m.versions = versions
	for i := range m.entries {
		// A node that has no state and matches nothing goes on resting, so a Maintenance of a few nodes costs little.
		e := &m.entries[i]
		matches := func(each *maintenance) bool { return each.allows(e.name) && each.matches(w.Nodes[e.name]) }
		e.resting, e.standings = e.resting && w.States[e.name] == nil && !slices.ContainsFunc(all, matches), nil
	}
}

func (m *Memo) forget(name string) {
	if i, found := m.find(name); found {
		m.entries[i].resting = false
	}
}

func (m *Memo) find(name string) (int, bool) {
	return slices.BinarySearchFunc(m.entries, name, func(e entry, name string) int { return cmp.Compare(e.name, name) })
}

// snapshot is the objects that the last plan was made from. An object is never changed, so its address stands for its content.
type snapshot[T any] struct {
	byName map[string]*T
	// objects finds one without reading it or its name. Such reads miss the processor's cache, and would be most of a plan's cost.
	objects sets.Set[*T]
}

// update returns the names of the objects that have come, changed or gone.
func (s *snapshot[T]) update(now map[string]*T) (changed []string) {
	if s.byName == nil {
		s.byName, s.objects = map[string]*T{}, sets.New[*T]()
	}
	for name, object := range now {
		if !s.objects.Has(object) {
			s.objects.Delete(s.byName[name]).Insert(object)
			s.byName[name], changed = object, append(changed, name)
		}
	}
	if len(s.byName) == len(now) {
		return changed
	}
	for name, object := range s.byName {
		if now[name] == nil {
			s.objects.Delete(object)
			delete(s.byName, name)
			changed = append(changed, name)
		}
	}
	return changed
}
