// Command daemonjob times one DaemonJob on a real API server with simulated nodes, and then the
// floor: a plain client that makes the same pods and results. Run it with `tools/bench daemonjob`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"nodekit.dev/nodekit/e2e/bench/figure"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
)

type options struct {
	controller    string
	nodes, floors []int
	rounds        int
	figures       figure.File
}

func main() {
	o := options{nodes: []int{100, 1000, 5000}, floors: []int{1, 2}}
	flag.StringVar(&o.controller, "controller", "", "path of the controller to time (tools/bench gives nodekit's)")
	bench.ListFlag(flag.CommandLine, &o.nodes, "nodes", "the sizes of cluster")
	bench.ListFlag(flag.CommandLine, &o.floors, "floors", "for each floor to time, how often it writes a result: 1, or 2 as the controller does")
	flag.IntVar(&o.rounds, "rounds", 3, "how often to time the controller and each floor")
	bench.ParseFlags(&o.figures)
	bench.RunSealed(func(ctx context.Context) error { return run(ctx, o) })
}

// run prints the figures of each size as it gets them.
func run(ctx context.Context, o options) error {
	if o.controller == "" || o.rounds < 1 || slices.Min(o.nodes) < 1 || slices.Min(o.floors) < 1 || slices.Max(o.floors) > 2 {
		return errors.New("give --controller, --rounds and --nodes from 1, and --floors of 1 or 2")
	}
	for _, size := range o.nodes {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(o.rounds)*roundTimeout)
		err := withCluster(ctx, size, func(ctx context.Context, c *cluster) error {
			var rounds []round
			for i := range o.rounds {
				r, err := c.timeRound(ctx, o, i)
				if err != nil {
					return err
				}
				rounds = append(rounds, r)
			}
			return o.figures.Append(report(size, rounds, o.floors)...)
		})
		cancel()
		if err != nil {
			return fmt.Errorf("on %d nodes: %w", size, err)
		}
	}
	return nil
}

// round is one turn of the controller and of each floor, so that a slow spell of the machine costs each alike.
type round struct {
	measured
	// floors is by the number of writes for each result.
	floors map[int]cost
}

func (c *cluster) timeRound(ctx context.Context, o options, i int) (r round, err error) {
	if i > 0 {
		if err := c.forgetJobs(ctx); err != nil {
			return r, fmt.Errorf("deleting the last round's jobs: %w", err)
		}
	}
	r.measured, err = c.timeController(ctx, o.controller)
	if err != nil {
		return r, fmt.Errorf("the controller: %w", err)
	}
	fmt.Fprintf(os.Stderr, "Round %d, the controller: %s\n", i+1, r.complete)
	r.floors = map[int]cost{}
	for j, writes := range o.floors {
		r.sample.floor = fmt.Sprintf("floor-%d-%d", i, j)
		r.floors[writes], err = c.timeFloor(ctx, r.sample, writes)
		if err != nil {
			return r, fmt.Errorf("the floor: %w", err)
		}
		fmt.Fprintf(os.Stderr, "Round %d, the floor with %d write(s): %s\n", i+1, writes, r.floors[writes])
	}
	return r, nil
}

// report prints the median of each figure. A ratio is taken within each round.
func report(size int, rounds []round, floors []int) []figure.Figure {
	median := func(of func(round) float64) float64 {
		var values []float64
		for _, r := range rounds {
			values = append(values, of(r))
		}
		return bench.Median(values)
	}
	var figures []figure.Figure
	add := func(name, unit string, limit *float64, of func(round) float64) {
		figures = append(figures, figure.Figure{Name: name, Subject: fmt.Sprint(size, " nodes"), Value: median(of), Unit: unit, Limit: limit})
	}
	add("Job created, to Complete", "s", nil, func(r round) float64 { return r.complete.elapsed })
	add("Job created, to its last pod gone", "s", nil, func(r round) float64 { return r.cleared.Seconds() })
	add("API writes for each node, to Complete", "", nil, func(r round) float64 { return float64(r.writesToComplete) / float64(size) })
	add("API writes for each node", "", nil, func(r round) float64 { return float64(r.writes) / float64(size) })
	add("The DaemonJob's size", "B", nil, func(r round) float64 { return float64(r.jobBytes) })
	add("Peak memory", "MB", new(150.0), func(r round) float64 { return r.PeakMB })
	add("The controller's CPU", "s", nil, func(r round) float64 { return r.CPUSeconds })
	add("A joining node, to its pod", "s", new(1.0), func(r round) float64 { return r.join.Seconds() })
	for _, writes := range floors {
		name, limit := "the floor", new(1.3)
		if writes == 2 {
			name, limit = "a floor that records each start", nil
		}
		add("Time of "+name, "s", nil, func(r round) float64 { return r.floors[writes].elapsed })
		add("Time to Complete, over "+name, "times", limit, func(r round) float64 { return r.complete.elapsed / r.floors[writes].elapsed })
	}
	var lines [][]string
	for _, f := range figures {
		lines = append(lines, []string{f.Name, figure.Format(f.Value, f.Unit)})
	}
	fmt.Println(bench.Table([]string{fmt.Sprint(size, " nodes"), fmt.Sprint("Median of ", len(rounds))}, lines))
	return figures
}
