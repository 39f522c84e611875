package engine

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/kube/loop"
)

// The static provisioner starts a new engine when its directories change, once the old one has stopped.
func TestAnEngineStopsThoughACleanIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Engine{Cleaner: &slowClean{}, MaxCleans: 1, Now: time.Now, Go: InGoroutine, Trigger: loop.NewTrigger(), Log: slog.New(slog.DiscardHandler)}
		e.steps = newRunner(e)
		ctx, stop := context.WithCancel(t.Context())
		e.steps.start(ctx, []plan.Step{{Kind: plan.Clean}})
		synctest.Wait()
		stop()
		began := time.Now()
		e.loop(ctx)
		if took := time.Since(began); took != stopTimeout {
			t.Errorf("it stopped after %s", took)
		}
		e.steps.all.Wait()
	})
}
