// Package guard rolls back a change that is not verified in time. It runs on the node under systemd, and needs
// neither kubelet, the API server nor the agent.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/host/journal"
	"nodekit.dev/nodekit/nodecfg/internal/host/kubelet"
	"nodekit.dev/nodekit/nodecfg/internal/host/systemd"
)

// crashLimit is how often kubelet may exit before its change is given up. One exit can be chance.
const crashLimit = 2

// sandboxRetry is the time between tries at stopping the sandboxes, each of which stops kubelet too.
const sandboxRetry = time.Minute

// Guard watches over the pending change.
type Guard struct {
	Journal *journal.Journal
	// Log gives what one run of a service printed.
	Log func(ctx context.Context, run string) (string, error)
	// Ready tells systemd that kubelet may start. It may be called more than once.
	Ready func()
	// Poll is how often to look at kubelet.
	Poll time.Duration
}

// Run returns once no change is pending.
func (g *Guard) Run(ctx context.Context) error {
	seen := runs{ended: map[string]bool{}}
	for {
		state, err := g.Journal.Load()
		if err != nil {
			return err
		}
		t := state.Pending
		switch {
		case t == nil:
			g.Ready()
			return nil
		case t.Failure != nil:
			slog.Info("Rolling back", "revision", t.Next.Revision, "reason", t.Failure.Reason, "message", t.Failure.Message)
			err := g.Journal.Undo(ctx, g.Ready)
			if errors.Is(err, journal.ErrSandboxesLeft) {
				slog.Error("The rollback has to wait", "error", err)
				g.Ready()
				err = timing.Sleep(ctx, sandboxRetry)
			}
			if err != nil {
				return err
			}
			continue
		}
		if failure := g.findFailure(ctx, t, &seen); failure != nil {
			if err := g.Journal.MarkFailed(*failure); err != nil {
				return err
			}
			continue
		}
		g.Ready()
		if timing.Sleep(ctx, g.Poll) != nil {
			return ctx.Err()
		}
	}
}

// findFailure gives the reason to roll back, if there is one yet.
func (g *Guard) findFailure(ctx context.Context, t *journal.Transaction, seen *runs) *journal.Failure {
	fail := func(reason, message, run string) *journal.Failure {
		return &journal.Failure{Revision: t.Next.Revision, Reason: reason, Message: message + g.kubeletError(ctx, run)}
	}
	if rebooted, err := g.Journal.Rebooted(); rebooted && err == nil {
		return fail(v1alpha1.ReasonRebooted, "the node restarted before the change was verified", "")
	}
	// If systemd doesn't answer, the deadline below still ends the change.
	if status, err := g.Journal.Units.Status(ctx, t.KubeletUnit); err == nil && !t.IgnoresKubelet && status.Run != "" && status.Run != t.KubeletRun {
		seen.add(status)
		if len(seen.ended) >= crashLimit || status.State == systemd.Failed {
			return fail(v1alpha1.ReasonKubeletFailed, "kubelet exited after the change", seen.lastEnded)
		}
	}
	if g.Journal.Uptime() >= t.Deadline {
		if t.Soaking() && t.Doubt == "" {
			return fail(v1alpha1.ReasonTimedOut, "the soak had no verdict in time: the node was cut off from the API server, or the agent or the controller had stopped", seen.lastEnded)
		}
		why := cmp.Or(t.Doubt, "the agent stopped, or kubelet was never healthy for long")
		return fail(v1alpha1.ReasonTimedOut, "the change was not verified in time: "+why, cmp.Or(seen.lastEnded, seen.current))
	}
	return nil
}

// kubeletError gives the end of a message: kubelet's own error, if it printed any.
func (g *Guard) kubeletError(ctx context.Context, run string) string {
	if run == "" {
		return ""
	}
	log, err := g.Log(ctx, run)
	if err != nil {
		return fmt.Sprintf("; kubelet's log can't be read: %v", err)
	}
	if line := kubelet.ErrorFromLog(log); line != "" {
		return "; kubelet said: " + line
	}
	return ""
}

// runs follows the kubelets that have started since the change.
type runs struct {
	current, lastEnded string
	ended              map[string]bool
}

func (r *runs) add(status systemd.Status) {
	if r.current != "" && r.current != status.Run {
		r.end(r.current)
	}
	r.current = status.Run
	if status.State == systemd.Crashed || status.State == systemd.Failed {
		r.end(status.Run)
	}
}

func (r *runs) end(run string) {
	r.ended[run], r.lastEnded = true, run
}
