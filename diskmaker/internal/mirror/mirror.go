// Package mirror keeps a digest of each object that a stream reports.
package mirror

import (
	"context"
	"maps"
	"reflect"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/stream"
)

// Mirror holds a digest of each object that a query matches, by name.
type Mirror[V any] struct {
	mu     sync.Mutex
	values map[string]V
	synced chan struct{}
}

// Start follows a query until ctx ends. It calls changed only when a digest
// changes, so a digest that leaves out an object's status is not woken by it.
func Start[T client.Object, V any](ctx context.Context, c client.WithWatch, q stream.Query[T], digest func(T) V, changed func()) *Mirror[V] {
	m := &Mirror[V]{values: map[string]V{}, synced: make(chan struct{})}
	markSynced := sync.OnceFunc(func() { close(m.synced) })
	edit := func(change func() bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if change() {
			changed()
		}
	}
	go stream.Run(ctx, c, q, stream.Sink[T]{
		Put: func(o T) {
			edit(func() bool {
				old, had := m.values[o.GetName()]
				m.values[o.GetName()] = digest(o)
				return !had || !reflect.DeepEqual(old, m.values[o.GetName()])
			})
		},
		Remove: func(o T) { edit(func() bool { delete(m.values, o.GetName()); return true }) },
		Reset: func(all []T, _ string) {
			edit(func() bool {
				clear(m.values)
				for _, o := range all {
					m.values[o.GetName()] = digest(o)
				}
				markSynced()
				return true
			})
		},
	})
	return m
}

// Synced is closed once the first list is in.
func (m *Mirror[V]) Synced() <-chan struct{} { return m.synced }

// Get returns one digest.
func (m *Mirror[V]) Get(name string) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, ok := m.values[name]
	return v, ok
}

// All returns a copy of every digest.
func (m *Mirror[V]) All() map[string]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.values)
}

// Await returns once every channel is closed.
func Await(ctx context.Context, synced ...<-chan struct{}) error {
	for _, done := range synced {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
