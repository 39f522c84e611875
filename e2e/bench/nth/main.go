// Command nth times a node termination handler from outside: it queues spot warnings, and watches
// a real API server whose nodes are simulated. Run it with `tools/bench nth`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"nodekit.dev/nodekit/e2e/bench/figure"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
)

// A subject is what gets timed.
const (
	// floor is a plain client, which shows how fast the API server lets any handler be.
	floor = "floor"
	// oldPolicy is the handler under aws-node-termination-handler's RBAC rules and IAM policy.
	oldPolicy = "old"
	// fullAccess is the handler with every permission.
	fullAccess = "full"
)

var allSubjects = []string{floor, oldPolicy, fullAccess}

type benchCase struct {
	nodes int
	// singly sends each notice once the last node is empty, instead of all at once.
	singly    bool
	stopAfter time.Duration
	env       []string
}

var (
	// allCases is the order in which the cases run.
	allCases = []string{"single", "storm", "slow", "thousand"}
	cases    = map[string]benchCase{
		"single":   {nodes: 21, singly: true},
		"storm":    {nodes: 200},
		"slow":     {nodes: 200, stopAfter: 30 * time.Second, env: []string{"WORKERS=10"}},
		"thousand": {nodes: 1000},
	}
)

type options struct {
	// handler is the path of a program that takes aws-node-termination-handler's variables.
	handler         string
	env             []string
	cases, subjects []string
	timeout         time.Duration
	figures         figure.File
}

func main() {
	o := options{cases: allCases, subjects: allSubjects}
	flag.StringVar(&o.handler, "handler", "", "absolute path of the handler to time (tools/bench gives nodekit's)")
	bench.ListFlag(flag.CommandLine, &o.cases, "cases", "the cases to run")
	bench.ListFlag(flag.CommandLine, &o.subjects, "subjects", "what to time: a plain client, and the handler with the old and with full permissions")
	flag.Func("env", "a NAME=VALUE setting for the handler; may be repeated", func(setting string) error {
		o.env = append(o.env, setting)
		return nil
	})
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "how long a subject has for its notices")
	bench.ParseFlags(&o.figures)
	bench.RunSealed(func(ctx context.Context) error { return run(ctx, o) })
}

// run times each subject in each case, on a new API server every time, and prints a table.
func run(ctx context.Context, o options) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	all := results{}
	defer func() {
		fmt.Print("\n", all.table(o.subjects))
		err = errors.Join(err, o.figures.Append(all.figures(o.subjects)...))
	}()
	for _, name := range allCases {
		if !slices.Contains(o.cases, name) {
			continue
		}
		for _, subject := range o.subjects {
			start := time.Now()
			r, err := trial(ctx, o, cases[name], subject)
			if err != nil {
				return fmt.Errorf("case %s, subject %s: %w", name, subject, err)
			}
			all[key{name, subject}] = r
			fmt.Printf("==> Case %s, subject %s (%.1fs)\n%s", name, subject, time.Since(start).Seconds(), r.details())
		}
	}
	return nil
}

func (o options) check() error {
	err := errors.Join(bench.CheckChoices("case", o.cases, allCases), bench.CheckChoices("subject", o.subjects, allSubjects))
	if _, missing := exec.LookPath(o.handler); missing != nil && !slices.Equal(o.subjects, []string{floor}) {
		return errors.Join(err, fmt.Errorf("-handler: %w", missing))
	}
	return err
}
