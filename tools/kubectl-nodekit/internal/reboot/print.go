package reboot

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Printer writes a line for each thing that has changed.
type Printer struct {
	screen.Screen
	// Wide shows every node that waits, and not only the next.
	Wide bool

	last  Progress
	shown map[string]nodecfg.NodeStep
}

// Show takes each Progress in turn.
func (pr *Printer) Show(p Progress) {
	line := func(tone screen.Tone, node, text string) {
		pr.Item(tone, fmt.Sprintf("[%d/%d] %s: ", p.Done, p.Nodes, node), text)
	}
	for _, before := range pr.last.Order {
		listed := slices.ContainsFunc(p.Order, func(s nodecfg.NodeStep) bool { return s.Node == before.Node })
		switch {
		case listed || before.Step == "":
		case p.Done > pr.last.Done:
			line(screen.Good, before.Node, "Done")
		default:
			line(screen.Warning, before.Node, "No longer at work")
		}
	}
	shown := map[string]nodecfg.NodeStep{}
	next := slices.IndexFunc(p.Order, func(s nodecfg.NodeStep) bool { return s.Step == "" })
	for i, s := range p.Order {
		if s.Step == "" && i != next && !pr.Wide {
			continue
		}
		shown[s.Node] = s
		if s != pr.shown[s.Node] {
			line(screen.Accent, s.Node, phrase.Cause(cmp.Or(string(s.Step), "Waiting"), s.Message))
		}
	}
	switch {
	case p.Outcome == cluster.Complete:
		pr.Say(screen.Good, fmt.Sprintf("Complete: %d of %s done.", p.Done, phrase.Count(p.Nodes, "node")))
	case p.Reason == pr.last.Reason && p.Outcome == cluster.Unfinished:
	case p.Problem != nil:
		finding.Print(pr.Screen, []finding.Finding{*p.Problem}, pr.Wide)
	// The next node's line has said what it waits for. A Maintenance is also Blocked for a moment after each node.
	case p.Reason == nodecfg.ReasonBlocked && next >= 0 && p.Order[next].Message != "":
	case p.Reason != nodecfg.ReasonRunning:
		pr.Say(screen.Warning, phrase.Cause(p.Reason, p.Message))
	}
	pr.last, pr.shown = p, shown
}

// PrintOrder writes the answer to a dry run.
func PrintOrder(s screen.Screen, p Progress) {
	if p.Outcome == cluster.Failed {
		s.Say(screen.Bad, phrase.Cause(p.Reason, p.Message))
		return
	}
	var rows [][]screen.Cell
	for i, step := range p.Order {
		rows = append(rows, []screen.Cell{{Text: strconv.Itoa(i + 1)}, {Text: step.Node}, {Text: step.Message}})
	}
	s.Table([]string{"ORDER", "NODE", "WAITS FOR"}, rows)
	if more := p.Nodes - p.Done - int32(len(rows)); more > 0 {
		s.Say(screen.Plain, fmt.Sprintf("And %d more.", more))
	}
	s.Say(screen.Strong, "This was a dry run, and no node was changed.")
}

// PrintGoesOn says what can be done with a Maintenance that is no longer followed.
func PrintGoesOn(s screen.Screen, name string) {
	s.Say(screen.Strong, "Maintenance "+name+" goes on. To watch it, to start no further node, or to end it:")
	s.Verbatim(screen.Accent, "    ", phrase.Kubectl("get", "maintenance", name, "--watch", "-o", "wide"))
	s.Verbatim(screen.Accent, "    ", outage.Patch(name, `"paused":true`))
	s.Verbatim(screen.Accent, "    ", phrase.Kubectl("delete", "maintenance", name))
}
