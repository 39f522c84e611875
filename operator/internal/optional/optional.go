// Package optional reads kinds whose CRDs may be missing, or come and go while the operator runs.
//
// Only the CRD's own absence counts as "no such objects". Discovery has no say, since it fails and lags.
package optional

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/operator/internal/informers"
)

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch

// Kind is a kind, and the name of its CRD.
type Kind struct {
	CRD    string
	Object client.Object
	// Keys, if set, gives the keys by which Lookup finds an object.
	Keys client.IndexerFunc
}

const (
	keyIndex = "key"
	// lookupTime bounds the wait for a kind's first list.
	lookupTime = 30 * time.Second
)

// Error is a read that gave no answer.
type Error struct {
	Resource string
	Cause    error
}

func (e *Error) Error() string { return fmt.Sprintf("reading %s: %v", e.Resource, e.Cause) }
func (e *Error) Unwrap() error { return e.Cause }

// Cache follows each kind from the first time that it is read.
type Cache struct {
	objects *informers.Cache
	crds    cache.Cache
	live    client.Reader

	mu        sync.Mutex
	followed  map[string]cache.Informer
	listeners []func(client.Object)
}

// early makes a manager start the cache before any controller.
type early struct{ cache.Cache }

func (e early) GetCache() cache.Cache { return e.Cache }

// New adds a cache to a manager. It fills in the options' connection.
func New(mgr manager.Manager, options cache.Options, strip informers.Strip) (*Cache, error) {
	options.HTTPClient, options.Scheme, options.Mapper = mgr.GetHTTPClient(), mgr.GetScheme(), mgr.GetRESTMapper()
	objects, err := informers.New(mgr.GetConfig(), options, strip)
	if err != nil {
		return nil, err
	}
	return &Cache{objects: objects, crds: mgr.GetCache(), live: mgr.GetAPIReader(), followed: map[string]cache.Informer{}}, mgr.Add(early{objects})
}

func definition() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
}

// Notify has changed called whenever a read may give a new answer.
func (c *Cache) Notify(ctx context.Context, changed func()) error {
	return c.Observe(ctx, func(client.Object) { changed() })
}

// Observe is Notify with the object that has changed, as it was and again as it is. It may be the metadata of any CRD.
func (c *Cache) Observe(ctx context.Context, changed func(client.Object)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, changed)
	if len(c.listeners) > 1 {
		return nil
	}
	_, err := c.watch(ctx, c.crds, definition())
	return err
}

func (c *Cache) notifyAll(object client.Object) {
	c.mu.Lock()
	listeners := c.listeners
	c.mu.Unlock()
	for _, changed := range listeners {
		changed(object)
	}
}

func (c *Cache) watch(ctx context.Context, in cache.Cache, kind client.Object) (cache.Informer, error) {
	informer, err := in.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err == nil {
		_, err = informer.AddEventHandler(kube.OnChange(c.notifyAll))
	}
	return informer, err
}

// follow starts or stops the watch of a kind, and returns what to read it from: the API server, until the watch has caught up.
func (c *Cache) follow(ctx context.Context, kind Kind, installed bool) (client.Reader, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	informer, following := c.followed[kind.CRD]
	if !installed {
		delete(c.followed, kind.CRD)
		if following {
			return nil, c.objects.RemoveInformer(ctx, kind.Object)
		}
		return nil, nil
	}
	if !following {
		var err error
		informer, err = c.watch(ctx, c.objects, kind.Object)
		if err == nil && kind.Keys != nil {
			err = c.objects.IndexField(ctx, kind.Object, keyIndex, kind.Keys)
		}
		if err != nil {
			return nil, err
		}
		c.followed[kind.CRD] = informer
	}
	if informer.HasSynced() {
		return c.objects, nil
	}
	return c.live, nil
}

// Lookup lists from the cache the objects that have a key. They must not be changed.
func (c *Cache) Lookup(ctx context.Context, kind Kind, key string, list client.ObjectList) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	return View{Cache: c}.read(ctx, kind, func(client.Reader) error {
		return c.objects.List(ctx, list, client.MatchingFields{keyIndex: key}, client.UnsafeDisableDeepCopy)
	})
}

// Current is informers.Cache.Current, on the API server's word that the kind is installed.
func (c *Cache) Current(ctx context.Context, kind Kind) (objects []client.Object, err error) {
	err = View{Cache: c, Fresh: true}.read(ctx, kind, func(client.Reader) (err error) {
		if _, err := c.follow(ctx, kind, true); err != nil {
			return err
		}
		objects, err = c.objects.Current(ctx, kind.Object)
		return err
	})
	return objects, err
}

// View reads from the cache, or with Fresh from the API server.
type View struct {
	*Cache
	Fresh bool
}

// List leaves the list empty if the kind is not installed.
func (v View) List(ctx context.Context, kind Kind, list client.ObjectList, options ...client.ListOption) error {
	return v.read(ctx, kind, func(from client.Reader) error { return from.List(ctx, list, options...) })
}

// Get leaves the object empty if there is none.
func (v View) Get(ctx context.Context, kind Kind, key client.ObjectKey, object client.Object) error {
	return v.read(ctx, kind, func(from client.Reader) error { return client.IgnoreNotFound(from.Get(ctx, key, object)) })
}

func (v View) read(ctx context.Context, kind Kind, read func(client.Reader) error) error {
	var from client.Reader = v.crds
	if v.Fresh {
		from = v.live
	}
	err := from.Get(ctx, client.ObjectKey{Name: kind.CRD}, definition())
	installed := err == nil
	if apierrors.IsNotFound(err) {
		err = nil
	}
	if err == nil && !v.Fresh {
		from, err = v.follow(ctx, kind, installed)
	}
	if err == nil && installed {
		err = read(from)
	}
	if err != nil {
		return &Error{Resource: kind.CRD, Cause: err}
	}
	return nil
}
