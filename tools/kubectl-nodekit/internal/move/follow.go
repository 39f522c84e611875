package move

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

var (
	errNoAnswer = errors.New("no operator took the move up")
	errDeleted  = errors.New("the VolumeMove was deleted before it had finished")
)

// Follower shows moves until they end.
type Follower struct {
	Cluster *cluster.Cluster
	// Out gets the progress, unless Document is set to take that. Err gets the rest.
	Out, Err screen.Screen
	Document func(Progress) error
	// StartTimeout is how long the operator has to give its first answer.
	StartTimeout time.Duration
	// NoWait returns as soon as the operator has accepted the move.
	NoWait bool
}

// Start creates a move, and follows it.
func (f Follower) Start(ctx context.Context, namespace string, spec api.VolumeMoveSpec) (Progress, error) {
	const longestPrefix = 57
	prefix := strings.TrimRight(spec.ClaimName[:min(len(spec.ClaimName), longestPrefix)], ".-") + "-"
	m := &api.VolumeMove{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: prefix}, Spec: spec}
	if err := ctx.Err(); err != nil {
		return Progress{}, err
	}
	// The request is not cancelled with ctx, or a move could be running whose name nobody was told.
	if err := f.Cluster.Client.Create(context.WithoutCancel(ctx), m); err != nil {
		return Progress{}, cluster.Refusal(moving.Kind, "create", namespace, err)
	}
	f.Err.Say(screen.Plain, "Created VolumeMove "+m.Name+".")
	last, err := f.follow(ctx, m)
	if !errors.Is(err, errNoAnswer) {
		return last, err
	}
	// Left there, it would stop the pod whenever an operator came, with nobody expecting that.
	if failure := f.Cluster.Client.Delete(context.WithoutCancel(ctx), m, client.Preconditions{UID: &m.UID}); client.IgnoreNotFound(failure) != nil {
		return last, fmt.Errorf("%w. The VolumeMove %s is left, and has to be deleted: %w", err, m.Name, cluster.Refusal(moving.Kind, "delete", namespace, failure))
	}
	return last, fmt.Errorf("%w. The move is called off", err)
}

// Join follows a move that is under way.
func (f Follower) Join(ctx context.Context, m *api.VolumeMove) (Progress, error) {
	f.Err.Say(screen.Plain, "Following VolumeMove "+m.Name+", which is under way.")
	return f.follow(ctx, m)
}

func (f Follower) follow(ctx context.Context, m *api.VolumeMove) (last Progress, _ error) {
	printer := &printer{Screen: f.Out}
	err := cluster.Following[*api.VolumeMove]{
		Object: m, List: &api.VolumeMoveList{}, StartTimeout: f.StartTimeout, Deleted: errDeleted,
		NoAnswer: fmt.Errorf("%w in %s. Run `kubectl nodekit doctor`, and read the operator's log", errNoAnswer, f.StartTimeout),
		See: func(stored *api.VolumeMove) (answered, done bool, err error) {
			now := progressOf(stored)
			if now.Phase == "" || reflect.DeepEqual(now, last) {
				return false, false, nil
			}
			if last = now; f.Document != nil {
				err = f.Document(now)
			} else {
				printer.show(now)
			}
			return true, now.Phase.Ended() || f.NoWait && accepted(now), err
		},
	}.Run(ctx, f.Cluster)
	printer.clear()
	if !last.Phase.Ended() && !errors.Is(err, errDeleted) && !errors.Is(err, errNoAnswer) {
		printGoesOn(f.Err, m, last.Phase)
	}
	return last, err
}

// accepted is false while the operator is about to refuse a move for lack of a target.
func accepted(p Progress) bool {
	return p.Phase != api.Pending || !strings.HasPrefix(p.Message, "Looking for a target")
}
