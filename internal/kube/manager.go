package kube

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/logging"
)

// Notifier arranges for changed to be called after changes that the manager's cache doesn't see.
type Notifier func(ctx context.Context, changed func()) error

// AddLoop has the leader run pass after objects of the watched kinds change in the manager's cache, and when notify says so, if that is not nil.
func AddLoop(mgr manager.Manager, name string, pass loop.Pass, notify Notifier, watched ...client.Object) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		trigger := loop.NewTrigger()
		// A program that can't list a kind ends, so that its pod shows the fault.
		starting, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		for _, kind := range watched {
			informer, err := mgr.GetCache().GetInformer(starting, kind)
			if err == nil {
				_, err = informer.AddEventHandler(OnChange(func(client.Object) { trigger.Notify() }))
			}
			if err != nil && ctx.Err() == nil {
				return fmt.Errorf("watching a %T for the %s controller: %w", kind, name, err)
			}
		}
		if notify != nil {
			if err := notify(ctx, trigger.Notify); err != nil {
				return err
			}
		}
		// A burst of changes, such as a node's 100 new PVs, shares a pass. The dearer the last pass, the more of them do.
		trigger.Run(logging.Into(ctx, logging.From(ctx).With("controller", name)), loop.Options{Batch: 100 * time.Millisecond, CostFactor: 20}, recovering(pass))
		return nil
	}))
}

// recovering turns a panic into an error, as controller-runtime does for a reconciler, so that one bad object doesn't stop the other controllers.
func recovering(pass loop.Pass) loop.Pass {
	return func(ctx context.Context) (again time.Duration, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return pass(ctx)
	}
}

// Handler passes on each of an informer's events. before is nil for a new object, and after for a deleted one.
func Handler(changed func(before, after client.Object)) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(client.Object)) },
		UpdateFunc: func(before, after any) { changed(before.(client.Object), after.(client.Object)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			if last, ok := object.(client.Object); ok {
				changed(last, nil)
			}
		},
	}
}

// Matters is false for a change to fields that the cache strips, such as a Node's heartbeat. A resync matters.
func Matters(before, after client.Object) bool {
	return before == nil || after == nil || before.GetResourceVersion() == after.GetResourceVersion() || cache.Differ(before, after)
}

// OnChange calls changed with each side of every change that Matters.
func OnChange(changed func(client.Object)) toolscache.ResourceEventHandler {
	return Handler(func(before, after client.Object) {
		if !Matters(before, after) {
			return
		}
		for _, object := range []client.Object{before, after} {
			if object != nil {
				changed(object)
			}
		}
	})
}
