package check

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"nodekit.dev/nodekit/tools/internal/testrun"
)

func TestReport(t *testing.T) {
	// In the bubble, every step takes no time.
	synctest.Test(t, func(t *testing.T) {
		cases := func(problems map[string]string, err error) func(context.Context, *testrun.Tally) error {
			return func(_ context.Context, results *testrun.Tally) error {
				for name, problem := range problems {
					results.Record(testrun.Case{Package: "p", Name: name, Problem: problem})
				}
				return err
			}
		}
		var out strings.Builder
		passed := runSteps(t.Context(), &out, []step{
			{name: "lint", run: cases(nil, errors.New("exit status 1"))},
			{name: "race", run: cases(map[string]string{"A": "", "B": "failed", "B/x": "failed", "B/y": "", "C": "failed", "C/x": ""}, errors.New("exit status 2"))},
			{name: "bazel", run: cases(map[string]string{"A": "", "B/x": "", "D": ""}, nil)},
		})
		want := `[1/3] lint
exit status 1
[1/3] lint: FAILED (0s)
[2/3] race
exit status 2
[2/3] race: FAILED (0s)
[3/3] bazel
[3/3] bazel: ok (0s)
lint: failed
p B/x: failed
p C: failed
4 passed, 3 failed
`
		if diff := cmp.Diff(want, out.String()); passed || diff != "" {
			t.Errorf("passed: %t\n%s", passed, diff)
		}
	})
}

func TestABackgroundStepRunsUntilAnExclusiveOneIsDue(t *testing.T) {
	// The bubble reports a deadlock if the steps run one after the other.
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		nextHasRun := make(chan struct{})
		passed := runSteps(t.Context(), &out, []step{
			{name: "suites", background: true, run: func(context.Context, *testrun.Tally) error {
				<-nextHasRun
				time.Sleep(time.Minute)
				return errors.New("exit status 3")
			}},
			{name: "lint", run: func(context.Context, *testrun.Tally) error { close(nextHasRun); return nil }},
			{name: "units", exclusive: true, run: func(context.Context, *testrun.Tally) error { return nil }},
		})
		if passed || !strings.HasSuffix(out.String(), "[1/3] suites: FAILED (1m0s)\n[3/3] units\n[3/3] units: ok (0s)\nsuites: failed\n0 passed, 1 failed\n") {
			t.Errorf("passed: %t\n%s", passed, &out)
		}
	})
}

func TestInterruptedRunStopsAndFails(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	passed := runSteps(ctx, &out, []step{
		{name: "first", run: func(context.Context, *testrun.Tally) error { interrupt(); return nil }},
		{name: "second", run: func(context.Context, *testrun.Tally) error { t.Error("the second step ran"); return nil }},
	})
	if passed || !strings.HasSuffix(out.String(), "tools/test: interrupted\n0 passed, 1 failed\n") {
		t.Errorf("passed: %t\n%s", passed, &out)
	}
}

func TestChoose(t *testing.T) {
	all := suite{}.steps()
	if got, err := choose(suite{}.steps(), nil); err != nil || len(got) != len(all) {
		t.Errorf("no names chose %d of %d steps (%v)", len(got), len(all), err)
	}
	if got, err := choose(suite{}.steps(), []string{"race", "vet"}); err != nil || len(got) != 2 || got[0].name != "vet" {
		t.Errorf("got %v, %v; want vet, then race", got, err)
	}
	if _, err := choose(all, []string{"lnit"}); err == nil || !strings.Contains(err.Error(), " lint ") {
		t.Errorf("got %v, want the list of steps", err)
	}
}

func TestBazelPattern(t *testing.T) {
	for pattern, want := range map[string]string{"./...": "//...:all", "./e2e/...": "//e2e/...:all", "./a/../b/": "//b:all"} {
		if got := bazelPattern(pattern); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

func TestOverexposed(t *testing.T) {
	for label, allowed := range map[string]bool{
		"//internal/node/drain:drain":   true,
		"//operator/api/v1:api":         true,
		"//internal/version:version":    true,
		"//nthx/queue:queue":            false,
		"//operator/apiclient:client":   false,
		"//operator/internal/api/x:x":   false,
		"//e2e/harness:harness":         false,
		"//operator/internal/sets:sets": false,
	} {
		if err := overexposed("nth", []string{label}); (err == nil) != allowed {
			t.Errorf("%s: got %v, want allowed=%t", label, err, allowed)
		}
	}
}
