package move

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// traffic is what the moves under way have taken.
type traffic struct {
	// copies counts the moves that are copying to or from each node. A group counts as one.
	copies map[string]int
	// claims names the move of each claim.
	claims  map[client.ObjectKey]string
	targets map[string]bool
}

func (c *Controller) traffic() traffic {
	t := traffic{map[string]int{}, map[client.ObjectKey]string{}, map[string]bool{}}
	for _, m := range c.moves.List() {
		s := m.Status
		if !begun(m) || s.Phase.Ended() {
			continue
		}
		t.claims[client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.ClaimName}], t.targets[s.Target.Name] = m.Name, true
		for _, companion := range s.Companions {
			t.claims[client.ObjectKey{Namespace: m.Namespace, Name: companion.ClaimName}], t.targets[companion.TargetVolume] = companion.Name, true
		}
		if s.Phase == v1alpha1.Starting || s.Leader.Name != "" {
			continue
		}
		t.copies[s.Source.Node]++
		if s.Target.Node != s.Source.Node {
			t.copies[s.Target.Node]++
		}
	}
	return t
}

// moving names the move of a claim, or gives "".
func (t traffic) moving(namespace, claim string) string {
	return t.claims[client.ObjectKey{Namespace: namespace, Name: claim}]
}

// findGroup looks for the candidate's leader, and for the moves that could become its companions.
func (c *Controller) findGroup(candidate *plan.Candidate) {
	m := candidate.Move
	candidate.Pending = map[string]*v1alpha1.VolumeMove{}
	for _, other := range c.moves.List() {
		if _, found := plan.Place(other, m); found {
			candidate.Leader = other
		}
		if other.Namespace == m.Namespace && !begun(other) && !other.Status.Phase.Ended() && other.DeletionTimestamp == nil {
			candidate.Pending[other.Spec.ClaimName] = other
		}
	}
}

func (c *Controller) cluster() *fit.Cluster {
	cluster := &fit.Cluster{Reader: c.live}
	cluster.Nodes, cluster.Volumes = c.index.All()
	return cluster
}

// admit takes a move from its creation to the phase Copying.
func (c *Controller) admit(ctx context.Context, m *v1alpha1.VolumeMove) (time.Duration, error) {
	c.admitting.Lock()
	defer c.admitting.Unlock()
	claim, err := fit.Get[corev1.PersistentVolumeClaim](ctx, c.live, m.Namespace, m.Spec.ClaimName)
	if err != nil {
		return 0, err
	}
	candidate, t := &plan.Candidate{Now: c.Clock.Now(), Move: m, Operator: c.namespace}, c.traffic()
	c.findGroup(candidate)
	busy := func(node string) bool { return candidate.Leader == nil && t.copies[node] >= int(max(c.PerNode, 1)) }
	if claim != nil {
		if pv := c.index.Volume(claim.Spec.VolumeName); pv != nil {
			// Another release of nodekit looks after its own volumes.
			if owner := inventory.OwnerNamespace(pv); m.Status.Operator == "" && owner != "" && owner != c.namespace {
				return 0, nil
			}
			if node := c.index.NodeOf(pv); node != nil && busy(node.Name) {
				candidate.Ahead = "other moves to finish on " + node.Name
			}
		}
	}
	if other := t.moving(m.Namespace, m.Spec.ClaimName); other != "" && other != m.Name {
		candidate.Ahead = "the VolumeMove " + other + ", which is moving the same claim"
	}
	if claim != nil && candidate.Ahead == "" {
		if err := c.examine(ctx, candidate, claim, t, busy); err != nil {
			return 0, err
		}
	}
	status := plan.Admit(candidate)
	if status.Phase == v1alpha1.Copying {
		if err := c.setFinalizer(ctx, m, controllerutil.AddFinalizer); err != nil {
			return 0, err
		}
	}
	if err := c.store(ctx, m, status, claim); err != nil {
		return 0, err
	}
	switch {
	case status.Phase != v1alpha1.Pending:
		return atOnce, nil
	case c.Clock.Since(status.Since.Time) > time.Minute:
		return longPoll, nil
	}
	return poll, nil
}

func (c *Controller) examine(ctx context.Context, candidate *plan.Candidate, claim *corev1.PersistentVolumeClaim, t traffic, busy func(string) bool) (err error) {
	candidate.Workload, err = fit.Read(ctx, c.live, claim)
	if err != nil || candidate.Workload.Refusal() != "" {
		return err
	}
	if node := c.index.NodeOf(candidate.Workload.Source); node != nil {
		candidate.Node = node.Name
	}
	candidate.Forbidden, err = c.rehearseClaim(ctx, claim)
	if err != nil || !candidate.WantsTarget() {
		return err
	}
	cluster, spec := c.cluster(), candidate.Move.Spec
	cluster.Busy, cluster.Asked = busy, map[string]v1alpha1.VolumeMoveSpec{}
	for claim, m := range candidate.Pending {
		cluster.Asked[claim] = m.Spec
	}
	if leader := candidate.Leader; leader != nil {
		place, _ := plan.Place(leader, candidate.Move)
		spec.TargetNode, spec.TargetVolume, candidate.Workload.Along = leader.Status.Target.Node, place.TargetVolume, plan.Claims(leader)
		delete(t.targets, place.TargetVolume)
	}
	cluster.Volumes = slices.DeleteFunc(cluster.Volumes, func(pv *corev1.PersistentVolume) bool { return t.targets[pv.Name] })
	candidate.Choice, err = cluster.Choose(ctx, candidate.Workload, spec)
	for _, companion := range candidate.Choice.Companions {
		if other := t.moving(claim.Namespace, companion.Claim.Name); other != "" {
			candidate.Ahead = "the VolumeMove " + other + ", which is moving another of the pod's claims"
		}
	}
	return err
}

// rehearseClaim has the API server try what could otherwise fail only after the claim has been deleted.
func (c *Controller) rehearseClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) (refusal string, _ error) {
	switch err := c.live.Create(ctx, claims.Successor(claim, claim.Spec.VolumeName), client.DryRunAll); {
	case err == nil, apierrors.IsAlreadyExists(err):
		return "", nil
	case strings.Contains(err.Error(), "exceeded quota"):
		return c.overQuota(ctx, claim.Namespace)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return fmt.Sprintf("the claim could not be created again: %v", err), nil
	default:
		return "", err
	}
}

// +kubebuilder:rbac:groups="",resources=resourcequotas,verbs=list

// overQuota tells a quota that is merely full from one that is exceeded. The present claim's share is freed before the new claim is made, which is enough only for the first.
func (c *Controller) overQuota(ctx context.Context, namespace string) (refusal string, _ error) {
	var quotas corev1.ResourceQuotaList
	err := c.live.List(ctx, &quotas, client.InNamespace(namespace))
	for _, quota := range quotas.Items {
		for name, limit := range quota.Status.Hard {
			aboutClaims := strings.HasSuffix(string(name), string(corev1.ResourcePersistentVolumeClaims)) || strings.HasSuffix(string(name), string(corev1.ResourceRequestsStorage))
			if aboutClaims && limit.Cmp(quota.Status.Used[name]) < 0 {
				return fmt.Sprintf("the claim could not be created again, as the namespace uses more %s than its ResourceQuota %s allows", name, quota.Name), nil
			}
		}
	}
	return "", err
}
