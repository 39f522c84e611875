package plan

import "nodekit.dev/nodekit/diskmaker/internal/ledger"

// advance makes the changes of state that do not come from the PV.
func (p *pass) advance(v *volume) {
	if v.inert {
		v.Code, v.dropped = v.code(), p.decision(v) == Forget
		return
	}
	if !v.known {
		return
	}
	p.obey(v)
	if v.State == ledger.Cleaning && v.Consent == ledger.ByForce && !p.stillForced(v) {
		v.hold(ledger.CalledOff)
	}
	if v.published() {
		return
	}
	switch v.State {
	case ledger.Offered, ledger.Cleaned:
		p.vouch(v)
	case ledger.Forgotten:
		// With the record gone, only a signature keeps a Set off the disk, and an earlier probe may have missed the tenant's.
		v.dropped = v.Disk == nil || !v.Disk.Probed() || p.probedSince(v.Disk, v.Seen.GoneAt)
	case ledger.Clean:
		if v.Seen.Exists() && v.Seen.Elsewhere {
			// Names have only 32 bits, so in a large cluster two nodes do come by the same one.
			v.Name, v.known = v.Name+"-"+digest(8, p.Node, v.Path), false
		}
	case ledger.Used, ledger.Cleaning, ledger.Held:
	}
}

// vouch settles a clean volume whose PV went unwatched. It may have been bound
// meanwhile, unless the kernel can show that nothing was written.
func (p *pass) vouch(v *volume) {
	if v.sighting == awaited {
		return
	}
	if v.sighting == found && v.Disk.Probed() && v.Witness != "" {
		if !p.probedSince(v.Disk, v.Seen.GoneAt) {
			return
		}
		if v.Disk.Probe.Witness == v.Witness && len(inUse(v.Disk)) == 0 {
			v.State = ledger.Clean
			return
		}
	}
	v.hold(ledger.Vanished)
}
