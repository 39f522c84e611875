package inventory

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube"
)

// Changes names what must be looked at again. The objects may be gone.
type Changes struct {
	// Nodes have changed, or their reports have, or their agents have come or gone.
	Nodes sets.Set[string]
	// Volumes have changed, or a Node that may reach them has, or its report has.
	Volumes sets.Set[string]
}

// Follower collects an index's changes for one controller.
type Follower struct {
	index   *Index
	kinds   sets.Set[reflect.Type]
	changed func()
	pending Changes
}

// Follow has changed called after each change to one of the kinds. It must not block. At first everything counts as changed.
func (x *Index) Follow(changed func(), kinds ...client.Object) *Follower {
	x.mu.Lock()
	defer x.mu.Unlock()
	f := &Follower{index: x, kinds: sets.New[reflect.Type](), changed: changed, pending: x.everything()}
	for _, kind := range kinds {
		f.kinds.Insert(reflect.TypeOf(kind))
	}
	x.followers = append(x.followers, f)
	return f
}

func (f *Follower) note(nodes, volumes []string) {
	f.pending.Nodes.Insert(nodes...)
	f.pending.Volumes.Insert(volumes...)
	f.changed()
}

// Take returns the changes since the last call.
func (f *Follower) Take() Changes {
	f.index.mu.Lock()
	defer f.index.mu.Unlock()
	taken := f.pending
	f.pending = Changes{sets.New[string](), sets.New[string]()}
	return taken
}

func (f *Follower) giveBack(changes Changes) {
	f.index.mu.Lock()
	defer f.index.mu.Unlock()
	f.pending = Changes{f.pending.Nodes.Union(changes.Nodes), f.pending.Volumes.Union(changes.Volumes)}
}

// Pass is a loop.Pass that is told of each change once, even if it fails. So it takes the changes in before it does anything else.
type Pass func(ctx context.Context, v *View, changed Changes) (again time.Duration, err error)

// AddLoop is kube.AddLoop for a controller that looks only at what has changed.
func (s Source) AddLoop(mgr manager.Manager, name string, pass Pass, notify kube.Notifier, watched ...client.Object) error {
	var follower *Follower
	start := func(ctx context.Context, changed func()) error {
		if _, err := s.Index(ctx); err != nil {
			return err
		}
		follower = s.index.Follow(changed, watched...)
		if notify == nil {
			return nil
		}
		return notify(ctx, changed)
	}
	return kube.AddLoop(mgr, name, func(ctx context.Context) (time.Duration, error) {
		v, err := s.view(ctx, s.Cache, s.index)
		if err != nil {
			return 0, err
		}
		changed, returned := follower.Take(), false
		defer func() {
			// A pass that panics may have missed some.
			if !returned {
				follower.giveBack(changed)
			}
		}()
		again, err := pass(ctx, v, changed)
		returned = true
		return again, err
	}, start, slices.DeleteFunc(slices.Clone(watched), indexed)...)
}

// Index returns the index once it is complete. ctx must last as long as the manager.
func (s Source) Index(ctx context.Context) (*Index, error) {
	s.feeding.once.Do(func() { s.feeding.err = s.feed(ctx) })
	return s.index, s.feeding.err
}

func indexed(kind client.Object) bool { return hasKind(fillOrder, kind) }

func hasKind(kinds []client.Object, kind client.Object) bool {
	return slices.ContainsFunc(kinds, func(o client.Object) bool { return reflect.TypeOf(o) == reflect.TypeOf(kind) })
}

// feed has the cache keep the index, and returns once that is complete.
func (s Source) feed(ctx context.Context) error {
	// A program that can't list a kind ends, so that its pod shows the fault.
	starting, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	fed := s.indexedKinds()
	if s.agents {
		fed = append(fed, &corev1.Pod{})
	}
	for _, kind := range fillOrder {
		if !hasKind(fed, kind) {
			continue
		}
		var handler toolscache.ResourceEventHandlerRegistration
		informer, err := s.Cache.GetInformer(starting, kind)
		if err == nil {
			handler, err = informer.AddEventHandler(kube.Handler(s.index.Apply))
		}
		if err == nil && !toolscache.WaitFor(starting, "", handler.HasSyncedChecker()) {
			err = starting.Err()
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("watching a %T: %w", kind, err)
		}
	}
	return nil
}
