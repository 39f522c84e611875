package plan

import (
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// competitor names another selector that has the disk, or asked for it first.
func (p *selectorPass) competitor(d *disk.Disk, v *volume) string {
	other := p.wantedBy[d]
	if v != nil && v.fate != unwanted {
		other = v.selector
	}
	if other == nil && !p.DryRun && p.Filter == nil {
		// A disk that is named stays reserved even while it can't be published.
		p.wantedBy[d] = p.Selector
	}
	if other == nil || other == p.Selector {
		return ""
	}
	return other.String()
}

// setRefusals lists why a Set won't take a disk that it matches, whatever is on the disk.
func (p *selectorPass) setRefusals(d *disk.Disk) []report.Reason {
	if p.Filter == nil {
		return nil
	}
	return slices.Concat(bootPartition(d), p.e.withinSignature(d), p.Filter.risks(d), maybeAttachedByCSI(p.e, d))
}

// refuse records why a disk is passed over. The general reasons apply to every selector, so verdicts add them once.
func (p *selectorPass) refuse(d *disk.Disk, source string, general []report.Reason, own ...report.Reason) {
	p.tally.Unmatched++
	var counted []report.ReasonCode
	for _, r := range slices.Concat(general, own) {
		if !slices.Contains(counted, r.Code) {
			counted = append(counted, r.Code)
			p.tally.Skipped[r.Code]++
		}
		if source != "" && r.Code != report.ReasonTooNew && NodeStage(r.Code) != p.e.NodeStage && (p.Blocked == nil || r != *p.Blocked) {
			p.tally.Problems = append(p.tally.Problems, reason(r.Code, "%s: %s", source, r.Message))
		}
	}
	refusals := p.refusals[d]
	for _, r := range own {
		refusals = append(refusals, report.Reason{Code: r.Code, Message: p.String() + ": " + r.Message})
	}
	p.refusals[d] = refusals
}

func preparing(name string) report.Reason {
	return report.Reason{Code: report.ReasonPreparing, Message: "it is being made ready for PV " + name}
}
