package inventory

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/tally"
)

// Index has the kinds that grow with the cluster: Nodes, PVs, the nodes' reports and their agents' pods. It may change between
// two reads, and its followers are then told. It shares memory with the cache, so copy an object before changing it.
type Index struct {
	mu      sync.Mutex
	nodes   map[string]*corev1.Node
	volumes map[string]*corev1.PersistentVolume
	reports map[string]*reportv1alpha1.NodeStorage
	// agents has the nodes on which a storage agent's pod is Ready. It is nil unless those pods are followed.
	agents *tally.Tally

	nodeNames tally.Names
	// byLabel has Nodes, and byPlace has PVs.
	byLabel map[string]tally.Groups
	byPlace tally.Groups
	inClass map[string]int32

	followers []*Follower
	visits    int
}

// fillOrder has PVs last, since each Node and report costs a visit to the PVs that it may bear on.
var fillOrder = []client.Object{&corev1.Pod{}, &corev1.Node{}, &reportv1alpha1.NodeStorage{}, &corev1.PersistentVolume{}}

// NewIndex returns an index of these objects.
func NewIndex(objects ...client.Object) *Index {
	x := &Index{
		nodes: map[string]*corev1.Node{}, volumes: map[string]*corev1.PersistentVolume{}, reports: map[string]*reportv1alpha1.NodeStorage{},
		byLabel: map[string]tally.Groups{}, byPlace: tally.Groups{}, inClass: map[string]int32{},
	}
	for _, kind := range fillOrder {
		for _, object := range objects {
			if reflect.TypeOf(object) == reflect.TypeOf(kind) {
				x.Apply(nil, object)
			}
		}
	}
	return x
}

// Apply takes in an informer's event. before is nil for a new object, and after for a deleted one.
func (x *Index) Apply(before, after client.Object) {
	object, matters := cmp.Or(after, before), kube.Matters(before, after)
	name := object.GetName()
	x.mu.Lock()
	defer x.mu.Unlock()
	var nodes, volumes []string
	switch object.(type) {
	case *corev1.Node:
		node, _ := after.(*corev1.Node)
		if !matters {
			// A patch needs the new version.
			x.nodes[name] = node
			return
		}
		nodes, volumes = []string{name}, x.setNode(name, node)
	case *corev1.PersistentVolume:
		pv, _ := after.(*corev1.PersistentVolume)
		x.setVolume(name, pv)
		volumes = []string{name}
	case *reportv1alpha1.NodeStorage:
		report, _ := after.(*reportv1alpha1.NodeStorage)
		set(x.reports, name, report)
		nodes, volumes = []string{name}, x.near(x.nodes[name])
	case *corev1.Pod:
		pod, _ := after.(*corev1.Pod)
		nodes = x.setAgent(name, pod)
		matters = len(nodes) > 0
	}
	for _, f := range x.followers {
		if matters && f.kinds.Has(reflect.TypeOf(object)) {
			f.note(nodes, volumes)
		}
	}
}

func set[T any](objects map[string]*T, name string, object *T) {
	if object == nil {
		delete(objects, name)
	} else {
		objects[name] = object
	}
}

// setNode returns the PVs that the change bears on.
func (x *Index) setNode(name string, node *corev1.Node) []string {
	before := x.nodes[name]
	set(x.nodes, name, node)
	if node == nil {
		x.nodeNames = x.nodeNames.Without(name)
	} else {
		x.nodeNames = x.nodeNames.With(name)
	}
	for key, groups := range x.byLabel {
		if value, found := label(before, key); found {
			groups.Remove(name, value)
		}
		if value, found := label(node, key); found {
			groups.Add(name, value)
		}
	}
	volumes := x.near(before, node)
	for _, name := range volumes {
		x.place(x.volume(name))
	}
	return volumes
}

func label(node *corev1.Node, key string) (value string, found bool) {
	if node != nil {
		value, found = node.Labels[key]
	}
	return value, found
}

func (x *Index) setVolume(name string, pv *corev1.PersistentVolume) {
	if before := x.volumes[name]; before != nil {
		x.byPlace.Remove(name, append(Hosts(before), widePlaces(before)...)...)
		class := before.Spec.StorageClassName
		x.inClass[class]--
		if x.inClass[class] == 0 {
			delete(x.inClass, class)
		}
	}
	set(x.volumes, name, pv)
	if pv != nil {
		x.place(pv)
		x.inClass[pv.Spec.StorageClassName]++
	}
}

func (x *Index) node(name string) *corev1.Node {
	x.visits++
	return x.nodes[name]
}

func (x *Index) volume(name string) *corev1.PersistentVolume {
	x.visits++
	return x.volumes[name]
}

// Node returns a Node, or nil.
func (x *Index) Node(name string) *corev1.Node {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.node(name)
}

// Volume returns a PV, or nil.
func (x *Index) Volume(name string) *corev1.PersistentVolume {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.volume(name)
}

// Report returns a node's report. One whose Node no longer exists is not found.
func (x *Index) Report(name string) (_ Report, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	node, report := x.node(name), x.reports[name]
	if node == nil || report == nil {
		return Report{}, false
	}
	return Report{node, report.Status}, true
}

// InClass counts the PVs of a StorageClass.
func (x *Index) InClass(name string) int32 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.inClass[name]
}

// Everything names every Node and PV, for a count that starts afresh.
func (x *Index) Everything() Changes {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.everything()
}

func (x *Index) everything() Changes {
	x.visits += len(x.nodes) + len(x.volumes)
	return Changes{Nodes: sets.KeySet(x.nodes), Volumes: sets.KeySet(x.volumes)}
}

// All returns every Node and PV.
func (x *Index) All() ([]*corev1.Node, []*corev1.PersistentVolume) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.visits += len(x.nodes) + len(x.volumes)
	return slices.Collect(maps.Values(x.nodes)), slices.Collect(maps.Values(x.volumes))
}

// Visits counts the objects that have been read. It shows what a change costs without a clock.
func (x *Index) Visits() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.visits
}
