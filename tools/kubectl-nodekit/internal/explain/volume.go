package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// ReadVolume explains a PV, or a volume that its node keeps without one.
func ReadVolume(ctx context.Context, c *cluster.Cluster, name string) (Explanation, error) {
	s := cluster.NewSnapshot()
	c.Load(ctx, disks.WithAgents(s, s.WantVolumes([]string{name}), s.Classes.Want())...)
	return Volume(s, name)
}

// Volume explains a volume by the name of its PV.
func Volume(s *cluster.Snapshot, name string) (Explanation, error) {
	q, subject := inquire(s), Subject{Kind: "PersistentVolume", Name: name}
	pv, d := q.Volumes.Named(name), q.disk(name)
	switch {
	case pv != nil:
	case d != nil:
		q.staleness(d)
		q.volumeProblem(d)
		q.unchecked("whether it has a PV", s.Volumes.Gap)
		state := "has no PV"
		if !s.Volumes.Known() {
			state = "is " + string(d.State)
		}
		return q.conclude(subject, fmt.Sprintf("Volume %s %s. Node %s keeps its record.", name, state, d.Node)), nil
	case !s.Volumes.Known():
		return Explanation{}, s.Volumes.Gap
	case !s.Reports.Known():
		return Explanation{}, fmt.Errorf("there is no PV %q. A node may hold such a volume, but %w", name, s.Reports.Gap)
	default:
		return Explanation{}, fmt.Errorf("there is no PV %q, and no node reports such a volume", name)
	}
	q.health(pv)
	q.phase(pv, d)
	state, where := string(pv.Status.Phase), ""
	if pv.DeletionTimestamp != nil {
		state += ", and being deleted"
	}
	if d != nil && d.Node != "" {
		where = fmt.Sprintf(", at %s on node %s", cmp.Or(d.Device, "a missing disk"), d.Node)
	}
	return q.conclude(subject, fmt.Sprintf("PV %s is %s. It is %s of class %s%s.", name, state, pv.Spec.Capacity.Storage(), cmp.Or(pv.Spec.StorageClassName, `""`), where)), nil
}

// Disk has the findings about one volume's own state, without those about its node and its agent.
func Disk(s *cluster.Snapshot, d *disks.Disk) []finding.Finding {
	q := &inquiry{Snapshot: s}
	q.volumeProblem(d)
	if d.PV != nil {
		q.phase(d.PV, d)
	}
	return q.found
}

func (q *inquiry) disk(volume string) *disks.Disk {
	if i := slices.IndexFunc(q.disks, func(d disks.Disk) bool { return d.Volume == volume }); i >= 0 {
		return &q.disks[i]
	}
	return nil
}

// health covers what matters to a PV's tenant: its node and its disk.
func (q *inquiry) health(pv *corev1.PersistentVolume) {
	d := q.disk(pv.Name)
	if d == nil {
		q.add(finding.New(finding.Note, "NotLocal", "The PV %s is not a local volume, so nodekit has no part in it.", pv.Name))
		return
	}
	_, node := q.nodes.NodeOf(pv)
	if d.State == disks.Lost {
		q.add(q.loss(pv, d.Node))
	} else if node != nil {
		look := phrase.Nodekit("explain", "node", node.Name)
		if departure, leaving := lifecycle.Leaving(node); leaving {
			q.add(finding.New(finding.Note, nodeLeaving, "Its node is leaving (%s). Local data does not move with a pod.", departure.Cause).Do("See how long is left.", look))
		}
		if lifecycle.Retiring(node) {
			q.add(finding.New(finding.Note, "NodeRetiring", "Its node is retiring.").Do("See how far that has come.", look))
		}
		if why, down := cluster.NotReady(node); down {
			q.add(finding.New(finding.Problem, nodeNotReady, "Its node is not Ready: %s Nothing is released while the Node exists.", phrase.Sentence(why)).
				Do("Bring the node back. If it is gone for good, delete the Node.", look))
		}
		q.add(Pressures(node)...)
	}
	q.staleness(d)
	q.volumeProblem(d)
	q.unchecked("the state of its node and disk", q.Nodes.Gap, q.Reports.Gap)
}

func (q *inquiry) staleness(d *disks.Disk) {
	if d.Stale {
		q.add(noAgent(d.Node, d.Staleness))
	}
	q.unchecked("whether its agent's report is current", q.AgentsGap)
}

