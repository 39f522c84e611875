package move

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	api "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// unreadable is the reason of a move that has met a sector which can't be read.
const unreadable = "Unreadable"

// printer writes a line for each new message. It shows a pass as a bar in a terminal, and elsewhere as a line for each tenth.
type printer struct {
	screen.Screen
	last  Progress
	drawn bool
}

func (pr *printer) show(p Progress) {
	last := pr.last
	pr.last = p
	if p.Target != last.Target && !p.Phase.Ended() {
		pr.clear()
		pr.Say(screen.Strong, fmt.Sprintf("Moving %s/%s from %s to %s.", p.Namespace, p.Claim, p.Source, p.Target))
		p.printCompanions(pr.Screen)
	}
	if p.Phase != last.Phase || p.Message != last.Message {
		pr.clear()
		pr.Item(toneOf(p.Phase), string(p.Phase)+": ", p.Message)
	}
	switch {
	case p.Pass == Pass{}:
		pr.clear()
	case pr.Redraws:
		figures := p.Pass.figures()
		pr.Redraw(bar(p.Pass.percent(), pr.Width()-len(figures)-1) + figures)
		pr.drawn = true
	case p.Pass.Number != last.Pass.Number || p.Pass.percent()/10 != last.Pass.percent()/10:
		pr.Verbatim(screen.Plain, "  ", p.Pass.figures())
	}
	if p.Phase.Ended() {
		pr.conclude(p)
	}
}

func (pr *printer) conclude(p Progress) {
	switch {
	case p.Phase == api.Completed:
		for _, place := range p.Skipped {
			pr.Item(screen.Warning, "  now zeros: ", place)
		}
	case p.Failure != nil && p.Failure.Reason == unreadable:
		pr.Say(screen.Plain, "If you have no better copy, this moves what can be read, and damages the rest:")
		pr.Verbatim(screen.Accent, "    ", phrase.Nodekit("volume", "move", "-n", p.Namespace, p.Claim, "--skip-unreadable"))
	}
}

// clear removes the bar.
func (pr *printer) clear() {
	if pr.drawn {
		pr.Redraw("")
		pr.drawn = false
	}
}

func toneOf(phase api.Phase) screen.Tone {
	switch phase {
	case api.Completed:
		return screen.Good
	case api.Cancelling, api.Failed:
		return screen.Bad
	}
	return screen.Accent
}

func (p Pass) figures() string {
	text := fmt.Sprintf("%d%% of %s", p.percent(), phrase.Size(p.TotalBytes))
	if p.BytesPerSecond > 0 {
		text += ", " + phrase.Size(p.BytesPerSecond) + "/s"
	}
	if p.SecondsLeft > 0 {
		const longest = 999 * 24 * 60 * 60 // Keeps the Duration from overflowing.
		text += ", " + duration.HumanDuration(time.Duration(min(p.SecondsLeft, longest))*time.Second) + " left"
	}
	return text
}

// bar fits in room columns, or is empty.
func bar(percent, room int) string {
	width := screen.BarWidth(room)
	if width == 0 {
		return ""
	}
	done := percent * width / 100
	return "[" + strings.Repeat("#", done) + strings.Repeat(".", width-done) + "] "
}

// printGoesOn says what can be done with a move that is no longer followed.
func printGoesOn(s screen.Screen, m *api.VolumeMove, phase api.Phase) {
	text, commands := "goes on, and can no longer be cancelled. To follow it:", moving.Follow(m)
	if moving.Cancellable(phase) {
		text, commands = "goes on. To follow it, or to cancel it:", commands+"\n"+moving.Cancel(m)
	}
	s.Say(screen.Strong, "VolumeMove "+m.Name+" "+text)
	s.Verbatim(screen.Accent, "    ", commands)
}
