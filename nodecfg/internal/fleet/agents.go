package fleet

import (
	"cmp"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// agents follows which nodes lack a Ready agent. It is told of each change, so that no pass has to look at every pod.
type agents struct {
	mutex sync.Mutex
	nodes sets.Set[string]
	// ready counts each node's Ready agents. A node has two while one replaces the other.
	ready map[string]int
	down  map[string]time.Time
}

func newAgents() *agents {
	return &agents{nodes: sets.New[string](), ready: map[string]int{}, down: map[string]time.Time{}}
}

// AgentsDown has the nodes that lack a Ready agent, and when this process first saw that.
// Call it after reading the Nodes, so that it knows of a node that has just joined.
func (f *Fleet) AgentsDown() map[string]time.Time {
	f.agents.mutex.Lock()
	defer f.agents.mutex.Unlock()
	return maps.Clone(f.agents.down)
}

func (a *agents) nodeChanged(before, after *corev1.Node, now time.Time) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	name := cmp.Or(after, before).Name
	if after == nil {
		a.nodes.Delete(name)
	} else {
		a.nodes.Insert(name)
	}
	a.update(name, now)
}

// podChanged takes pods that have been through stripAgent.
func (a *agents) podChanged(before, after *corev1.Pod, now time.Time) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	count := func(pod *corev1.Pod, change int) {
		if pod != nil && len(pod.Status.Conditions) > 0 {
			a.ready[pod.Spec.NodeName] += change
			a.update(pod.Spec.NodeName, now)
		}
	}
	count(after, 1)
	count(before, -1)
}

func (a *agents) update(node string, now time.Time) {
	if a.ready[node] == 0 {
		delete(a.ready, node)
	}
	if a.ready[node] == 0 && a.nodes.Has(node) {
		a.down[node] = cmp.Or(a.down[node], now)
	} else {
		delete(a.down, node)
	}
}
