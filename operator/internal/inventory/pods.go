package inventory

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
)

const podPageSize = 250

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
	for _, selector := range selectors {
		for token, more := "", true; more; more = token != "" {
			var page corev1.PodList
			err := live.List(ctx, &page, client.InNamespace(claim.Namespace), client.MatchingFieldsSelector{Selector: selector}, client.Limit(podPageSize), client.Continue(token))
			if err != nil {
				return nil, fmt.Errorf("listing the pods of the claim %s/%s: %w", claim.Namespace, claim.Name, err)
			}
			pods = append(pods, slices.DeleteFunc(page.Items, func(pod corev1.Pod) bool { return !claims.Uses(&pod, claim.Name) })...)
			token = page.Continue
		}
	}
	return pods, nil
}
