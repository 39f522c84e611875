package plan

import (
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// nextLedger returns the next ledger without its volumes, which addVolume fills in.
func nextLedger(e *evidence, o *occupancy, volumes []*volume, c chosen, failing []ledger.Failing) ledger.Ledger {
	l := ledger.Ledger{
		Volumes: make([]ledger.Record, 0, len(volumes)), ForceWipes: c.forceWipes, Spares: c.spares, Obeyed: c.obeyed, Failing: failing,
		Surveyed: e.Ledger.Surveyed, Unlabelled: e.Ledger.Unlabelled,
	}
	added := c.former
	for _, v := range volumes {
		if v.fate != dropped || !v.Identity.Known() {
			continue
		}
		added = append(added, asFormer(v))
		if v.State == ledger.Clean && v.Disk == nil {
			l.Spares = withSpare(e, l.Spares, v.Class, v.Identity)
		}
	}
	l.Former = rememberFormer(e, o, added)
	return l
}

// verdicts says what became of each disk that has been probed.
func verdicts(e *evidence, o *occupancy, c chosen) []Verdict {
	all := make([]Verdict, 0, len(e.Disks))
	for _, d := range e.Disks {
		if !d.Pending() {
			all = append(all, Verdict{Disk: d, Condition: e.condition(d), Verdict: verdict(e, o, c, d)})
		}
	}
	return all
}

func verdict(e *evidence, o *occupancy, c chosen, d *disk.Disk) report.Verdict {
	if v := o.of(d).own; v != nil && v.fate != dropped && v.pvStatus != unmanaged && !o.tracksForeignPV(v) {
		var verdict report.Verdict
		if v.hasPV() {
			verdict.PersistentVolume = v.Name
		}
		switch {
		case v.Problem != nil:
			verdict.Reasons = []report.Reason{*v.Problem}
		case verdict.PersistentVolume == "" && e.NodeStage != Serving:
			verdict.Reasons = []report.Reason{e.NodeStage.reason()}
		case verdict.PersistentVolume == "":
			verdict.Reasons = []report.Reason{preparing(v.Name)}
		}
		return verdict
	}
	refusals, refused := c.refusals[d]
	reasons := slices.Concat(o.conflicts(d), e.unfit(d), attachedByCSI(e, d), refusals)
	if !refused {
		reasons = append(reasons, NotSelected)
	}
	return report.Verdict{Reasons: reasons}
}
