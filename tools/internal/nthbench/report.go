package nthbench

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/tools/internal/figure"
)

// result is one trial's.
type result struct {
	nodes int
	// cordoned and drained are sorted, and lack the nodes that never got that far.
	cordoned, drained []time.Duration
	// requests include those of the start-up.
	requests        nodes.Counts
	queued, lookUps int
	memory          uint64
	cpu             time.Duration
}

// share returns the seconds by which that share of the nodes had got there; infinity if they never did.
func (r result) share(waits []time.Duration, share float64) float64 {
	if n := int(math.Ceil(share * float64(r.nodes))); n <= len(waits) {
		return waits[n-1].Seconds()
	}
	return math.Inf(1)
}

func (r result) details() string {
	var calls []string
	for call, n := range r.requests {
		calls = append(calls, fmt.Sprintf("%s %s %d", call.Verb, cmp.Or(call.Resource, "(discovery)"), n))
	}
	slices.Sort(calls)
	text := fmt.Sprintf("    %d of %d cordoned: half by %.3f s, all by %.3f s\n    %d drained: half by %.2f s, all by %.2f s\n    Requests: %s\n",
		len(r.cordoned), r.nodes, r.share(r.cordoned, 0.5), r.share(r.cordoned, 1),
		len(r.drained), r.share(r.drained, 0.5), r.share(r.drained, 1), strings.Join(calls, ", "))
	if r.memory > 0 {
		text += fmt.Sprintf("    %.2f s of CPU, %.0f MB at most, %d EC2 look-ups, %d messages left\n", r.cpu.Seconds(), float64(r.memory)/1e6, r.lookUps, r.queued)
	}
	return text
}

type key struct{ benchCase, subject string }

type results map[key]result

// A reading is NaN if a trial that it needs was not run.
type reading func(all results, subject string) float64

func of(c benchCase, read func(result) float64) reading {
	return func(all results, subject string) float64 {
		if r, ok := all[key{c.name, subject}]; ok {
			return read(r)
		}
		return math.NaN()
	}
}

func allCordoned(r result) float64  { return r.share(r.cordoned, 1) }
func allDrained(r result) float64   { return r.share(r.drained, 1) }
func drainedEach(r result) float64  { return allDrained(r) / float64(r.nodes) }
func medianCordon(r result) float64 { return 1000 * r.share(r.cordoned, 0.5) }
func megabytes(r result) float64    { return cmp.Or(float64(r.memory)/1e6, math.NaN()) }

func requestsEach(r result) float64 {
	if len(r.drained) < r.nodes {
		return math.Inf(1)
	}
	return float64(r.requests.Total()) / float64(r.nodes)
}

func overFloor(f reading) reading {
	return func(all results, subject string) float64 { return f(all, subject) / f(all, floor) }
}

func growth(all results, subject string) float64 {
	return of(thousand, drainedEach)(all, subject) / of(storm, drainedEach)(all, subject)
}

var rows = []struct {
	name, format string
	// target is the most that the figure should be, or zero.
	target float64
	read   reading
}{
	{"1 node, notice to cordon (median)", "%.1f ms", 50, of(single, medianCordon)},
	{"200 nodes, all cordoned", "%.2f s", 2, of(storm, allCordoned)},
	{"200 nodes, all drained", "%.1f s", 0, of(storm, allDrained)},
	{"200 nodes drained, over the floor", "%.2f times", 1.3, overFloor(of(storm, allDrained))},
	{"API requests for each node", "%.1f", 16, of(storm, requestsEach)},
	{"200 nodes, WORKERS=10, pods that take 30 s, all drained", "%.1f s", 60, of(slow, allDrained)},
	{"With those slow pods, API requests for each node", "%.1f", 0, of(slow, requestsEach)},
	{"1,000 nodes, all cordoned", "%.1f s", 10, of(thousand, allCordoned)},
	{"1,000 nodes, all drained", "%.1f s", 0, of(thousand, allDrained)},
	{"Time for each node at 1,000, over that at 200 (1 is linear)", "%.2f times", 0, growth},
	{"1,000 nodes, peak memory", "%.0f MB", 100, of(thousand, megabytes)},
}

// table is Markdown, with the rows that were measured.
func (all results) table(subjects []string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "| Case | Target | %s |\n|---|---|%s\n", strings.Join(subjects, " | "), strings.Repeat("---|", len(subjects)))
	for _, row := range rows {
		cells := make([]string, len(subjects))
		for i, subject := range subjects {
			switch value := row.read(all, subject); {
			case math.IsNaN(value):
			case math.IsInf(value, 1):
				cells[i] = "did not finish"
			case row.target > 0 && value > row.target && subject != floor:
				cells[i] = fmt.Sprintf(row.format+" (missed)", value)
			default:
				cells[i] = fmt.Sprintf(row.format, value)
			}
		}
		target := ""
		if row.target > 0 {
			target = fmt.Sprintf(row.format, row.target)
		}
		if strings.Join(cells, "") != "" {
			fmt.Fprintf(&text, "| %s | %s | %s |\n", row.name, target, strings.Join(cells, " | "))
		}
	}
	return text.String()
}

// figures are the table's cells. The floor has no targets.
func (all results) figures(subjects []string) (figures []figure.Figure) {
	for _, row := range rows {
		_, unit, _ := strings.Cut(row.format, " ")
		for _, subject := range subjects {
			f := figure.Figure{Name: row.name, Subject: subject, Value: row.read(all, subject), Unit: unit}
			if math.IsNaN(f.Value) {
				continue
			}
			if math.IsInf(f.Value, 1) {
				f.Value, f.Unfinished = 0, true
			}
			if row.target > 0 && subject != floor {
				f = f.AtMost(row.target)
			}
			figures = append(figures, f)
		}
	}
	return figures
}
