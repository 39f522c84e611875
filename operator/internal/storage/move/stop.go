package move

import (
	"context"
	"errors"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// podDown tells whether a move keeps its claim's pods from running.
func podDown(s v1alpha1.VolumeMoveStatus) bool {
	return s.Phase == v1alpha1.Stopping || s.Phase == v1alpha1.Syncing || s.Phase == v1alpha1.Switching || s.Phase == v1alpha1.Cancelling && s.Failure.PodStopped
}

// seekStop finds out whether the pods of a move that is ReadyToStop may be stopped, and takes the slot of their node if so. It keeps the slot while they are down.
// A leader has the slot for its whole group.
func (c *Controller) seekStop(ctx context.Context, w *plan.World) (err error) {
	key, s := client.ObjectKeyFromObject(w.Move), w.Move.Status
	if podDown(s) && s.InUse && !w.Follows() {
		if s.Phase == v1alpha1.Syncing && s.Copy.Verified && w.Receiver.Pod == nil && w.Claim != nil && w.CompanionsVerified() {
			w.Refusal, err = c.misfit(ctx, w)
		}
		return errors.Join(err, c.slots.keep(ctx, key, s.Source.Node))
	}
	if !plan.ReadyToStop(w.Move) || !plan.MayCopy(w) || w.Sender.Waiting != "" || w.Receiver.Waiting != "" || !w.CompanionsCopied() {
		return c.slots.release(ctx, key)
	}
	w.Refusal, w.Blocker, err = c.rehearse(ctx, w)
	switch {
	case err != nil:
		w.Blocker = "a check failed: " + err.Error()
		return err
	case w.Refusal != "", w.Blocker != "", len(w.Scheduled()) == 0, w.Follows():
		return c.slots.release(ctx, key)
	}
	w.Blocker, err = c.slots.take(ctx, key, w.SourceNode)
	return err
}

// misfit judges the target's node once more, since nothing keeps the pod's place there during the last pass.
func (c *Controller) misfit(ctx context.Context, w *plan.World) (string, error) {
	workload, err := fit.Read(ctx, c.live, w.Claim)
	if err != nil {
		return "", err
	}
	workload.Along = w.Claims()
	return c.cluster().Misfit(ctx, workload, w.Move.Status.Source.Node, w.Move.Status.Target.Node)
}

// rehearse checks all that would otherwise fail once the claim has been deleted. Much may have changed during a long copy.
func (c *Controller) rehearse(ctx context.Context, w *plan.World) (refusal, blocker string, _ error) {
	workload, err := fit.Read(ctx, c.live, w.Claim)
	if err != nil {
		return "", "", err
	}
	w.PodDue, workload.Along = workload.InUse, w.Claims()
	if refusal := workload.Refusal(); refusal != "" {
		return refusal, "", nil
	}
	if refusal, err := c.rehearseClaim(ctx, w.Claim); refusal != "" || err != nil {
		return refusal, "", err
	}
	target := w.Move.Status.Target.Node
	if fault, err := c.cluster().Recheck(ctx, workload, target, w.Target); fault != "" || err != nil {
		return "", "on " + target + ", " + fault, err
	}
	if !lifecycle.Ready(w.SourceNode) {
		return "", "the node " + w.SourceNode.Name + " is not Ready", nil
	}
	pods := w.Scheduled()
	if i := slices.IndexFunc(pods, fit.RunsToCompletion); i >= 0 {
		return "", "the pod " + pods[i].Name + " is a Job's, and has not finished", nil
	}
	for _, pod := range pods {
		if err := c.evict(ctx, &pod, metav1.DryRunAll); err != nil {
			return "", "the pod " + pod.Name + " can't be evicted: " + strings.TrimSuffix(err.Error(), "."), nil
		}
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := c.live.List(ctx, &budgets, client.InNamespace(w.Move.Namespace)); err != nil {
		return "", "", err
	}
	if obstacle := claims.BudgetsAllowAll(budgets.Items, pods); obstacle != nil {
		blocker = obstacle.Error()
	}
	return "", blocker, nil
}