func noAgent(node string, why cluster.Staleness) finding.Finding {
	return finding.New(finding.Problem, "NoAgent", "The storage agent on %s %s, so what it last reported is stale.", node, why).
		Do("See why its pod is not running.", podsOn(node))
}

func podsOn(node string) string {
	return phrase.Kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName="+node)
}

// volumeProblem passes on what the agent reports about a volume.
func (q *inquiry) volumeProblem(d *disks.Disk) {
	switch {
	case d.Delayed():
		f := finding.New(finding.Waiting, string(report.ReasonCleanDelayed), "Volume %s keeps the data of the deleted claim %s until %s, and is then cleaned.",
			d.Volume, d.Claim, report.KeptUntil(d.Reasons[0].Message))
		q.add(f.Do("Restore the claim to get the data back, or wipe the volume to have it cleaned now.", restoreCommand(d.PV), phrase.Nodekit("volume", "wipe", d.Volume)))
	case d.HasProblem():
		cause, offers := decision.Split(d.Reasons[0].Message)
		f := finding.New(finding.Note, string(d.Reasons[0].Code), "Volume %s: %s", d.Volume, phrase.Sentence(cause))
		if d.Blocked() {
			f.Severity = finding.Problem
		}
		var effects, commands []string
		// The agent names a tenant only if the data is whole, and is certainly that claim's.
		if d.PV == nil && d.Tenant != nil {
			effects = []string{fmt.Sprintf("`restore` would give the data back to the claim %s.", d.Claim)}
			commands = []string{phrase.Nodekit("volume", "restore", "-n", d.Tenant.Namespace, d.Tenant.Name)}
		}
		for _, offer := range offers {
			effects, commands = append(effects, fmt.Sprintf("`%s` would %s.", offer.Word, offer.Effect)), append(commands, offer.Command())
		}
		if offers != nil {
			f = f.Do("Decide. "+strings.Join(effects, " "), commands...)
		}
		q.add(f)
	case d.State == disks.Held:
		q.add(finding.New(finding.Waiting, "Held", "Volume %s is held, and its agent offers no decision at the moment.", d.Volume))
	case d.State == disks.Cleaning:
		q.add(finding.New(finding.Waiting, "Cleaning", "Volume %s is being cleaned (%s).", d.Volume, cmp.Or(d.Why(q.Now, true), "no progress is reported yet")))
	case d.State == disks.Pending:
		q.add(finding.New(finding.Waiting, "Publishing", "Volume %s is clean, and waits for its next PV.", d.Volume))
	}
}

func (q *inquiry) phase(pv *corev1.PersistentVolume, d *disks.Disk) {
	if d == nil || d.State == disks.Lost || d.State == disks.Missing || d.State == disks.Cleaning || d.State == disks.Held || d.Delayed() {
		return
	}
	policy := pv.Spec.PersistentVolumeReclaimPolicy
	switch source, kept := moving.Kept(pv, q.Now); {
	case kept && pv.DeletionTimestamp == nil:
		q.add(source)
	case d.State == disks.InUse && pv.DeletionTimestamp != nil:
		q.add(finding.New(finding.Problem, "InUse", "It is kept for as long as claim %s has it.", d.Claim).Do("Delete the claim, if its data can go."))
	case d.State == disks.InUse:
		claim := pv.Spec.ClaimRef
		f := finding.New(finding.OK, "Bound", "It belongs to claim %s. Its reclaim policy is %s.", d.Claim, policy)
		if pv.Status.Phase != corev1.VolumeBound {
			f = finding.New(finding.Waiting, "Reserved", "It is reserved for claim %s.", d.Claim).Do("See what that waits for.", phrase.Nodekit("explain", "pvc", "-n", claim.Namespace, claim.Name))
		}
		q.add(f)
	case pv.DeletionTimestamp != nil:
		q.add(finding.New(finding.Waiting, "Finalizers", "It waits for its node's agent to record its end (%s).", strings.Join(pv.Finalizers, ", ")).
			Do("If this lasts, check that the agent runs.", podsOn(d.Node)))
	case d.State == disks.Released && policy == corev1.PersistentVolumeReclaimDelete && !d.Blocked():
		q.add(finding.New(finding.Waiting, "Released", "It no longer belongs to the claim %s, and its disk is about to be cleaned.", d.Claim).
			Do("If this lasts, check that the agent runs.", podsOn(d.Node)))
	case d.State == disks.Released && !d.Blocked():
		f := finding.New(finding.Problem, "Retained", "It no longer belongs to the claim %s, and the policy %s keeps the data.", d.Claim, policy)
		keep := "`" + restoreCommand(pv) + "` gives the data back to that claim. For another claim, create it with this PV as its volumeName, and explain it. "
		if d.Hold == "" {
			q.add(f.Do(keep + "To have it cleaned, set the policy to Delete."))
			return
		}
		q.add(f.Do(keep+"To destroy the data and offer the disk again:", phrase.Nodekit("volume", "wipe", pv.Name)))
	case d.State == disks.Free:
		q.add(finding.New(finding.OK, "Available", "It is free for a claim that asks for %s and %s.", modeOf(pv.Spec.VolumeMode), accessOf(pv.Spec.AccessModes)))
	}
}

