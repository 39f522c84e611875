// Package nthbench times a node termination handler from outside: it queues spot warnings, and
// watches a real API server whose nodes are simulated.
package nthbench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"nodekit.dev/nodekit/tools/internal/figure"
)

// The subjects.
const (
	floor      = "floor"
	oldRights  = "old"
	fullRights = "full"
)

// Subjects are a plain client, and the handler under the replaced chart's RBAC and IAM policy, and under every right.
var Subjects = []string{floor, oldRights, fullRights}

// Settings say what to time.
type Settings struct {
	// Handler is the path of a program that takes aws-node-termination-handler's variables.
	Handler string
	// Env is added to the handler's environment.
	Env             []string
	Cases, Subjects []string
	// Patience is how long a subject has for its notices.
	Patience time.Duration
	Figures  figure.File
}

type benchCase struct {
	name  string
	nodes int
	// singly sends each notice once the last node is empty, instead of all at once.
	singly    bool
	stopAfter time.Duration
	env       []string
}

var (
	single   = benchCase{name: "single", nodes: 21, singly: true}
	storm    = benchCase{name: "storm", nodes: 200}
	slow     = benchCase{name: "slow", nodes: 200, stopAfter: 30 * time.Second, env: []string{"WORKERS=10"}}
	thousand = benchCase{name: "thousand", nodes: 1000}

	cases = []benchCase{single, storm, slow, thousand}
)

// Cases names the parts of the benchmark, in order.
func Cases() (names []string) {
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}

// Run times each subject in each case, on a new API server every time, and prints a table.
func Run(ctx context.Context, s Settings) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	all := results{}
	defer func() {
		fmt.Print("\n", all.table(s.Subjects))
		err = errors.Join(err, s.Figures.Append(all.figures(s.Subjects)...))
	}()
	for _, c := range cases {
		if !slices.Contains(s.Cases, c.name) {
			continue
		}
		for _, subject := range s.Subjects {
			start := time.Now()
			r, err := trial(ctx, s, c, subject)
			if err != nil {
				return fmt.Errorf("case %s, subject %s: %w", c.name, subject, err)
			}
			all[key{c.name, subject}] = r
			fmt.Printf("==> Case %s, subject %s (%.1fs)\n%s", c.name, subject, time.Since(start).Seconds(), r.details())
		}
	}
	return nil
}

func (s Settings) check() error {
	among := func(what string, chosen, known []string) error {
		for _, name := range chosen {
			if !slices.Contains(known, name) {
				return fmt.Errorf("there is no %s %q; choose from %s", what, name, strings.Join(known, ", "))
			}
		}
		return nil
	}
	err := errors.Join(among("case", s.Cases, Cases()), among("subject", s.Subjects, Subjects), s.Figures.Append())
	if _, missing := exec.LookPath(s.Handler); missing != nil && !slices.Equal(s.Subjects, []string{floor}) {
		return errors.Join(err, fmt.Errorf("-handler: %w", missing))
	}
	return err
}
