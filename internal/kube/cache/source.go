// Package cache follows objects in the API server, on client-go's reflector.
//
// A Source says which objects to follow, and can stream their changes. A Cache keeps them in memory.
// The package doesn't import controller-runtime, which would double the memory of the smaller programs.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"nodekit.dev/nodekit/internal/kube/backoff"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/timing"
)

// pageSize keeps a large cluster's objects from being in memory whole, since each page is stripped as it arrives.
const pageSize = 250

const (
	// firstFailure skips the waits that are meant for lost races, so that a watch first waits 0.4 s.
	firstFailure backoff.Failures = 3
	longestWait                   = 30 * time.Second
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Source is a set of objects in the API server. Make one with FromREST, or with kube.Source.
type Source[T Object] struct {
	Client toolscache.ListerWatcherWithContext
	// Strip, if set, drops in place what needn't be kept. It may see an object twice. Managed fields are always dropped.
	Strip func(T)
	// Optional keeps a missing CRD out of the log.
	Optional bool
}

// RESTClient speaks to one group of custom resources, whose types register adds to a scheme.
func RESTClient(config *rest.Config, api schema.GroupVersion, register func(*runtime.Scheme) error) (*rest.RESTClient, error) {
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

// FromREST returns a resource's objects. An empty namespace or field selector leaves none out.
func FromREST[T Object](client rest.Interface, resource, namespace, fieldSelector string) Source[T] {
	narrow := func(options *metav1.ListOptions) { options.FieldSelector = fieldSelector }
	return Source[T]{Client: toolscache.NewFilteredListWatchFromClient(client, resource, namespace, narrow)}
}

// Handler takes a source's changes in order.
type Handler[T Object] struct {
	Put    func(T)
	Remove func(last T)
	// Reset gives the whole set as of a resource version: first, and again after any gap in the watch.
	Reset func(all []T, version string)

	// answered, if set, is told how each list or watch request went.
	answered func(error)
}

// Stream feeds a handler until ctx ends, and retries for as long as it must. It keeps no copy of the objects.
func (s Source[T]) Stream(ctx context.Context, h Handler[T]) {
	if h.answered == nil {
		h.answered = func(error) {}
	}
	pace, reset := pacerFrom(ctx), h.Reset
	defer pace.catchUp()
	h.Reset = func(all []T, version string) {
		reset(all, version)
		pace.catchUp()
	}
	failures := firstFailure
	client := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			all, version, err := s.List(ctx)
			list := &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
			for _, object := range all {
				list.Items = append(list.Items, object)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.watch(ctx, options, h.answered, pace)
		},
	}
	kind := fmt.Sprintf("%T", *new(T))
	reflector := toolscache.NewReflectorWithOptions(client, nil, store[T]{s, h}, toolscache.ReflectorOptions{Name: kind, TypeDescription: kind})
	// The reflector's own loop would log a missing CRD for ever.
	for ctx.Err() == nil {
		began := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		h.answered(cmp.Or(err, errors.New("the watch has ended")))
		pace.failed(err)
		expected := err == nil || ctx.Err() != nil || errors.Is(err, errGaveUp) || apierrors.IsResourceExpired(err) || s.Optional && apierrors.IsNotFound(err)
		if !expected {
			logging.From(ctx).Warn("Can't watch, and will try again", "error", err)
		}
		if time.Since(began) > longestWait {
			failures = firstFailure
		}
		// Every node's watch expires at once when a server restarts.
		_ = timing.Sleep(ctx, wait.Jitter(failures.Add(err, longestWait), 0.5))
		pace.rest(ctx, err)
	}
}

// watch waits for a server that is down or busy, and then goes on from the same version. Left
// to itself, the reflector would wait up to a minute, or give up the watch and list again.
func (s Source[T]) watch(ctx context.Context, options metav1.ListOptions, answered func(error), pace *pacer) (watch.Interface, error) {
	for began, failures := time.Now(), firstFailure; ; {
		changes, err := s.Client.WatchWithContext(ctx, options)
		if !unavailable(err) {
			// A watch that begins with the whole list is no answer until that is in.
			// If it fails, the reflector asks for an ordinary list, which gives the answer.
			if options.SendInitialEvents == nil {
				answered(err)
			}
			return changes, err
		}
		answered(err)
		if failures == firstFailure {
			logging.From(ctx).Warn("Waiting for the API server", "error", err)
		}
		if timing.Sleep(ctx, failures.Add(err, longestWait)) != nil {
			return nil, ctx.Err()
		}
		if options.SendInitialEvents != nil {
			pace.rest(ctx, err)
		} else if time.Since(began) > resumeFor && pace.mayRest() {
			// Only a list shows when a stream that has rested is current again.
			return nil, errGaveUp
		}
	}
}

// List reads every object now, and returns their resource version.
func (s Source[T]) List(ctx context.Context) (all []T, version string, err error) {
	version, err = EachItem(ctx, s.Client, func(item runtime.Object) error {
		return s.deliver(item, func(object T) { all = append(all, object) })
	})
	if apierrors.IsResourceExpired(err) {
		// Told the cause, a reflector would begin again with no pause and no warning.
		err = errors.New("a list took too long, and must begin again: " + err.Error())
	}
	return all, version, err
}

// EachItem visits the items of each page before it asks for the next. An item that is kept doesn't keep its page in memory.
// It names no resource version, so a list is never stale and a new leader knows all that the last one did.
func EachItem(ctx context.Context, client toolscache.ListerWithContext, visit func(runtime.Object) error) (version string, _ error) {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := client.ListWithContext(ctx, options)
		if err != nil {
			return "", err
		}
		list := page.(metav1.ListInterface)
		options.Continue = list.GetContinue()
		if err := meta.EachListItemWithAlloc(page, visit); err != nil || options.Continue == "" {
			return list.GetResourceVersion(), err
		}
	}
}

// deliver strips an object and passes it on.
func (s Source[T]) deliver(item any, to func(T)) error {
	object, ok := item.(T)
	if !ok {
		return fmt.Errorf("the API server sent a %T", item)
	}
	object.SetManagedFields(nil)
	if s.Strip != nil {
		s.Strip(object)
	}
	to(object)
	return nil
}

// store fits a Handler to the untyped interface of a reflector.
type store[T Object] struct {
	Source[T]
	Handler[T]
}

func (s store[T]) Add(item any) error    { return s.deliver(item, s.Put) }
func (s store[T]) Update(item any) error { return s.deliver(item, s.Put) }
func (s store[T]) Delete(item any) error { return s.deliver(item, s.Remove) }
func (s store[T]) Resync() error         { return nil }

func (s store[T]) Replace(items []any, version string) error {
	all := make([]T, 0, len(items))
	for _, item := range items {
		if err := s.deliver(item, func(object T) { all = append(all, object) }); err != nil {
			return err
		}
	}
	s.Reset(all, version)
	return nil
}

// Transformer strips the objects of a streamed list as they arrive, and not once all are in memory.
func (s store[T]) Transformer() toolscache.TransformFunc {
	return func(item any) (any, error) { return item, s.deliver(item, func(T) {}) }
}
