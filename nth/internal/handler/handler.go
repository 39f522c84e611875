// Package handler takes a node from notice to drained. It knows no cloud.
package handler

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/drain"
	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/nth/internal/admission"
	"nodekit.dev/nodekit/nth/internal/jobs"
	"nodekit.dev/nodekit/nth/internal/moves"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/plan"
	"nodekit.dev/nodekit/nth/internal/provider"
	"nodekit.dev/nodekit/nth/internal/record"
	"nodekit.dev/nodekit/nth/internal/report"
	"nodekit.dev/nodekit/nth/internal/terminations"
)

// parallelEdits bounds the cordons in flight, and the other writes to Nodes, so that a storm doesn't trip the server's own limits.
const parallelEdits = 32

// Parts are what a Handler works with.
type Parts struct {
	Policy     plan.Policy
	Marker     record.Marker
	Nodes      *nodes.Directory
	Drainer    *drain.Drainer
	DaemonJobs *jobs.Cache
	Volumes    moves.Volumes
	// Terminations may be nil.
	Terminations *terminations.Store
	// Admission may be nil, and then no notice waits for its turn.
	Admission *admission.Keeper
	// Cloud is needed only by Resume.
	Cloud provider.Provider
	// Stopping ends when the program is told to stop. It may be nil.
	Stopping context.Context
	Report   *report.Reporter
	Clock    clock.WithDelayedExecution
}

// Handler implements notice.Handler.
type Handler struct {
	Parts
	cordons          *priority.Semaphore
	lowPriorityEdits *priority.Semaphore
	// tidying is apart from those, so that taints which keep failing hold up no drain.
	tidying *priority.Semaphore
	// slots are for drains with no deadline.
	slots *priority.Semaphore

	// sweepDue calls for a look at the Nodes' records before the usual time.
	sweepDue loop.Trigger
	// launches has the choreKey of each launch hook that is being waited for.
	launches sync.Map
	// marksFailed is when a write with a taint or a label last failed, in Unix milliseconds.
	marksFailed atomic.Int64

	mu     sync.Mutex
	active map[types.UID]*activity
	// doubted has the instances about which the cloud is to be asked soon.
	doubted map[string]bool
}

// New returns a handler.
func New(parts Parts) *Handler {
	slots := cmp.Or(parts.Policy.MaxParallel, math.MaxInt)
	return &Handler{
		Parts: parts, sweepDue: loop.NewTrigger(), doubted: map[string]bool{}, tidying: priority.NewSemaphore(parallelEdits / 4),
		cordons: priority.NewSemaphore(parallelEdits), lowPriorityEdits: priority.NewSemaphore(parallelEdits), slots: priority.NewSemaphore(slots), active: map[types.UID]*activity{},
	}
}

// Handle implements notice.Handler.
func (h *Handler) Handle(ctx context.Context, n *notice.Notice, reply notice.Reply) error {
	t := h.newTask(n, reply)
	switch {
	case n.Kind == notice.LaunchHook:
		return t.awaitLaunch(ctx)
	case t.plan.Action == plan.Ignore:
		t.log().Info("Ignoring a notice", "reason", t.plan.Reason)
		return t.finish(ctx)
	}
	err := h.sleep(ctx, h.until(t.plan.Begin))
	for err == nil {
		var found []*corev1.Node
		found, err = h.Nodes.Find(ctx, t.notice.Instance)
		if err != nil {
			break
		}
		t.begun()
		if err := t.serveAll(ctx, found); !errors.Is(err, nodes.ErrDeleted) {
			return err
		}
		// The directory has now forgotten the deleted Node, and the instance may have registered another.
		t = h.newTask(n, t.reply)
	}
	return err
}

// Confirm implements notice.Handler.
func (h *Handler) Confirm(ctx context.Context, instanceID string) error {
	return h.Terminations.Confirm(ctx, instanceID)
}

func (h *Handler) newTask(n *notice.Notice, reply notice.Reply) *task {
	if h.Policy.DryRun {
		reply = notice.Reply{}
	}
	t := &task{Handler: h, notice: *n, plan: h.Policy.Decide(*n, h.Clock.Now()), reply: reply}
	t.notice.Instance = h.Policy.Matching(n.Instance)
	return t
}

func (t *task) begun() {
	if t.reply.Begun != nil {
		t.reply.Begun()
		t.reply.Begun = nil
	}
}

func (t *task) recorded() {
	if t.reply.Recorded != nil {
		t.reply.Recorded()
		t.reply.Recorded = nil
	}
}

func (h *Handler) until(at time.Time) time.Duration { return at.Sub(h.Clock.Now()) }

// sleep waits for d, or returns why the context ended first.
func (h *Handler) sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-h.Clock.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
