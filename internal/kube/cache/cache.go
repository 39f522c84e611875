package cache

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
)

// Cache keeps a source's objects. Unlike an informer's, it is never behind the writes that it is told of,
// so a count taken from it can guard a budget. Callers must not change the objects that it returns.
type Cache[T Object] struct {
	// Changed, if set, is told of each change that is left once an object is stripped, so a heartbeat wakes nobody.
	// before is nil for a new object, and after for a deleted one. It runs under the cache's lock, so it must not block or read this cache.
	Changed func(before, after T)
	// Unfiltered has Changed told of every new version, for a caller that reads the stripped fields elsewhere.
	Unfiltered bool
	// Reached, if set, is told whenever the API server has answered a list or a watch, as it does after an outage. It runs as Changed does.
	Reached func()
	// Index, if set, gives the key by which Indexed finds an object.
	Index func(T) string

	source Source[T]
	// listed closes at the first list, and answered at the first list or failure.
	listed, answered chan struct{}

	mu      sync.Mutex
	objects map[string]T
	indexed map[string]map[string]T
	// snapshot is a copy of objects, or nil if none has been asked for since they changed.
	snapshot map[string]T
	// seen is the resource version up to which the API server has reported everything.
	seen string
	// watched is the same for the watch alone, which Relist may overtake.
	watched string
	// restartWatch has the watch begin again with a list.
	restartWatch func()
	err          error
}

// New returns an empty cache. Set its fields, and then call Start or Relist.
func New[T Object](source Source[T]) *Cache[T] {
	return &Cache[T]{
		source: source, listed: make(chan struct{}), answered: make(chan struct{}), restartWatch: func() {},
		objects: map[string]T{}, indexed: map[string]map[string]T{},
	}
}

// Start is New and Cache.Start, for a caller that needs to know only that something has changed.
func Start[T Object](ctx context.Context, source Source[T], changed func()) *Cache[T] {
	c := New(source)
	c.Changed = func(_, _ T) { changed() }
	return c.Start(ctx)
}

// Start keeps the cache up to date until ctx ends. It returns the cache at once.
func (c *Cache[T]) Start(ctx context.Context) *Cache[T] {
	// Not wait.Until with no period: in a synctest bubble, timers that are due at once can crash Go's race detector.
	go func() {
		for ctx.Err() == nil {
			c.watch(ctx)
		}
	}()
	return c
}

// watch returns when ctx ends, or when restartWatch is called.
func (c *Cache[T]) watch(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.mu.Lock()
	c.restartWatch = cancel
	c.mu.Unlock()
	c.source.Stream(ctx, Handler[T]{Put: c.put, Remove: c.remove, Reset: c.reset, answered: c.setError})
}

// Relist reads every object now. It serves a caller that may not watch, or that must be sure that an object is missing.
func (c *Cache[T]) Relist(ctx context.Context) error {
	c.mu.Lock()
	before := c.seen
	c.mu.Unlock()
	all, version, err := c.source.List(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	restored := Newer(before, version)
	if restored {
		// The API server keeps a watch from a version that is yet to come open, and silent.
		c.watched = ""
		c.restartWatch()
	}
	c.replace(all, version, restored)
	return nil
}

// Listed closes once the first list is in.
func (c *Cache[T]) Listed() <-chan struct{} { return c.listed }

// Answered closes once the first list is in, or has failed.
func (c *Cache[T]) Answered() <-chan struct{} { return c.answered }

// Await returns once every channel is closed.
func Await(ctx context.Context, channels ...<-chan struct{}) error {
	for _, done := range channels {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// HasListed tells whether the first list is in.
func (c *Cache[T]) HasListed() bool { return isClosed(c.listed) }

// Err is why the watch is down, or nil.
func (c *Cache[T]) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Missing tells whether the API server has said that the objects' CRD is not installed.
func (c *Cache[T]) Missing() bool { return apierrors.IsNotFound(c.Err()) && !c.HasListed() }

// Get returns an object, or nil.
func (c *Cache[T]) Get(namespace, name string) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[toolscache.NewObjectName(namespace, name).String()]
}

// List returns the objects in no order.
func (c *Cache[T]) List() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(make([]T, 0, len(c.objects)), maps.Values(c.objects))
}

// ByName returns the objects of a source that has no more than one namespace.
func (c *Cache[T]) ByName() map[string]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	byName := make(map[string]T, len(c.objects))
	for _, object := range c.objects {
		byName[object.GetName()] = object
	}
	return byName
}

// Snapshot is ByName for objects that have no namespace, and reads none of them. Callers share the map, and must not change it.
func (c *Cache[T]) Snapshot() map[string]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshot == nil {
		c.snapshot = maps.Clone(c.objects)
	}
	return c.snapshot
}

