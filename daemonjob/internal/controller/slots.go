package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/internal/plan"
	"nodekit.dev/nodekit/internal/kube/rbac"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/disruption"
)

// joinCount starts the ledger, unless the controller lacks the permissions, as it does when only its image was upgraded.
func (c *Controller) joinCount(ctx context.Context) error {
	const without = "disruptive jobs count only their own nodes"
	if c.slotNamespace == "" {
		logging.From(ctx).Warn("No --disruption-namespace is set, so " + without)
		return nil
	}
	allowed := true
	lost, err := rbac.Check(ctx, c.config, rbac.Needs(&allowed, without,
		rbac.To("list watch create update delete", "leases.coordination.k8s.io").In(c.slotNamespace), rbac.To("get", "leases.coordination.k8s.io"),
		rbac.To("get", "persistentvolumeclaims"), rbac.To("get", "persistentvolumes"), rbac.To("get", "statefulsets.apps"), rbac.To("list", "poddisruptionbudgets.policy"),
	))
	if err != nil {
		return err
	}
	if !allowed {
		logging.From(ctx).Warn("Permissions are missing, so "+without, "missing", fmt.Sprint(lost[0].Needs))
		return nil
	}
	clients, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return err
	}
	c.ledger, err = disruption.Start(ctx, disruption.Options{Client: clients, Namespace: c.slotNamespace, Nodes: c.cache.Nodes, Leader: c.leader, Changed: c.slotChanged})
	return err
}

// holder tells the API groups apart, or one installation would release the slots of another, whose jobs it can't see.
func (c *Controller) holder(job types.NamespacedName) disruption.Holder {
	h := disruption.Holder{Kind: djv1.Kind, Namespace: job.Namespace, Name: job.Name}
	if c.api.Group != djv1.GroupVersion.Group {
		h.Kind += "." + c.api.Group
	}
	return h
}

// slotChanged also hears of every slot at the start, which is how those of deleted jobs come to be released.
func (c *Controller) slotChanged(slot *disruption.Slot) {
	if job := (types.NamespacedName{Namespace: slot.Holder.Namespace, Name: slot.Holder.Name}); slot.Holder == c.holder(job) {
		c.wake(job)
	}
	c.wakeIf(func(m *memo) bool { return m.followsSlots.Load() })
}

// decide makes the plan, and makes it again once it has the volumes and the slots that it asked for. The plan is valid despite an error.
func (c *Controller) decide(ctx context.Context, key types.NamespacedName, w plan.World, m *memo) (plan.Plan, error) {
	// A holder without a name would stand for every job.
	if c.ledger != nil && key.Name != "" {
		// The flag is set before the read, so that no change is missed.
		m.followsSlots.Store(true)
		w.Holder, w.Slots = c.holder(key), c.ledger.Slots()
	}
	p := plan.Decide(w)
	m.needsVolumes.Store(p.NeedsVolumes)
	if p.NeedsVolumes {
		w.Volumes = c.volumes.Read(ctx)
		p = plan.Decide(w)
	}
	// A job follows its own slots too, since another holder may take over one that is recovering.
	follows := len(p.Requests) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(w.Slots)), func(s *disruption.Slot) bool { return s.Holder == w.Holder })
	m.followsSlots.Store(follows)
	if !follows {
		return p, nil
	}
	answers, again, err := c.ledger.Sync(ctx, w.Holder, p.Requests)
	if again > 0 {
		c.queue.AddAfter(key, again)
	}
	w.Answers, w.Slots = answers, c.ledger.Slots()
	return plan.Decide(w), err
}
