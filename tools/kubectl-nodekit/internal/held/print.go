package held

import (
	"cmp"
	"fmt"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Print says what is at stake.
func (p Proposal) Print(s screen.Screen) {
	d := &p.Disk
	fact := func(label, value string) { s.Item(screen.Faint, fmt.Sprintf("  %-8s", label), value) }
	disk := cmp.Or(d.Device, "missing")
	if d.SizeBytes > 0 {
		disk += ", " + phrase.Size(d.SizeBytes)
	}
	if d.Volume == "" {
		s.Say(screen.Strong, "Unused disk "+d.Device)
	} else {
		s.Say(screen.Strong, "Volume "+d.Volume)
	}
	fact("Node", d.Node)
	fact("Disk", disk)
	if d.Volume != "" {
		p.printClaim(fact)
	}
	for _, reason := range d.Reasons {
		cause, _ := decision.Split(reason.Message)
		fact("Why", cause)
	}
	if d.Stale {
		fact("Stale", "its agent "+string(d.Staleness)+", so this may be out of date, and a decision waits for the agent")
	}
	fact("Hold", d.Hold)
	s.Blank()
	s.Say(screen.Bad, p.stakes())
}

func (p Proposal) printClaim(fact func(label, value string)) {
	d := &p.Disk
	fact("Class", cmp.Or(d.Class, screen.None))
	switch {
	case d.PV != nil:
		fact("PV", fmt.Sprintf("%s, policy %s", d.PV.Status.Phase, d.PV.Spec.PersistentVolumeReclaimPolicy))
		fact("Claim", cmp.Or(d.Claim, screen.None))
		identity := d.PV.Annotations[volumekeys.IdentityAnnotation]
		if identity != "" {
			fact("Id", identity)
		}
	case d.Tenant != nil:
		fact("PV", "none")
		fact("Claim", d.Claim)
	default:
		fact("PV", "none, so its last claim is unknown")
	}
}

func (p Proposal) stakes() string {
	const kept = "Nothing selects it until it is blank, or you decide to wipe or offer it."
	d := &p.Disk
	switch {
	case p.Decision == decision.Trust:
		return fmt.Sprintf("This will %s. If that is wrong, the claim can read and overwrite ANOTHER'S DATA. "+
			"Under the policy Delete, that data is DESTROYED as soon as the claim is gone.", p.Effect)
	case p.Decision == decision.Wipe:
		return fmt.Sprintf("ALL DATA on %s of node %s will be destroyed, and the disk offered to a new claim. This can't be undone.", d.Device, d.Node)
	case p.Decision == decision.Share:
		return fmt.Sprintf("%s of node %s is NOT cleaned, and will be offered WITH ITS DATA to ANY CLAIM of its class, in any namespace. Under the policy Delete, the data is destroyed when that claim goes.", d.Device, d.Node)
	case d.Device == "":
		return "The volume and its PV and link will be dropped. If its disk comes back, it is NOT cleaned. " + kept
	}
	return fmt.Sprintf("The volume and its PV and link will be dropped. %s is NOT cleaned. %s", d.Device, kept)
}
