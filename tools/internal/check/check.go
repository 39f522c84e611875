// Package check runs the linters and tests of tools/test, and counts the results.
package check

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/sabotage"
	"nodekit.dev/nodekit/tools/internal/testrun"
)

// step records its test cases in the tally; an error is a failure beyond those.
type step struct {
	name string
	run  func(context.Context, *testrun.Tally) error
	// background lets the next steps start while this one runs. A step that is exclusive waits for it to end.
	background, exclusive bool
}

// suite is what the steps work on.
type suite struct {
	repo checkout.Checkout
	// packages are patterns as the go command takes them.
	packages []string
}

// steps puts the quick ones first. The cluster suites leave the cores idle half of the time, so vet and lint run beside them.
// The unit tests don't, since they would slow some stories to near their timeouts.
func (s suite) steps() []step {
	return []step{
		{name: "shellcheck", run: s.shellcheck},
		{name: "buildifier", run: s.buildifier},
		{name: "actionlint", run: s.actionlint},
		{name: "tidy", run: s.tidy},
		{name: "generated", run: s.generated},
		{name: "visibility", run: s.visibility},
		{name: "sabotage", run: func(context.Context, *testrun.Tally) error { return sabotage.Check(s.repo) }},
		{name: "bazel", run: s.bazel, background: true},
		{name: "vet", run: s.vet},
		{name: "lint", run: s.lint},
		{name: "race", run: s.race, exclusive: true},
	}
}

// Run takes step names and package patterns, by default all of each, and
// reports whether everything passed. An error means that nothing ran.
func Run(ctx context.Context, repo checkout.Checkout, args []string) (bool, error) {
	s := suite{repo: repo}
	var names []string
	for _, arg := range args {
		if strings.HasPrefix(arg, "./") {
			s.packages = append(s.packages, arg)
		} else {
			names = append(names, arg)
		}
	}
	if len(s.packages) == 0 {
		s.packages = []string{"./..."}
	}
	steps, err := choose(s.steps(), names)
	if err != nil {
		return false, err
	}
	return runSteps(ctx, repo.Log, steps), nil
}

func choose(steps []step, names []string) ([]step, error) {
	var known []string
	for _, s := range steps {
		known = append(known, s.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no step is called %q\nusage: tools/test [STEP...] [./PACKAGES...]\nsteps: %s", name, strings.Join(known, " "))
		}
	}
	return slices.DeleteFunc(steps, func(s step) bool { return len(names) > 0 && !slices.Contains(names, s.name) }), nil
}

// runSteps goes on after a failure, so that one run shows them all.
func runSteps(ctx context.Context, out io.Writer, steps []step) bool {
	results := make([]testrun.Tally, len(steps))
	var background sync.WaitGroup
	for i, s := range steps {
		prefix := fmt.Sprintf("[%d/%d] %s", i+1, len(steps), s.name)
		if s.exclusive {
			background.Wait()
		}
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintln(out, prefix)
		run := func() { results[i] = runStep(ctx, out, prefix, s) }
		if s.background {
			background.Go(run)
		} else {
			run()
		}
	}
	background.Wait()

	var total testrun.Tally
	for _, r := range results {
		total.Merge(r)
	}
	if ctx.Err() != nil {
		total.Record(testrun.Case{Package: "tools/test", Problem: "interrupted"})
	}
	failures := total.Failures()
	for _, failure := range failures {
		fmt.Fprintln(out, failure)
	}
	fmt.Fprintf(out, "%d passed, %d failed\n", total.Passes(), len(failures))
	return len(failures) == 0
}

func runStep(ctx context.Context, out io.Writer, prefix string, s step) (results testrun.Tally) {
	start := time.Now()
	if err := s.run(ctx, &results); err != nil {
		fmt.Fprintln(out, err)
		if len(results.Failures()) == 0 {
			results.Record(testrun.Case{Package: s.name, Problem: "failed"})
		}
	}
	verdict := "ok"
	if len(results.Failures()) > 0 {
		verdict = "FAILED"
	}
	fmt.Fprintf(out, "%s: %s (%s)\n", prefix, verdict, time.Since(start).Round(time.Second))
	return results
}
