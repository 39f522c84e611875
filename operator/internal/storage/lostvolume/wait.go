package lostvolume

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/operator/internal/inventory"
)

// Claims and pods aren't cached, since they matter so seldom. While a claim
// terminates it is polled, the less often the longer it takes.
const (
	shortestPoll = 250 * time.Millisecond
	longestPoll  = 30 * time.Second
)

// wait is a release that can do nothing for now, and so needs no recheck:
// its claim is terminating with no pod to delete, or can't be read.
type wait struct {
	// A wait lasts until the next poll, or until the PV changes, as the PV does when its claim goes.
	until     time.Time
	pvVersion string

	claim   *corev1.PersistentVolumeClaim
	running []string
	err     error
}

// findWaits picks out the steps that can only wait. It reads nothing for a step whose wait has not ended.
func (c *Controller) findWaits(ctx context.Context, steps []step) map[types.UID]wait {
	waits := map[types.UID]wait{}
	c.overdue = sets.New[types.UID]()
	for _, st := range steps {
		if !st.final() || readRecord(st.pv).stage != Releasing {
			continue
		}
		w, waiting := c.waits[st.pv.UID]
		if !waiting || w.pvVersion != st.pv.ResourceVersion || !c.Clock.Now().Before(w.until) {
			w, waiting = c.poll(ctx, st.pv)
		}
		if waiting {
			waits[st.pv.UID] = w
		}
	}
	return waits
}

func (c *Controller) poll(ctx context.Context, pv *corev1.PersistentVolume) (w wait, waiting bool) {
	claim, _, err := c.claimOf(ctx, pv)
	if err != nil {
		return wait{err: err}, true
	}
	if claim == nil || claim.DeletionTimestamp == nil {
		return wait{}, false
	}
	if c.Clock.Since(claim.DeletionTimestamp.Time) > longestPoll {
		c.overdue.Insert(pv.UID)
	}
	pods, err := c.podsOf(ctx, pv)
	if err != nil {
		return wait{err: err}, true
	}
	stuck, running := classifyPods(pods, claim.Name, true)
	interval := min(max(c.Clock.Since(claim.DeletionTimestamp.Time)/4, shortestPoll), longestPoll)
	return wait{until: c.Clock.Now().Add(interval), pvVersion: pv.ResourceVersion, claim: claim, running: running}, len(stuck) == 0
}

// podsOf lists the pods that use a PV's claim. One that has started is on the PV's node, unless labels
// have changed since. So the namespace's other pods are read only for a claim that is slow to go.
func (c *Controller) podsOf(ctx context.Context, pv *corev1.PersistentVolume) ([]corev1.Pod, error) {
	if c.overdue.Has(pv.UID) {
		return inventory.PodsUsing(ctx, c.Source.Live, pv.Spec.ClaimRef)
	}
	nodes := sets.New(inventory.Hosts(pv)...)
	if node := c.index.NodeOf(pv); node != nil {
		nodes.Insert(node.Name)
	}
	return inventory.PodsUsingOn(ctx, c.Source.Live, pv.Spec.ClaimRef, sets.List(nodes))
}
