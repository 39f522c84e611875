// Package daemonjobbench times one DaemonJob on a real API server with
// simulated nodes, and then a plain client that makes the same pods and results.
package daemonjobbench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"nodekit.dev/nodekit/tools/internal/figure"
)

// patience bounds each trial.
const patience = 15 * time.Minute

// Settings say what to time.
type Settings struct {
	Controller string
	Nodes      []int
	// Floors holds, for each floor, how many writes it spends on a result.
	Floors  []int
	Figures figure.File
}

// Run prints the figures of each size as it gets them.
func Run(ctx context.Context, s Settings, out io.Writer) error {
	if s.Controller == "" || slices.ContainsFunc(s.Nodes, func(n int) bool { return n < 1 }) ||
		slices.ContainsFunc(s.Floors, func(n int) bool { return n != 1 && n != 2 }) {
		return errors.New("give --controller, --nodes from 1, and --floors of 1 or 2")
	}
	if err := s.Figures.Append(); err != nil {
		return err
	}
	for _, size := range s.Nodes {
		m, err := trial(ctx, size, func(ctx context.Context, c *cluster) (measured, error) { return c.timeController(ctx, s.Controller) })
		if err != nil {
			return fmt.Errorf("the controller on %d nodes: %w", size, err)
		}
		perNode := func(n int) float64 { return float64(n) / float64(size) }
		_, _ = fmt.Fprintf(out, `%d nodes, and as many unrelated pods
  complete         %.2f s
  pods cleared     %.2f s
  writes per node  %.2f to complete, %.2f in all
  DaemonJob        %d bytes
  peak memory      %.0f MB
  CPU              %.1f s
  a joining node   %d ms to its pod
`, size, m.complete.Seconds(), m.cleared.Seconds(), perNode(m.writesToComplete), perNode(m.writes), m.jobBytes, float64(m.memory)/1e6, m.cpuSeconds, m.join.Milliseconds())
		subject := fmt.Sprint(size, " nodes")
		of := func(name string, value float64, unit string) figure.Figure {
			return figure.Figure{Name: name, Subject: subject, Value: value, Unit: unit}
		}
		figures := []figure.Figure{
			of("Job created, to Complete", m.complete.Seconds(), "s"),
			of("API writes for each node", perNode(m.writes), ""),
			of("The DaemonJob's size", float64(m.jobBytes), "B"),
			of("Peak memory", float64(m.memory)/1e6, "MB").AtMost(150),
			of("A joining node, to its pod", m.join.Seconds(), "s").AtMost(1),
		}
		for _, writes := range s.Floors {
			floor, err := trial(ctx, size, func(ctx context.Context, c *cluster) (time.Duration, error) {
				return c.timeFloor(ctx, m.sample, writes)
			})
			if err != nil {
				return fmt.Errorf("the floor on %d nodes: %w", size, err)
			}
			ratio := m.complete.Seconds() / floor.Seconds()
			_, _ = fmt.Fprintf(out, "  floor            %.2f s with %d write(s) per result: the controller takes %.2f times that\n",
				floor.Seconds(), writes, ratio)
			if writes == 1 {
				figures = append(figures, of("Time to Complete, over the floor", ratio, "times").AtMost(1.5))
			} else {
				figures = append(figures, of("Time to Complete, over a floor that records each start", ratio, "times"))
			}
		}
		if err := s.Figures.Append(figures...); err != nil {
			return err
		}
	}
	return nil
}
