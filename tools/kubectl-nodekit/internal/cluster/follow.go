package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
)

var errEnough = errors.New("nothing more is wanted")

// Outcome is whether a controller's work, such as a job's run, has ended, and how.
type Outcome string

// The outcomes.
const (
	Unfinished Outcome = "Unfinished"
	Complete   Outcome = "Complete"
	Failed     Outcome = "Failed"
)

// Following is a watch of one object that asks a controller for some work.
type Following[T cache.Object] struct {
	Object T
	// List is an empty list of the object's kind.
	List client.ObjectList
	// StartTimeout is how long the controller has to give its first answer.
	StartTimeout time.Duration
	// NoAnswer and Deleted are the errors for the two ways in which the watch may be cut short.
	NoAnswer, Deleted error
	// See takes each version of the object.
	See func(T) (answered, done bool, _ error)
}

// Run returns once See is done. It outlasts failures of the API server, which may be on a node that the work takes down.
func (f Following[T]) Run(ctx context.Context, c *Cluster) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	silence := time.AfterFunc(f.StartTimeout, func() { stop(f.NoAnswer) })
	defer silence.Stop()
	see := func(stored T) {
		if stored.GetUID() != f.Object.GetUID() {
			stop(f.Deleted)
		}
		if ctx.Err() != nil {
			return
		}
		answered, done, err := f.See(stored)
		if answered {
			silence.Stop()
		}
		if done || err != nil {
			stop(cmp.Or(err, errEnough))
		}
	}
	kube.Source[T](c.Client, f.List, nil, client.InNamespace(f.Object.GetNamespace()), Named(f.Object.GetName())).Stream(ctx, cache.Handler[T]{
		Put:    see,
		Remove: func(T) { stop(f.Deleted) },
		Reset: func(all []T, _ string) {
			if len(all) == 0 {
				stop(f.Deleted)
			} else {
				see(all[0])
			}
		},
	})
	if err := context.Cause(ctx); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}
