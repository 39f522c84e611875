// Package lostvolume releases the claims and PVs of disks that will not come
// back, in classes that opt in, so that their workloads start again elsewhere.
package lostvolume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/operator/internal/informers"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/optional"
)

// Controller releases lost volumes. All that it must remember is on the PVs.
type Controller struct {
	Client  client.Writer
	Source  inventory.Source
	Events  events.EventRecorder
	Clock   clock.PassiveClock
	Metrics *Metrics
	// MaxNodes is the most nodes that may be lost at once without a halt.
	MaxNodes int
	// Terminations is nil if the termination handler's records may not be read.
	Terminations *optional.Cache

	losses *losses
	// machines has the keys of the termination records that have changed. recount is set if losses can't be built on.
	machines informers.Noted
	recount  atomic.Bool
	// warned has the warnings of the last pass, which aren't given again.
	warned, warning sets.Set[string]
	// waits has the last pass's releases that could only wait, by PV.
	waits map[types.UID]wait
	// overdue has the PVs whose claims this pass has found slow to go, and index is this pass's.
	overdue sets.Set[types.UID]
	index   *inventory.Index
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	c.recount.Store(true)
	return c.Source.AddLoop(mgr, "lostvolume", c.pass, c.followTerminations, c.Source.Kinds()...)
}

func (c *Controller) pass(ctx context.Context, v *inventory.View, changed inventory.Changes) (time.Duration, error) {
	if c.recount.Swap(false) {
		c.losses = newLosses(c.MaxNodes)
	}
	var unread error
	p := c.losses.decide(v, changed.Volumes, c.machines.Take(), c.cachedTerminations(ctx, &unread), c.Clock.Now())
	if unread != nil {
		c.recount.Store(true)
		return 0, unread
	}
	c.index = v.Index
	c.waits = c.findWaits(ctx, p.steps)
	c.Metrics.observe(p.byStage)
	c.warned, c.warning = c.warning, sets.New[string]()
	for _, class := range p.malformed {
		c.warnOnce(class, "InvalidGracePeriod", fmt.Sprintf("Lost volumes aren't released: %s is %q, and must be a duration such as 10m.",
			volumekeys.LostAfterAnnotation, class.Annotations[volumekeys.LostAfterAnnotation]))
	}

	again, surveyed := p.next, sync.OnceValues(func() (survey, error) { return c.survey(ctx) })
	var errs []error
	for _, st := range p.steps {
		left, err := c.execute(ctx, st, surveyed)
		again = loop.Sooner(again, left)
		errs = append(errs, err)
	}
	return again, errors.Join(errs...)
}

// execute carries out a step, and returns how soon to look at its PV again.
func (c *Controller) execute(ctx context.Context, st step, surveyed func() (survey, error)) (time.Duration, error) {
	if w, waits := c.waits[st.pv.UID]; waits && st.final() {
		if len(w.running) > 0 {
			c.warnOnce(w.claim, "LostVolumeInUse", fmt.Sprintf(
				"The claim stays until these pods, which are reported as running, are deleted: %s.", wording.List(w.running, ", ", 5)))
		}
		return max(w.until.Sub(c.Clock.Now()), shortestPoll), w.err
	}
	if st.final() {
		var err error
		st, err = c.recheck(ctx, st, surveyed)
		if err != nil || st.action == "" {
			return 0, err
		}
	}
	pv := st.pv.DeepCopy()
	switch st.action {
	case note:
		before := readRecord(pv)
		if err := c.edit(ctx, pv, st.record.write); err != nil {
			return 0, err
		}
		c.reportLoss(pv, before, st)
		return 0, nil
	case reinstate:
		return 0, c.edit(ctx, pv, clearGivenUp)
	case retreat:
		return c.retreat(ctx, pv, st.record)
	default:
		return c.release(ctx, pv, st.record)
	}
}

// edit patches a PV's labels and annotations, unless it has changed since it was read. The patch is made
// by hand. One that is worked out from a cached PV, which lacks most keys, would remove them all with the last of its own.
func (c *Controller) edit(ctx context.Context, pv *corev1.PersistentVolume, edits ...func(*corev1.PersistentVolume)) error {
	before := pv.DeepCopy()
	for _, edit := range edits {
		edit(pv)
	}
	patch := kube.MetadataPatch(map[string]any{
		"resourceVersion": pv.ResourceVersion, "labels": changes(before.Labels, pv.Labels), "annotations": changes(before.Annotations, pv.Annotations),
	})
	if err := c.Client.Patch(ctx, pv, patch); err != nil {
		return fmt.Errorf("marking PV %s: %w", pv.Name, err)
	}
	return nil
}

// changes returns a merge patch, in which nil removes a key. It is never nil itself.
func changes(before, after map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		if before[key] != value {
			patch[key] = &value
		}
	}
	return patch
}

func clearGivenUp(pv *corev1.PersistentVolume) { delete(pv.Annotations, volumekeys.GivenUpAnnotation) }
