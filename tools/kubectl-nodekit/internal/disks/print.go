package disks

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Report is the output of `disks`.
type Report struct {
	screen.Header
	Disks  []Disk        `json:"disks"`
	Unread []cluster.Gap `json:"unread"`
}

var tones = map[State]screen.Tone{Free: screen.Good, Pending: screen.Warning, Cleaning: screen.Warning, Released: screen.Warning, Held: screen.Bad, Missing: screen.Bad, Lost: screen.Bad}

var healthTones = map[report.HealthState]screen.Tone{report.Healthy: screen.Good, report.Worn: screen.Warning, report.Failing: screen.Bad}

// Print writes the table. Wide adds the class, the hardware details that identify the disk in its rack, and each reason's message.
func Print(s screen.Screen, snapshot *cluster.Snapshot, disks []Disk, wide bool) {
	headers := []string{"NODE", "DEVICE", "SIZE", "STATE", "VOLUME", "CLAIM", "HEALTH", "WHY"}
	if wide {
		headers = []string{"NODE", "DEVICE", "SIZE", "STATE", "VOLUME", "CLAIM", "HEALTH", "CLASS", "MODEL", "SERIAL", "ID", "LOCATION", "WHY"}
	}
	var rows [][]screen.Cell
	for _, d := range disks {
		device, size, claim, why := cmp.Or(d.Device, "(missing)"), screen.Unknown, d.Claim, screen.Cell{Text: d.Why(snapshot.Now, wide)}
		if d.SizeBytes > 0 {
			size = phrase.Size(d.SizeBytes)
		}
		if claim == "" && d.Volume != "" && d.PV == nil && !snapshot.Volumes.Known() {
			claim = screen.Unknown
		}
		if d.HasProblem() {
			why.Tone = screen.Bad
		}
		row := []screen.Cell{{Text: d.Node}, {Text: device}, {Text: size}, {Text: string(d.State), Tone: tones[d.State]}, {Text: d.Volume}, {Text: claim}}
		row = append(row, screen.Cell{Text: string(d.Health.State), Tone: healthTones[d.Health.State]})
		if h := d.Hardware; wide {
			row = append(row, []screen.Cell{{Text: d.Class}, {Text: h.Model}, {Text: h.Serial}, {Text: strings.TrimPrefix(h.ID, "/dev/disk/by-id/")}, {Text: h.Location}}...)
		}
		rows = append(rows, append(row, why))
	}
	s.Table(headers, rows)
}

// Why gives the reasons' codes, or in full their messages too, with the commands that apply to an unused disk.
func (d *Disk) Why(now time.Time, full bool) string {
	var parts []string
	if p := d.Progress; p != nil {
		text := fmt.Sprintf("%d%% cleaned", p.Percent)
		if p.EstimatedEnd != nil && p.EstimatedEnd.After(now) {
			text += ", ends " + phrase.When(p.EstimatedEnd.Time, now)
		}
		parts = append(parts, text)
	}
	parts = append(parts, summarise(d.Reasons, full)...)
	if d.Delayed() && !full {
		parts[len(parts)-1] += " until " + report.KeptUntil(d.Reasons[0].Message)
	}
	// Only Worn is added here, because a failing disk has its health among its reasons already.
	if full && d.Health.State == report.Worn {
		parts = append(parts, phrase.Cause(string(report.Worn), d.Health.Reason))
	}
	if d.Stale && full {
		parts = append(parts, "Stale: its agent "+string(d.Staleness))
	} else if d.Stale {
		parts = append(parts, "Stale")
	}
	if full {
		return strings.Join(parts, "; ") + d.Choices()
	}
	return strings.Join(parts, ", ")
}
