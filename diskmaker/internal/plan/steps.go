package plan

import (
	"slices"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

// addVolume adds a volume's record, report and steps to the plan. It reports whether the volume's disk may be cleaned now.
func (p *Plan) addVolume(e *evidence, o *occupancy, l replacedClasses, link linkPlan, v *volume) (cleanable bool) {
	v.Link, v.Target = link.leads, link.target
	if link.closedBy != "" {
		v.Problem = new(reason(report.ReasonOverlapsVolume, "its path leads nowhere, as volume %s has it too; decide about that volume first", link.closedBy))
	}
	if v.fate == dropped {
		return false
	}
	p.Ledger.Volumes = append(p.Ledger.Volumes, v.Record)
	if v.pvStatus == unmanaged {
		return false
	}
	keepMarksCurrent(e, v)
	v.Stale = v.pvStatus == pvStale
	if v.Disk != nil {
		if c := e.condition(v.Disk); c.State == report.Failing {
			v.Failing = c.Of
		}
	}
	if v.diskFound() && !v.Stale {
		v.FoundOn = e.NodeUID
	}
	all := possibleDecisions(e, o, v)
	if len(all) > 0 {
		v.Code = decisionCode(v, all[len(all)-1].candidate)
	}
	allowed, obstacles := mayClean(e, o, v)
	v.Problem = diagnose(e, o, l, v, all, obstacles)
	if !o.tracksForeignPV(v) {
		p.Volumes = append(p.Volumes, v.Volume)
	}
	switch kind := nextOnPV(e, o, link, v); {
	case kind == Publish:
		p.Steps = append(p.Steps, Step{Kind: kind, Volume: v.Volume, First: v.fate == offeredFirst, RemoteCheck: publishCheck(e, v)})
	case kind != "" && e.mayStart(Lane{Volume: v.Name}, kind):
		p.Steps = append(p.Steps, Step{Kind: kind, Volume: v.Volume})
	}
	if allowed == yes {
		lane := Lane{Volume: v.Name, Cleaning: true}
		if _, running := e.Running[lane]; running || (v.pvStatus != pvUnknown && e.mayStart(lane, Clean)) {
			p.Steps = append(p.Steps, Step{Kind: Clean, Volume: v.Volume, Cleaner: cleanerOf(e, v), First: cleansBeforeFirstPV(v), RemoteCheck: cleanCheck(v)})
		}
	}
	return allowed == yes && v.pvStatus != pvUnknown
}

// nextOnPV returns the step that the volume's PV needs, if any.
func nextOnPV(e *evidence, o *occupancy, link linkPlan, v *volume) StepKind {
	pv := &v.Seen
	switch {
	case v.fate == offered, v.fate == offeredFirst:
		return Publish
	case v.pvStatus == pvUnknown, pinnedElsewhere(v) && e.due(pv.ReadAt.Add(rereadEvery)):
		return Lookup
	case !v.hasPV():
		return ""
	case pv.Terminating:
		// While the PV is Bound, the finalizer stays so that the record can see how the tenancy ends.
		if pv.Finalizer && !pv.Bound() && !pv.Frozen {
			return Finalize
		}
		return ""
	case pv.Claim == "" && (link.closedBy != "" || mustWithdraw(e, o, v)), v.State == ledger.Cleaned, v.State == ledger.Forgotten, deletesPVFirst(v):
		return Delete
	case v.diskStatus != diskPending && !pv.Frozen && needsStamp(v):
		return Stamp
	}
	return ""
}

func needsStamp(v *volume) bool {
	pv := &v.Seen
	switch {
	case pv.Binding:
		// A write now would conflict with Kubernetes' own, which is tried again only after 15 s.
		return false
	case pv.Outdated, pv.Problem != v.ProblemText():
		return true
	case v.Stale:
		return false
	}
	outdatedIdentity := v.Identity.Known() && (!pv.Identity.Same(v.Identity) || pv.DiskKey != v.Identity.Key())
	moved := v.FoundOn != "" && v.FoundOn != pv.NodeUID
	return outdatedIdentity || moved || (v.State != ledger.Cleaning && pv.UsedBy != v.Claim && v.Claim != "")
}

// mustWithdraw reports whether a PV with no claim must not get one.
func mustWithdraw(e *evidence, o *occupancy, v *volume) bool {
	pv, unused := &v.Seen, v.State == ledger.Offered
	switch {
	case slices.ContainsFunc(e.Selectors, func(s Selector) bool { return s.Deleting && s.Owner == v.Owner }):
		return true
	case v.State == ledger.Held || v.pvStatus == pvStale:
		// An administrator may have reserved a held volume's PV to give it back to a claim. The link stays closed until that is known to be right.
		return !pv.Reserved || v.State != ledger.Held
	case unused && !pv.Reserved && (e.NodeStage == Leaving || pv.lagsClass(e.Classes[v.Class])):
		// A reserved PV, or one that offers old data, is left out, because the agent could not make it again.
		return true
	case v.diskStatus == diskPending:
		return v.Disk != nil && v.Disk.Probe.Error != ""
	case !v.diskFound() || !v.Disk.Probed() || entryMisplaced(e, v):
		return true
	case unused && (putToOtherUse(e, v) || shrunk(v) || len(e.unserviceable(v.Disk))+len(ambiguousEntry(e, v.Path, v.Disk)) > 0):
		return true
	}
	return o.blockedBy(v, func(other *volume) bool {
		if other.State == ledger.Offered {
			return other.Name < v.Name && !other.Seen.Terminating
		}
		return other.State != ledger.Clean
	}) != ""
}

// putToOtherUse reports whether the disk of a PV that has had no claim is no longer fit to offer.
func putToOtherUse(e *evidence, v *volume) bool {
	d := v.Disk
	if d.Probe.At.Before(e.Relisted) {
		// A tenant may have come while the agent was cut off, and a restore have erased its claim.
		e.probes = append(e.probes, disk.Request{Disk: d.Name, Since: e.Relisted})
	}
	return mayOffer(e, d, offerBasisOf(e, v)) == no || (takenBySet(v) && len(d.Probe.Signatures) > 0) ||
		len(inUse(d)) > 0 || len(d.Partitions) > 0 || attachedByCSI(e, d) != nil || remoteConflict(e, d, blankDiskCheck) != nil
}

// shrunk reports whether a volume's device is smaller than its PV says. A filesystem's size may vary by itself.
func shrunk(v *volume) bool { return v.Disk.Type != disk.Directory && v.Disk.Size < v.Seen.Capacity }

// takenBySet reports whether a Set took the volume's disk. The owner counts too, as a restore of etcd can bring back the PV of a Set that is gone.
func takenBySet(v *volume) bool {
	return v.Owner.Kind == localv1alpha1.LocalVolumeSetKind || (v.selector != nil && v.selector.Filter != nil)
}
