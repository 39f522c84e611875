// Package stream hands a watch's news to a typed sink. Unlike an informer, it keeps no copy of the objects.
package stream

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Query says which objects to follow.
type Query[T client.Object] struct {
	// Object and List are empty values of the kind.
	Object  T
	List    client.ObjectList
	Options []client.ListOption
}

// Named narrows a query to one object.
func Named(name string) client.ListOption {
	return client.MatchingFieldsSelector{Selector: fields.OneTermEqualSelector("metadata.name", name)}
}

// Sink takes a watch's news in order.
type Sink[T client.Object] struct {
	Put    func(T)
	Remove func(last T)
	// Reset gives the whole set as of a resource version: first, and again after any gap in the watch.
	Reset func(all []T, version string)
	// Strip, if set, drops in place what needn't be kept. It may see an object twice. Managed fields always go.
	Strip func(T)
}

// Run feeds a sink until ctx ends, and retries for as long as it must.
func Run[T client.Object](ctx context.Context, c client.WithWatch, q Query[T], sink Sink[T]) {
	request := func(raw metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
		options := &client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}
		list, _ := q.List.DeepCopyObject().(client.ObjectList)
		return list, options.ApplyOptions(q.Options)
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			// Version 0 may be served by an API server that is behind, with objects that have since changed.
			if raw.ResourceVersion == "0" {
				raw.ResourceVersion = ""
			}
			list, options := request(raw)
			return list, c.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			return c.Watch(ctx, list, options)
		},
	}
	cache.NewReflectorWithOptions(source, q.Object, store[T]{sink}, cache.ReflectorOptions{}).RunWithContext(ctx)
}

// store fits a Sink to the untyped interface of a reflector.
type store[T client.Object] struct{ sink Sink[T] }

func (s store[T]) Add(object any) error    { return s.deliver(object, s.sink.Put) }
func (s store[T]) Update(object any) error { return s.deliver(object, s.sink.Put) }
func (s store[T]) Delete(object any) error { return s.deliver(object, s.sink.Remove) }
func (s store[T]) Resync() error           { return nil }

func (s store[T]) Replace(objects []any, version string) error {
	all := make([]T, 0, len(objects))
	for _, object := range objects {
		if err := s.deliver(object, func(o T) { all = append(all, o) }); err != nil {
			return err
		}
	}
	s.sink.Reset(all, version)
	return nil
}

// Transformer strips the objects of a streamed list as they arrive, and not once all are in memory.
func (s store[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return object, s.deliver(object, func(T) {}) }
}

func (s store[T]) deliver(object any, to func(T)) error {
	typed, ok := object.(T)
	if !ok {
		return fmt.Errorf("the watch delivered a %T", object)
	}
	typed.SetManagedFields(nil)
	if s.sink.Strip != nil {
		s.sink.Strip(typed)
	}
	to(typed)
	return nil
}
