package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
)

const (
	// leastRest gathers a burst of changes into one round.
	leastRest = 100 * time.Millisecond
	// mostRest bounds how late a round notices what only the clock changes.
	mostRest = 5 * time.Second
	// relistAfter spares a server that fails each list, or ends each watch at once.
	relistAfter = time.Second
)

// Round reads through the Cluster that it is given, and says whether the watch is done.
type Round func(ctx context.Context, c *Cluster) (done bool, _ error)

// Watch calls round, and again whenever something that it has listed changes, until ctx ends.
// Each list is requested once and then watched with the same selectors, so a watch reads no more of the cluster than one round does.
func (c *Cluster) Watch(ctx context.Context, round Round) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &watcher{WithWatch: c.Client, life: ctx, changed: loop.NewTrigger(), lists: map[listKey]*watchedList{}}
	watched := *c
	watched.Client = w
	for ctx.Err() == nil {
		began := time.Now()
		done, err := round(ctx, &watched)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil || done:
			return err
		}
		if err := w.endRound(); err != nil {
			return err
		}
		// In a large cluster something always changes, and rounds must not take a whole core.
		_ = timing.Sleep(ctx, max(leastRest, min(2*time.Since(began), mostRest)))
		select {
		case <-w.changed:
		case <-time.After(mostRest):
		case <-ctx.Done():
		}
	}
	return nil
}

type listKey struct {
	kind                      schema.GroupVersionKind
	namespace, labels, fields string
}

type watchedList struct {
	objects map[string]runtime.Object
	stop    func()
	// used is set if this round has asked for the list.
	used bool
}

// watcher is a client that answers each list from memory after the first time. Unlike an informer, it passes a failure on,
// so that what can't be read becomes a Gap and is not shown as it last was.
type watcher struct {
	client.WithWatch
	// life bounds the watches, which outlast the context of the List that starts them.
	life    context.Context
	changed loop.Trigger

	mu    sync.Mutex
	lists map[listKey]*watchedList
	// refused is set once RBAC has refused a watch.
	refused error
}

// List gives every object in one page.
func (w *watcher) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	kind, err := w.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	scope := *(&client.ListOptions{}).ApplyOptions(options)
	key := listKey{kind, scope.Namespace, fmt.Sprint(scope.LabelSelector), fmt.Sprint(scope.FieldSelector)}
	if items, found := w.recall(key); found {
		return meta.SetList(into, items)
	}
	items, err := w.start(ctx, key, into.DeepCopyObject(), scope)
	if err != nil {
		if !apierrors.IsForbidden(err) {
			time.AfterFunc(relistAfter, w.changed.Notify)
		}
		return err
	}
	return meta.SetList(into, items)
}

func (w *watcher) recall(key listKey) (items []runtime.Object, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	list := w.lists[key]
	if list == nil {
		return nil, false
	}
	list.used = true
	return list.copies(), true
}

func (l *watchedList) copies() (items []runtime.Object) {
	for _, name := range slices.Sorted(maps.Keys(l.objects)) {
		items = append(items, l.objects[name].DeepCopyObject())
	}
	return items
}

func (l *watchedList) put(object runtime.Object) {
	o := object.(client.Object)
	o.SetManagedFields(nil)
	l.objects[client.ObjectKeyFromObject(o).String()] = o
}

// start lists, and watches from where the list ends.
func (w *watcher) start(ctx context.Context, key listKey, empty runtime.Object, scope client.ListOptions) ([]runtime.Object, error) {
	list := &watchedList{objects: map[string]runtime.Object{}, used: true}
	version, err := eachItem(ctx, w.WithWatch, empty, &scope, func(o runtime.Object) error { list.put(o); return nil })
	if err != nil {
		return nil, err
	}
	items := list.copies()
	scope.Limit, scope.Raw = 0, &metav1.ListOptions{ResourceVersion: version}
	stream, err := w.Watch(w.life, empty.(client.ObjectList), &scope)

	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case apierrors.IsForbidden(err):
		item := key.kind.GroupVersion().WithKind(strings.TrimSuffix(key.kind.Kind, "List"))
		w.refused = Refusal(item, "watch", scope.Namespace, err)
	case err != nil:
		// The next round lists again.
	case w.lists[key] != nil:
		// Another of the round's queries has asked for the same list.
		stream.Stop()
	default:
		list.stop, w.lists[key] = stream.Stop, list
		go w.follow(key, list, stream)
	}
	return items, nil
}

// follow keeps a list current. When the server ends the watch, the list is forgotten, and the next round requests it again.
func (w *watcher) follow(key listKey, list *watchedList, stream watch.Interface) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(client.Object)
		if !ok || event.Type == watch.Error {
			break
		}
		w.change(func() {
			list.put(object)
			if event.Type == watch.Deleted {
				delete(list.objects, client.ObjectKeyFromObject(object).String())
			}
		})
	}
	time.Sleep(relistAfter)
	w.change(func() {
		if w.lists[key] == list {
			delete(w.lists, key)
		}
	})
}

func (w *watcher) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	w.changed.Notify()
}

// endRound stops the watches that the round had no use for.
func (w *watcher) endRound() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, list := range w.lists {
		if !list.used {
			list.stop()
			delete(w.lists, key)
		}
		list.used = false
	}
	return w.refused
}
