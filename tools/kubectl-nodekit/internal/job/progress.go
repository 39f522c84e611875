package job

import (
	"fmt"
	"strings"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// ProgressPrinter shows progress: as a bar in a terminal, and elsewhere as a line for each change.
type ProgressPrinter struct {
	Screen screen.Screen
	// Wide also shows the controller's message while the job runs.
	Wide bool
	// Argument names the job in the commands that are suggested.
	Argument string

	printed    map[string]bool
	lastCounts string
	drawn      bool
}

// Show prints what has changed since the last call.
func (pp *ProgressPrinter) Show(p Progress) {
	if p.Outcome == cluster.Unfinished && (pp.Wide || p.Reason != jobs.ReasonRunning) {
		pp.once(screen.Plain, p.Message)
	}
	for _, group := range p.Problems {
		where := strings.Join(group.Nodes, ", ")
		if more := int(group.Count) - len(group.Nodes); more > 0 {
			where += " and others"
		}
		pp.once(screen.Warning, phrase.Cause(group.Reason+" on "+where, group.Message))
	}
	switch counts := p.counts(); {
	case p.Reason == reasonUnseen:
	case pp.Screen.Redraws:
		pp.Screen.Redraw(p.bar(pp.Screen.Width()-len(counts)-1) + counts)
		pp.drawn = true
	case counts != pp.lastCounts:
		pp.Screen.Say(screen.Plain, counts)
		pp.lastCounts = counts
	}
}

// Close leaves the bar as it is, and gives the verdict if there is one.
func (pp *ProgressPrinter) Close(p Progress) {
	if pp.drawn {
		pp.Screen.Blank()
	}
	switch p.Outcome {
	case cluster.Complete:
		pp.Screen.Say(screen.Good, phrase.Cause(p.Reason, p.Message))
	case cluster.Failed:
		pp.Screen.Say(screen.Bad, phrase.Cause(p.Reason, p.Message))
		if p.Failed > 0 {
			pp.Screen.Verbatim(screen.Accent, "  ", phrase.Nodekit("job", "logs", "-n", p.Job.Namespace, pp.Argument, "--failed"))
			pp.Screen.Verbatim(screen.Accent, "  ", phrase.Nodekit("job", "retry", "-n", p.Job.Namespace, pp.Argument))
		}
	}
}

// once writes a line above the bar, unless that line has been written before.
func (pp *ProgressPrinter) once(tone screen.Tone, text string) {
	if text == "" || pp.printed[text] {
		return
	}
	if pp.printed == nil {
		pp.printed = map[string]bool{}
	}
	pp.printed[text] = true
	if pp.drawn {
		pp.Screen.Redraw("")
		pp.drawn = false
	}
	pp.Screen.Say(tone, text)
}

func (p Progress) counts() string {
	parts := []string{fmt.Sprintf("%d/%d succeeded", p.Succeeded, p.Nodes)}
	for _, part := range []struct {
		n    int32
		word string
	}{{p.Failed, "failed"}, {p.Active, "active"}, {p.Skipped, "skipped"}} {
		if part.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.n, part.word))
		}
	}
	return strings.Join(parts, ", ")
}

// bar fits in room columns, or is empty. A failure takes at least one cell, however many nodes there are.
func (p Progress) bar(room int) string {
	width := screen.BarWidth(room)
	if width == 0 || p.Nodes <= 0 {
		return ""
	}
	cells := func(nodes int32) int { return min(max(int(nodes)*width/int(p.Nodes), 0), width) }
	ended := cells(p.Succeeded + p.Failed)
	failed := ended - min(cells(p.Succeeded), ended)
	if p.Failed > 0 {
		failed, ended = max(failed, 1), max(ended, 1)
	}
	active := max(cells(p.Succeeded+p.Failed+p.Active)-ended, 0)
	return "[" + strings.Repeat("#", ended-failed) + strings.Repeat("x", failed) + strings.Repeat(">", active) + strings.Repeat(".", width-ended-active) + "] "
}