// Len is the number of objects.
func (c *Cache[T]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.objects)
}

// Indexed returns the objects to which Index gives a key, in no order.
func (c *Cache[T]) Indexed(key string) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.indexed[key]))
}

// Observe takes over an object that the API server returned from a write or a get. The object must belong to the source.
func (c *Cache[T]) Observe(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A version that the watch has already delivered is skipped, as the object may since have been deleted.
	if c.isNews(object) {
		_ = c.source.deliver(object, c.store)
	}
}

// Forget drops an object that the API server has said is gone, unless another has taken its name.
func (c *Cache[T]) Forget(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept, found := c.objects[keyOf(object)]; found && kept.GetUID() == object.GetUID() {
		c.drop(kept)
	}
}

func (c *Cache[T]) put(object T)    { c.apply(object, c.store) }
func (c *Cache[T]) remove(object T) { c.apply(object, c.drop) }

func (c *Cache[T]) apply(object T, change func(T)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isNews(object) {
		change(object)
	}
	c.watched = object.GetResourceVersion()
	if Newer(c.watched, c.seen) {
		c.seen = c.watched
	}
}

func (c *Cache[T]) isNews(object T) bool {
	kept, found := c.objects[keyOf(object)]
	return Newer(object.GetResourceVersion(), c.seen) && (!found || !Newer(kept.GetResourceVersion(), object.GetResourceVersion()))
}

func (c *Cache[T]) reset(all []T, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replace(all, version, Newer(c.watched, version))
	c.watched, c.err = version, nil
	if c.Reached != nil {
		c.Reached()
	}
}

// replace takes in a list, which writes or a later list may have overtaken. restored means that
// versions have gone backwards, as they do when etcd is restored. The list is then all that counts.
func (c *Cache[T]) replace(all []T, version string, restored bool) {
	if !restored && Newer(c.seen, version) {
		return
	}
	ahead := func(key string) bool {
		kept, found := c.objects[key]
		return found && !restored && Newer(kept.GetResourceVersion(), version)
	}
	listed := make(map[string]bool, len(all))
	for _, object := range all {
		listed[keyOf(object)] = true
		if !ahead(keyOf(object)) {
			c.store(object)
		}
	}
	for key, kept := range c.objects {
		if !listed[key] && !ahead(key) {
			c.drop(kept)
		}
	}
	c.seen = version
	closeOnce(c.listed)
	closeOnce(c.answered)
}

func (c *Cache[T]) store(object T) {
	key := keyOf(object)
	before, found := c.objects[key]
	if found {
		c.unindex(before)
	}
	c.objects[key], c.snapshot = object, nil
	if c.Index != nil {
		index := c.Index(object)
		if c.indexed[index] == nil {
			c.indexed[index] = map[string]T{}
		}
		c.indexed[index][key] = object
	}
	switch {
	case c.Changed == nil:
	case !found || c.Unfiltered || Differ(before, object):
		c.Changed(before, object)
	case any(before) != any(object):
		// A planner that nothing wakes still holds the earlier version. These maps are most of a Node, so the two share them.
		object.SetLabels(before.GetLabels())
		object.SetAnnotations(before.GetAnnotations())
	}
}

func (c *Cache[T]) drop(object T) {
	kept, found := c.objects[keyOf(object)]
	if !found {
		return
	}
	c.unindex(kept)
	delete(c.objects, keyOf(kept))
	c.snapshot = nil
	if c.Changed != nil {
		c.Changed(kept, *new(T))
	}
}

func (c *Cache[T]) unindex(object T) {
	if c.Index == nil {
		return
	}
	index := c.Index(object)
	delete(c.indexed[index], keyOf(object))
	if len(c.indexed[index]) == 0 {
		delete(c.indexed, index)
	}
}

func (c *Cache[T]) setError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	if err != nil {
		closeOnce(c.answered)
	}
	if c.Reached != nil && !unavailable(err) {
		c.Reached()
	}
}

// Differ tells whether two copies of an object differ in more than their resource versions.
func Differ[T Object](before, after T) bool {
	same := after.DeepCopyObject().(T)
	same.SetResourceVersion(before.GetResourceVersion())
	return !reflect.DeepEqual(before, same)
}

func keyOf(object Object) string { return toolscache.MetaObjectToName(object).String() }

// Newer tells whether version a comes after b. It is also true if b is empty or the two can't be compared, unless a is empty.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return a != "" && (err != nil || order > 0)
}

func isClosed(channel chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func closeOnce(channel chan struct{}) {
	if !isClosed(channel) {
		close(channel)
	}
}
