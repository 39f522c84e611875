// Package informers fits controller-runtime's cache to a large cluster. No list is ever in memory
// unstripped or twice, and the cache can be shown to be current without reading everything again.
package informers

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kubecache "nodekit.dev/nodekit/internal/kube/cache"
)

// Cache is controller-runtime's, with ways to read it that are as sure as a list.
type Cache struct {
	cache.Cache
	strip Strip
	// kinds has a *followed for each Go type.
	kinds sync.Map
}

// followed is the two ends of an informer.
type followed struct {
	server toolscache.ListerWatcherWithContext
	store  toolscache.Store
}

// New returns a cache that has not been started.
func New(config *rest.Config, options cache.Options, strip Strip) (_ *Cache, err error) {
	c := &Cache{strip: strip}
	options.NewInformer, options.DefaultTransform = c.newInformer, c.transform
	c.Cache, err = cache.New(config, options)
	return c, err
}

func (c *Cache) newInformer(from toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	server := toolscache.ToListerWatcherWithContext(from)
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		// An informer lists where the API server can't stream. Left to itself it would ask for version 0, which comes in one piece whatever the limit.
		ListWithContextFunc:  func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return c.list(ctx, server) },
		WatchFuncWithContext: server.WatchWithContext,
	}, kind, resync, indexers)
	c.kinds.Store(reflect.TypeOf(kind), &followed{server, informer.GetStore()})
	return informer
}

// list strips each page before it asks for the next.
func (c *Cache) list(ctx context.Context, server toolscache.ListerWithContext) (_ *metainternalversion.List, err error) {
	all := &metainternalversion.List{}
	all.ResourceVersion, err = kubecache.EachItem(ctx, server, func(item runtime.Object) error {
		all.Items = append(all.Items, c.keep(item.(client.Object)))
		return nil
	})
	return all, err
}

func (c *Cache) transform(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		return c.keep(object), nil
	}
	return item, nil
}

// keep returns an object as the cache keeps it. That is the cache's own copy if nothing differs, so a second list takes no memory.
func (c *Cache) keep(object client.Object) client.Object {
	if _, untyped := object.(runtime.Unstructured); untyped {
		object.SetManagedFields(nil)
		return object
	}
	// The object may be the cache's own.
	shallow := reflect.New(reflect.TypeOf(object).Elem())
	shallow.Elem().Set(reflect.ValueOf(object).Elem())
	stripped := shallow.Interface().(client.Object)
	stripped.SetManagedFields(nil)
	c.strip(stripped)
	if kind, found := c.kinds.Load(reflect.TypeOf(object)); found {
		kept, found, _ := kind.(*followed).store.Get(object)
		if found && kept.(client.Object).GetResourceVersion() == object.GetResourceVersion() && reflect.DeepEqual(kept, stripped) {
			return kept.(client.Object)
		}
	}
	// An informer has a whole list stripped again while it still holds the first copies.
	if reflect.DeepEqual(object, stripped) {
		return object
	}
	return stripped
}

func (c *Cache) follow(ctx context.Context, kind client.Object) (*followed, error) {
	if _, err := c.GetInformer(ctx, kind, cache.BlockUntilSynced(false)); err != nil {
		return nil, fmt.Errorf("following a %T: %w", kind, err)
	}
	found, _ := c.kinds.Load(reflect.TypeOf(kind))
	return found.(*followed), nil
}
