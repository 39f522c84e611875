// Package mirror follows the objects of one cluster-scoped kind. Unlike an informer's cache, it is never behind
// the writes of its own process, nor those of an earlier leader, so a count taken from it can guard a budget.
package mirror

import (
	"context"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/stream"
)

// Mirror holds objects by name. They must not be changed.
type Mirror[T client.Object] struct {
	// Strip drops, in place, what needn't be kept.
	Strip func(T)
	// Changed is called after each change that the API server reports, and must not block.
	Changed func()

	mutex   sync.Mutex
	objects map[string]T
	// seen is the version up to which the API server has reported everything.
	seen string
}

// Run follows the kind until ctx ends.
func (m *Mirror[T]) Run(ctx context.Context, c client.WithWatch, example T, list client.ObjectList) {
	stream.Run(ctx, c, stream.Query[T]{Object: example, List: list}, stream.Sink[T]{Put: m.put, Remove: m.remove, Reset: m.reset, Strip: m.Strip})
}

// Snapshot returns the objects, or nil until they have been listed.
func (m *Mirror[T]) Snapshot() map[string]T {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return maps.Clone(m.objects)
}

// Wrote takes over an object that the API server returned from a write.
func (m *Mirror[T]) Wrote(object T) {
	m.Strip(object)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	// Otherwise the watch has shown it, and perhaps its deletion too.
	if newer(object, m.seen) {
		m.objects[object.GetName()] = object
	}
}

func newer(object metav1.Object, than string) bool {
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), than)
	return err != nil || order > 0
}

func (m *Mirror[T]) put(object T)    { m.saw(object, false) }
func (m *Mirror[T]) remove(object T) { m.saw(object, true) }

func (m *Mirror[T]) saw(object T, gone bool) {
	defer m.Changed()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.seen = object.GetResourceVersion()
	switch held, found := m.objects[object.GetName()]; {
	case found && newer(held, m.seen):
	case gone:
		delete(m.objects, object.GetName())
	default:
		m.objects[object.GetName()] = object
	}
}

func (m *Mirror[T]) reset(all []T, version string) {
	defer m.Changed()
	objects := make(map[string]T, len(all))
	for _, object := range all {
		objects[object.GetName()] = object
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for name, held := range m.objects {
		if newer(held, version) {
			objects[name] = held
		}
	}
	m.objects, m.seen = objects, version
}
