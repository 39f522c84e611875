package inventory

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/operator/api/move/fit"
)

// PodsUsing lists the pods that use a claim. It reads every pod of the claim's namespace.
func PodsUsing(ctx context.Context, live client.Reader, claim *corev1.ObjectReference) ([]corev1.Pod, error) {
	return podsUsing(ctx, live, claim, fields.Everything())
}

// PodsUsingOn is PodsUsing for the pods that have not started, and those on some nodes. It reads no others.
func PodsUsingOn(ctx context.Context, live client.Reader, claim *corev1.ObjectReference, nodes []string) ([]corev1.Pod, error) {
	const phase, pending = "status.phase", string(corev1.PodPending)
	selectors := []fields.Selector{fields.OneTermEqualSelector(phase, pending)}
	for _, node := range nodes {
		selectors = append(selectors, fields.AndSelectors(fields.OneTermEqualSelector("spec.nodeName", node), fields.OneTermNotEqualSelector(phase, pending)))
	}
	return podsUsing(ctx, live, claim, selectors...)
}

func podsUsing(ctx context.Context, live client.Reader, claim *corev1.ObjectReference, selectors ...fields.Selector) (pods []corev1.Pod, _ error) {
	unrelated := func(pod corev1.Pod) bool { return !claims.Uses(&pod, claim.Name) }
	for _, selector := range selectors {
		found, err := fit.PodsExcept(ctx, live, unrelated, client.InNamespace(claim.Namespace), client.MatchingFieldsSelector{Selector: selector})
		if err != nil {
			return nil, fmt.Errorf("finding what uses the claim %s/%s: %w", claim.Namespace, claim.Name, err)
		}
		pods = append(pods, found...)
	}
	return pods, nil
}
