// Package uninstall removes what would otherwise wait for a controller that has gone.
package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/logging"
)

// inFlight is how many pods are patched at once.
const inFlight = 16

// RemoveFinalizers takes the controller's finalizer off the pods of an API group's jobs, so that they can be deleted.
// It stops no pod, as a job that is cut short could harm its node. It tries until ctx ends, since its rights may be too new to be in effect.
func RemoveFinalizers(ctx context.Context, config *rest.Config, group string) error {
	config = rest.CopyConfig(config)
	config.QPS = -1 // The number of requests in flight is bounded instead.
	api, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	pods := api.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	var failure error
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		found, err := removeOnce(ctx, pods, group)
		if err != nil && ctx.Err() == nil {
			failure = err
			logging.From(ctx).Warn("Can't remove the finalizers, and will try again", "error", err)
		}
		// Only a look that finds none shows that the controller did not create one more pod as it went.
		return found == 0 && err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("pods may still have the finalizer %s: %w", v1alpha1.PodFinalizer, errors.Join(failure, err))
	}
	return nil
}

func removeOnce(ctx context.Context, pods metadata.Getter, group string) (found int, _ error) {
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: labels.Set{v1alpha1.GroupLabel: group}.String()})
	if err != nil {
		return 0, err
	}
	held := slices.DeleteFunc(list.Items, func(pod metav1.PartialObjectMetadata) bool {
		return !slices.Contains(pod.Finalizers, v1alpha1.PodFinalizer)
	})
	patch := fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, v1alpha1.PodFinalizer)
	errs := make([]error, len(held))
	workqueue.ParallelizeUntil(ctx, inFlight, len(held), func(i int) {
		_, err := pods.Namespace(held[i].Namespace).Patch(ctx, held[i].Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		errs[i] = client.IgnoreNotFound(err)
	})
	return len(held), cmp.Or(errs...)
}
