package handler

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/plan"
	"nodekit.dev/nodekit/nth/internal/record"
)

const (
	sweepInterval = 2 * time.Second
	// busyAge is how stale the Nodes may get, without a watch, while there is work.
	busyAge = 15 * time.Second
)

// Resume does the work that Nodes' records call for and nobody here is doing: a dead handler's drains, those that
// failed, and notices that were put off or wait for their turn. Its contexts are those of provider.Provider's Listen.
func (h *Handler) Resume(listening, work context.Context) {
	if h.Policy.DryRun {
		return
	}
	resumed := h.newChores(listening)
	defer resumed.Wait()
	if h.Admission != nil {
		resumed.Go(func() { h.Admission.Run(listening, h.sweepDue.Notify) })
	}
	resumed.Go(func() { h.review(listening) })
	// A handler that was standing by may have an old view.
	for age, recorded := time.Second, true; ; age = busyAge {
		if recorded || h.busy() {
			// An error shows in the directory's own log, and the next round tries again.
			_ = h.Nodes.Refresh(listening, age)
		}
		h.stopObsolete()
		recorded = false
		for _, node := range h.Nodes.All() {
			recorded = h.sweep(work, node, resumed) || recorded
		}
		select {
		case <-h.sweepDue:
		case <-h.Clock.After(sweepInterval):
		case <-listening.Done():
			return
		}
	}
}

// sweep starts what one Node's record calls for. It tells whether the node is out of service for a notice, and so is worth following closely.
func (h *Handler) sweep(ctx context.Context, node *corev1.Node, resumed *chores) bool {
	working := h.workingOn(node)
	// The node may have changed since the sweep began.
	node = h.Nodes.Latest(node)
	if node == nil {
		return false
	}
	edit := func(what string, change func(*corev1.Node)) {
		resumed.start(choreKey{what, string(node.UID), ""}, func() error { return h.tidy(ctx, node, what, change) })
	}
	// In a storm this is nearly every node, and reading each one's record would take more than the drains do.
	if len(working) > 0 && record.OnlyDraining(node, working) {
		return true
	}
	if len(working) == 0 && record.Overruled(node) {
		edit("drop the cordon of a node that someone uncordoned", func(node *corev1.Node) {
			record.AcceptUncordon(node)
			record.Rearm(node, func(n notice.Notice) time.Time { return h.Policy.Decide(n, h.Clock.Now()).UrgentAt }, h.Clock.Now())
		})
		return true
	}
	if len(working) == 0 && record.Returned(node) {
		edit("end the departure of a node that is back", record.Return)
	}
	r := record.Read(node)
	for i := range r.Entries {
		e := &r.Entries[i]
		if e.OwesMarks && h.owns(node, &e.Notice) {
			edit("add the taint and label yet", func(node *corev1.Node) { h.Marker.AddOwedMarks(node, h.Policy.Marks) })
		}
		if e.WebhookLost(h.Clock.Now()) && h.Report.Webhook != nil && h.owns(node, &e.Notice) {
			resumed.start(choreKey{"webhook", string(node.UID), e.ID}, func() error { h.sendWebhookOnce(ctx, e.Notice, node); return nil })
		}
	}
	for _, n := range r.Unfinished(h.Clock.Now()) {
		_, launching := h.launches.Load(choreKey{"launch", n.Instance.ID, n.ID})
		if h.owns(node, &n) && !working[n.ID] && !launching {
			resumed.start(choreKey{"resume", string(node.UID), n.ID}, func() error { return h.resume(ctx, node, &n) })
		}
	}
	return r.AnyActive(func(e record.Entry) bool { return !e.CordonedAt.IsZero() && h.owns(node, &e.Notice) })
}

// owns tells whether a recorded notice is this handler's to act on. A kubelet can edit its Node's record, and name another instance there.
func (h *Handler) owns(node *corev1.Node, n *notice.Notice) bool {
	return n.Origin == h.Cloud.Origin() && (h.Nodes.Partial() || !h.Nodes.IsOther(node, n.Instance.ID))
}

func (h *Handler) workingOn(node *corev1.Node) (ids map[string]bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a := h.active[node.UID]; a != nil {
		ids = map[string]bool{}
		for t := range a.tasks {
			ids[t.notice.ID] = true
		}
	}
	return ids
}

// tidy makes an edit that no deadline depends on. what completes the words "Can't".
func (h *Handler) tidy(ctx context.Context, node *corev1.Node, what string, change func(*corev1.Node)) error {
	last := h.Clock.Now().AddDate(1, 0, 0)
	if err := h.tidying.Acquire(ctx, last); err != nil {
		return err
	}
	defer h.tidying.Release()
	_, err := h.Nodes.Edit(priority.Ranked(ctx, last), node, change)
	if err == nil || errors.Is(err, nodes.ErrDeleted) || ctx.Err() != nil {
		return nil
	}
	h.Report.Log(notice.Notice{}, node).Warn("Can't "+what, "error", err)
	return err
}

func (h *Handler) resume(ctx context.Context, node *corev1.Node, n *notice.Notice) error {
	replying, stop := context.WithCancel(ctx)
	defer stop()
	t := h.newTask(n, h.Cloud.Reply(replying, *n))
	// On this very Node: another may have taken its name.
	t.node = node
	log := t.log()
	log.Info("Resuming from the Node's record")
	var err error
	switch all := h.Nodes.AllKnown(notice.Instance{ID: n.Instance.ID}); {
	case n.Kind == notice.LaunchHook && t.reply.Finish == nil:
		err = t.answerLaunch(ctx, nil)
	case n.Kind == notice.LaunchHook:
		err = t.awaitLaunch(ctx)
	case t.plan.Action == plan.Ignore:
		err = t.undo(ctx, node, func(node *corev1.Node) notice.Notice { return t.Marker.Withdraw(node, t.notice) })
	// The cloud's answer waits for the instance's other Nodes, if this one is known by the instance's id as they are.
	case n.Token != "" && slices.ContainsFunc(all, func(other *corev1.Node) bool { return other.UID == node.UID }):
		t.begun()
		err = t.serveAll(ctx, all)
	default:
		t.begun()
		err = t.serve(ctx)
	}
	if err != nil && ctx.Err() == nil {
		log.Warn("Can't finish a recorded notice", "error", err)
	}
	if errors.Is(err, nodes.ErrDeleted) {
		return nil
	}
	return err
}

func (h *Handler) busy() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.active) > 0
}

// stopObsolete ends the drains of Nodes that no longer exist, and of notices that another replica saw withdrawn.
func (h *Handler) stopObsolete() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.active {
		node := h.Nodes.Latest(a.node.Load())
		if node == nil && a.run != nil {
			a.run.stop()
		}
		for t := range a.tasks {
			if node != nil && record.IsOver(node, t.notice.ID) {
				t.cancel(errWithdrawn)
			}
		}
	}
}