// restoreCommand gives a Released PV back to the claim that had it.
func restoreCommand(pv *corev1.PersistentVolume) string {
	claim := cmp.Or(pv.Spec.ClaimRef, &corev1.ObjectReference{})
	return phrase.Nodekit("volume", "restore", "-n", claim.Namespace, claim.Name, "--from", pv.Name)
}

// loss says how far the operator's release of a lost volume has come.
func (q *inquiry) loss(pv *corev1.PersistentVolume, node string) finding.Finding {
	class := q.Classes.Named(pv.Spec.StorageClassName)
	grace := ""
	if class != nil {
		grace = class.Annotations[volumekeys.LostAfterAnnotation]
	}
	lost := fmt.Sprintf("The PV %s was lost with node %s (%s).", pv.Name, node, cmp.Or(pv.Annotations[volumekeys.LostCauseAnnotation], nodeGone))
	outcome := "The operator then deletes its claim, and a StatefulSet starts the replica elsewhere with an empty volume."
	if pv.Spec.ClaimRef == nil {
		outcome = "It has no claim."
	}
	period, unreadable := time.ParseDuration(grace)
	switch stage := pv.Labels[volumekeys.LostLabel]; {
	case stage == "halted":
		return finding.New(finding.Problem, "LostHalted", "%s Its release is halted, because too many nodes were lost at once, or its machine may still exist.", lost).
			Do("If this is an outage, bring the node back. If the disk is really gone, confirm that. Its claim is then deleted.",
				phrase.Kubectl("label", "--overwrite", "pv", pv.Name, volumekeys.LostLabel+"=confirmed"))
	case stage == "releasing":
		return finding.New(finding.Waiting, "LostReleasing", "%s It has been given up, and the operator deletes its claim. The PV stays if its policy is Retain.", lost)
	case stage != "":
		when := "after its class's grace period"
		if since, err := time.Parse(time.RFC3339Nano, pv.Annotations[volumekeys.LostSinceAnnotation]); err == nil && unreadable == nil {
			when = phrase.When(since.Add(period), q.Now)
		}
		severity := finding.Waiting
		if pv.Status.Phase == corev1.VolumeBound {
			// If nobody acts, this ends with the claim's deletion.
			severity = finding.Problem
		}
		return finding.New(severity, "LostWaiting", "%s Its release is due %s, unless the node returns. %s", lost, when, outcome)
	case class == nil && !q.Classes.Known():
		return finding.New(finding.Problem, nodeGone, "%s No release has begun.", lost)
	case grace != "" && unreadable != nil:
		return finding.New(finding.Problem, "InvalidGracePeriod", "%s Nothing is released, because its class's %s is %q.", lost, volumekeys.LostAfterAnnotation, grace).Do("Set it to a duration, such as 10m.")
	case grace != "" && pv.Spec.ClaimRef != nil:
		return finding.New(finding.Problem, nodeGone, "%s Its class opts in to release, but the operator has not marked it.", lost).Do("Check that the operator runs.", phrase.Nodekit("doctor"))
	}
	return finding.New(finding.Problem, nodeGone, "%s Nothing will release it.", lost).
		Do("Bring the node back to keep the data. To give the data up, delete any claim and the PV, then remove the PV's finalizer " + volumekeys.PVFinalizer +
			". Setting releaseLostAfter on the class's LocalVolumeSet does that from then on.")
}
