// Package crdcache keeps a copy of a custom resource's objects. The CRD may be missing, and may come later.
package crdcache

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// firstAnswer is how long start-up waits for a listing. No custom resource may keep the handler from draining.
const firstAnswer = 10 * time.Second

// Client speaks to one API group, whose types register adds to a scheme.
func Client(config *rest.Config, api schema.GroupVersion, register func(*runtime.Scheme) error) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := register(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &api
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Options say what to copy. The functions may be nil.
type Options[T Object] struct {
	Client                     *rest.RESTClient
	Resource, Namespace, Field string
	// Trim drops what needn't be kept.
	Trim    func(T)
	Changed func(T)
	Log     *slog.Logger
}

// Cache is safe for concurrent use. Callers don't change the objects that it returns.
type Cache[T Object] struct {
	informer        cache.SharedIndexInformer
	failed, missing atomic.Bool
}

// Start follows objects like example until the context ends.
func Start[T Object](ctx context.Context, example T, o Options[T]) *Cache[T] {
	source := cache.NewFilteredListWatchFromClient(o.Client, o.Resource, o.Namespace, func(list *metav1.ListOptions) { list.FieldSelector = o.Field })
	c := &Cache[T]{informer: cache.NewSharedIndexInformer(source, example, 0, nil)}
	// These three fail only on an informer that has started.
	_ = c.informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			object.SetManagedFields(nil)
			if o.Trim != nil {
				o.Trim(object)
			}
		}
		return item, nil
	})
	_ = c.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		c.missing.Store(apierrors.IsNotFound(err))
		if c.failed.Store(true); !apierrors.IsNotFound(err) && !apierrors.IsResourceExpired(err) && ctx.Err() == nil {
			o.Log.Warn("Can't follow "+o.Resource, "error", err)
		}
	})
	changed := func(item any) {
		if gone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = gone.Obj
		}
		if object, ok := item.(T); ok && o.Changed != nil {
			o.Changed(object)
		}
	}
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, item any) { changed(item) }})
	go c.informer.RunWithContext(ctx)
	return c
}

// Starting is a Cache of any type.
type Starting interface{ answered() bool }

func (c *Cache[T]) answered() bool { return c.Listed() || c.failed.Load() }

// Await returns once each first listing has succeeded or failed, or they have taken too long.
func Await(ctx context.Context, caches ...Starting) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, firstAnswer, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(caches, func(c Starting) bool { return !c.answered() }), nil
	})
}

// Listed tells whether the objects have ever been listed.
func (c *Cache[T]) Listed() bool { return c.informer.HasSynced() }

// Missing is the server's word that there is no such CRD.
func (c *Cache[T]) Missing() bool { return c.missing.Load() && !c.Listed() }

// Get returns the object, or nil.
func (c *Cache[T]) Get(namespace, name string) T {
	item, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(T)
	return object
}

// All returns the objects in no order.
func (c *Cache[T]) All() []T {
	items := c.informer.GetStore().List()
	all := make([]T, len(items))
	for i, item := range items {
		all[i] = item.(T)
	}
	return all
}
