package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// CancelAll deletes the unfinished moves of the operator in a namespace, and waits for that operator to end them and to release their PVs.
// An operator that was removed before then could leave a pod down. If the time runs out, only that is an error.
func CancelAll(ctx context.Context, c client.Client, namespace string, timeout time.Duration) error {
	cancelled, left := sets.New[types.UID](), errors.New("the moves could not be read")
	err := wait.PollUntilContextTimeout(ctx, shortPoll, timeout, true, func(ctx context.Context) (bool, error) {
		underWay, err := deleteUnfinished(ctx, c, namespace)
		if meta.IsNoMatchError(err) {
			return true, nil
		}
		var marked corev1.PersistentVolumeList
		if err := errors.Join(err, c.List(ctx, &marked, client.MatchingLabels{volumekeys.MoveLabel: namespace})); err != nil {
			logging.From(ctx).Warn("Can't cancel the moves, and will try again", "error", err)
			return false, nil
		}
		left = nil
		for _, m := range underWay {
			cancelled.Insert(m.UID)
			if podDown(m.Status) {
				left = fmt.Errorf("the VolumeMove %s/%s is %s, and its pod is down until the operator ends it: %s", m.Namespace, m.Name, m.Status.Phase, m.Status.Message)
			}
		}
		for _, pv := range marked.Items {
			if mark := volumekeys.ReadMoveMark(&pv); cancelled.Has(mark.UID) && mark.Until.IsZero() {
				return false, nil
			}
		}
		return len(underWay) == 0, nil
	})
	if err == nil {
		return nil
	}
	return left
}

func deleteUnfinished(ctx context.Context, c client.Client, namespace string) (underWay []v1alpha1.VolumeMove, _ error) {
	var moves v1alpha1.VolumeMoveList
	errs := []error{c.List(ctx, &moves)}
	for _, m := range moves.Items {
		if m.Status.Operator != namespace || m.Status.Phase.Ended() && m.DeletionTimestamp == nil {
			continue
		}
		underWay = append(underWay, m)
		if m.DeletionTimestamp == nil {
			logging.From(ctx).Info("Cancelling a move", "move", m.Namespace+"/"+m.Name, "phase", m.Status.Phase)
			errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, &m, client.Preconditions{UID: &m.UID})))
		}
	}
	return underWay, errors.Join(errs...)
}
