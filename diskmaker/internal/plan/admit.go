package plan

import (
	"slices"
	"strconv"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// admission says whether a disk with no volume may become one, and in which state.
type admission struct {
	allowed answer
	// With yes, the new record has these.
	state   ledger.State
	cause   ledger.Cause
	consent ledger.Consent
	// obeyed is the code of the decision that allows it, if one does.
	obeyed string

	refusals []report.Reason
}

// checkContents admits or refuses a disk with no volume, by what is on it and by what this node and the others remember of it.
func (p *selectorPass) checkContents(d *disk.Disk, source string) admission {
	e, s := p.e, p.o.of(d)
	basis := offerBasis{block: p.Block || p.Filter != nil}
	if s.former != nil {
		basis.digest = s.former.Cleaned
	}
	fit := mayOffer(e, d, basis)
	if fit == notYet {
		// The disk has no tenant whose mount an exclusive open could upset, so one thorough probe can read the samples and serve the offer too.
		e.probedSince(d, e.Now)
		return admission{}
	}
	used := s.leftover != "" || (s.former != nil && s.former.Cleaned == "") || forgottenElsewhere(e, d)
	if fit == yes && used && samplesBlank(e, d) && remoteConflict(e, d, blankDiskCheck) == nil {
		// The disk's last tenant may have written only between the samples.
		fit = e.blankThroughout(d, time.Time{})
		if fit == notYet {
			return admission{allowed: no, refusals: []report.Reason{reason(report.ReasonPreparing, "it has been used, so all of it is being read")}}
		}
	}
	// A partition of a former volume's disk may look blank though that volume's data lies around it.
	withinFormer := s.former != nil && s.former.Cleaned == "" && d.Type == disk.Partition && s.former.Identity.Shape != identity.Partition
	var remotes []ledger.Remote
	if fit == no || withinFormer {
		var known bool
		remotes, known = searchResult(e, d)
		if !known {
			return admission{}
		}
	}
	if remote := remoteConflict(e, d, blankDiskCheck); remote != nil {
		p.rememberRemote(d, remote, fit)
		return admission{allowed: no, refusals: []report.Reason{usedElsewhere(remote)}}
	}
	force := p.ForceWipe && s.leftover == "" && !p.forceWipeSpent(d, source, remotes)
	var refusals []report.Reason
	if p.Filter != nil {
		refusals = signatures(d)
	}
	if fit == no || withinFormer {
		refusals = append(refusals, p.recordedDataReasons(d, force)...)
	}
	basis.withData = acceptsData(e, p.Selector)
	switch {
	case len(refusals) > 0:
		return p.refuseUnlessDecided(d, refusals)
	case force:
		return admission{allowed: yes, state: ledger.Cleaning, consent: ledger.ByForce}
	case fit == no && s.leftover != "":
		// A link shows that the disk was published once, and nothing is left to show how that ended.
		return admission{allowed: yes, state: ledger.Held, cause: ledger.Leftover}
	case mayOffer(e, d, basis) == yes:
		return admission{allowed: yes, state: ledger.Clean}
	case e.Mode == Static:
		return admission{allowed: yes, state: ledger.Held, cause: ledger.Unrecorded}
	}
	return p.refuseUnlessDecided(d, []report.Reason{reason(report.ReasonNotBlank, "it has no signature, but samples of it are not blank")})
}

// recordedDataReasons lists why the records, here or on other nodes, forbid taking a disk with data, however it is selected.
func (p *selectorPass) recordedDataReasons(d *disk.Disk, force bool) []report.Reason {
	if remote := remoteConflict(p.e, d, dataDiskCheck); remote != nil {
		p.rememberRemote(d, remote, no)
		objection := usedElsewhere(remote)
		if remote.State != ledger.Forgotten {
			objection.Message += ". Cloned machines' disks can have one id, so check whether this is really that disk"
		}
		return []report.Reason{objection}
	}
	if f := p.o.of(d).former; f != nil && f.Cleaned == "" {
		return []report.Reason{reason(report.ReasonForgotten, "it is not blank, and may still hold the data of volume %s", f.Volume)}
	}
	if p.ForceWipe && !force && p.o.of(d).leftover == "" {
		return []report.Reason{reason(report.ReasonForceWipeSpent, "it is not blank, and force-wipe has already fired on this disk or at this path")}
	}
	return nil
}

// rememberRemote keeps a disk with another node's data from being offered once that node's objects are gone.
func (p *selectorPass) rememberRemote(d *disk.Disk, remote *ledger.Remote, fit answer) {
	if f := p.o.of(d).former; fit == no && !p.DryRun && (f == nil || f.Cleaned != "") {
		f = &ledger.Former{Volume: remote.Volume, Identity: d.Identity, Elsewhere: true}
		p.o.of(d).former, p.former = f, append(p.former, *f)
	}
}

// refuseUnlessDecided refuses a disk for its contents, unless an administrator has decided to wipe or offer it. The refusal says how to decide.
func (p *selectorPass) refuseUnlessDecided(d *disk.Disk, refusals []report.Reason) admission {
	if p.DryRun {
		return admission{allowed: no, refusals: refusals}
	}
	name, code := "disk-"+digest(8, d.Name), p.diskCode(d)
	switch decision := decisionFor(p.e, name, code); {
	case decision == Wipe:
		return admission{allowed: yes, state: ledger.Cleaning, consent: ledger.ByDecision, obeyed: code}
	case decision == Offer && p.Filter == nil:
		return admission{allowed: yes, state: ledger.Clean, obeyed: code}
	}
	last := &refusals[len(refusals)-1]
	last.Message += proposal(p.e, "destroy what is on "+d.Path+" and offer it", name, Wipe, code)
	if p.Filter == nil {
		last.Message += proposal(p.e, offerEffect, name, Offer, code)
	}
	return admission{allowed: no, refusals: refusals}
}

// diskCode ties a decision to one attachment of a disk, to its contents and to its selector. It never returns a code that was already used.
func (p *selectorPass) diskCode(d *disk.Disk) string {
	id := &d.Identity
	code := digest(8, p.e.Node, id.Boot, id.Attachment, strconv.FormatInt(id.Start, 10), id.Root, d.Probe.Contents.Digest, string(p.OwnerUID), p.Class)
	for slices.Contains(p.obeyed, ledger.Obeyed{Boot: p.e.Boot, Code: code}) {
		code = digest(8, code)
	}
	return code
}
