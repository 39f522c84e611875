package handmade

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumes,verbs=list;patch

const pageSize = 500

// Label labels those of the named PVs that need it, and returns the ones that it could not.
func Label(ctx context.Context, w client.Writer, x *inventory.Index, names sets.Set[string]) (failed []string, _ error) {
	var errs []error
	for _, name := range sets.List(names) {
		pv := x.Volume(name)
		if pv == nil {
			continue
		}
		if err := label(ctx, w, x, pv); err != nil {
			failed, errs = append(failed, name), append(errs, err)
		}
	}
	return failed, errors.Join(errs...)
}

// Survey reads the PVs uncached. If it succeeds, every PV that was made before the call has its labels.
func Survey(ctx context.Context, live client.Reader, w client.Writer, x *inventory.Index) error {
	var errs []error
	for token := ""; ; {
		var page corev1.PersistentVolumeList
		err := live.List(ctx, &page, client.Limit(pageSize), client.Continue(token))
		if err != nil {
			return fmt.Errorf("can't list PVs: %w", err)
		}
		for i := range page.Items {
			errs = append(errs, label(ctx, w, x, &page.Items[i]))
		}
		token = page.Continue
		if token == "" {
			return errors.Join(errs...)
		}
	}
}

func label(ctx context.Context, w client.Writer, x *inventory.Index, pv *corev1.PersistentVolume) error {
	changes := edits(x, pv)
	if len(changes) == 0 {
		return nil
	}
	// The patch has no lock, so it can't lose to the binder. A label that lands on a later PV of this name has the wrong UID, and is mended.
	patch := kube.MetadataPatch(map[string]any{"labels": changes})
	err := w.Patch(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pv.Name}}, patch)
	if err != nil {
		return client.IgnoreNotFound(fmt.Errorf("can't label PV %s: %w", pv.Name, err))
	}
	logging.From(ctx).Info("Labelled a PV for the agents of its nodes", "pv", pv.Name)
	return nil
}
