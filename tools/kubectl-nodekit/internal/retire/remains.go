package retire

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/explain"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// remains has a finding for all that may be data on the node. It is empty only if the node has no PV, and its agents' records say that each disk is blank or cleaned,
// or an administrator has vouched for it. Whatever goes by itself is Waiting.
func (s *survey) remains() []finding.Finding {
	found := s.silentAgents()
	for i := range s.Volumes.Items {
		if pv := &s.Volumes.Items[i]; !fit.Ours(pv) {
			found = append(found, s.foreign(pv))
		} else if pv.Spec.ClaimRef == nil && hasOldData(pv) {
			found = append(found, finding.New(finding.Problem, "OffersOldData", "The PV %s is on offer with an earlier claim's data.", pv.Name).
				Do("To destroy that data, delete the PV, and wipe the volume once it is held.", phrase.Kubectl("delete", "pv", pv.Name), phrase.Nodekit("volume", "wipe", pv.Name)))
		}
	}
	for _, d := range s.disks {
		switch {
		case d.PV != nil && (!fit.Ours(d.PV) || d.PV.Spec.ClaimRef == nil && hasOldData(d.PV)):
		case d.Volume == "":
			found = append(found, forgotten(&d)...)
		case d.PV != nil || d.State != disks.Pending:
			found = append(found, s.volume(d)...)
		}
	}
	return slices.Concat(found, s.unrecorded(), s.unsettled(), s.unwiped())
}

// silentAgents finds the agents whose word on the disks is stale or missing.
func (s *survey) silentAgents() (found []finding.Finding) {
	name := s.node.Name
	pods := phrase.Kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName="+name)
	silent := func(format string, args ...any) finding.Finding {
		return finding.New(finding.Problem, "NoAgent", format, args...).Do("See why its pod is not running.", pods)
	}
	for i := range s.Reports.Items {
		r := &s.Reports.Items[i]
		if why := s.Staleness(r, s.node); why != "" {
			f := silent("The storage agent on %s %s, so what it last reported is stale.", name, why)
			if len(r.Status.Volumes) == 0 {
				f = f.Do(f.Advice+" If no LocalVolume or LocalVolumeSet selects the node any more, delete the report.", pods, phrase.Kubectl("-n", r.Namespace, "delete", "nodestorage", r.Name))
			}
			found = append(found, f)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(s.node.Labels)) {
		namespace, wanted := strings.CutPrefix(label, volumekeys.AgentLabel(""))
		if wanted && s.Reports.Find(func(r *report.NodeStorage) bool { return r.Namespace == namespace }) == nil {
			found = append(found, silent("The storage agent of namespace %s has made no report on %s.", namespace, name))
		}
	}
	if i := slices.IndexFunc(s.disks, func(d disks.Disk) bool { return d.Stale && !d.Reported }); i >= 0 {
		found = append(found, silent("The static provisioner on %s %s, so none of its volumes is withdrawn or cleaned.", name, cluster.AgentDown))
	}
	return found
}

func (s *survey) foreign(pv *corev1.PersistentVolume) finding.Finding {
	claim := s.claimOf(pv)
	if claim != nil && podOf(claim) != "" {
		return s.ephemeral(pv, claim)
	}
	f, commands := finding.New(finding.Problem, "NotNodekits", "The PV %s is on this node, and is not nodekit's, so nodekit neither moves nor cleans it.", pv.Name), []string{}
	if claim != nil {
		f, commands = f.With("It belongs to the claim "+claim.Namespace+"/"+claim.Name+"."), append(commands, phrase.Kubectl("-n", claim.Namespace, "delete", "pvc", claim.Name))
	}
	return f.Do("Copy what you need, and erase the disk yourself. These commands give the data up.", append(commands, phrase.Kubectl("delete", "pv", pv.Name))...)
}

func (s *survey) ephemeral(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) finding.Finding {
	name := podOf(claim)
	f := finding.New(finding.Waiting, "Ephemeral", "The PV %s is an ephemeral volume, which goes with its pod %s/%s.", pv.Name, claim.Namespace, name)
	if s.Pods.Find(func(pod *corev1.Pod) bool { return pod.Namespace == claim.Namespace && pod.Name == name && stays(pod) }) != nil {
		f.Severity = finding.Problem
		return f.Do("A drain leaves that pod, so delete it.", phrase.Kubectl("-n", claim.Namespace, "delete", "pod", name))
	}
	return f
}

// hasOldData tells whether an administrator has passed a claim's data on, by removing its PV's claimRef. The agent withdraws no such PV.
func hasOldData(pv *corev1.PersistentVolume) bool {
	used := metav1.HasAnnotation(pv.ObjectMeta, volumekeys.UsedByAnnotation) || metav1.HasAnnotation(pv.ObjectMeta, volumekeys.BoundByControllerAnnotation)
	return used && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

func forgotten(d *disks.Disk) []finding.Finding {
	if !slices.ContainsFunc(d.Reasons, func(r report.Reason) bool { return r.Code == report.ReasonForgotten }) {
		return nil
	}
	return []finding.Finding{finding.New(finding.Problem, string(report.ReasonForgotten), "The disk %s still has the data of a volume that was forgotten.", d.Device).
		Do("Erase the disk yourself, or take it out and destroy it. To find it:", phrase.Nodekit("disks", d.Node, "-o", "wide"))}
}

// passing are the problems that need not keep a disk from being cleaned. A clean that fails has a code of its own.
var passing = []report.ReasonCode{report.ReasonDiskFailing, report.ReasonMounted, report.ReasonBusy}

// volume has at least one finding for a volume of nodekit's.
func (s *survey) volume(d disks.Disk) []finding.Finding {
	look := phrase.Nodekit("explain", "pv", d.Volume)
	if pv := d.PV; pv != nil && pv.Spec.ClaimRef != nil && !released(pv) {
		_, marked := moving.MarkOf(pv)
		switch claim, ref := s.claimOf(pv), pv.Spec.ClaimRef; {
		case claim != nil && podOf(claim) != "":
			return []finding.Finding{s.ephemeral(pv, claim)}
		case ref.UID == "" && !marked:
			return []finding.Finding{finding.New(finding.Problem, "Reserved", "The PV %s is reserved for the claim %s, and may have its data.", pv.Name, d.Claim).
				Do("Have that claim bound, so that it can be moved.", phrase.Nodekit("explain", "pvc", "-n", ref.Namespace, ref.Name))}
		case !d.Blocked() || slices.Contains(passing, d.Reasons[0].Code):
			return []finding.Finding{finding.New(finding.Waiting, "InUse", "The PV %s still belongs to the claim %s.", pv.Name, d.Claim)}
		}
	}
	var detail string
	if d.HasProblem() && slices.Contains(passing, d.Reasons[0].Code) {
		detail, _ = decision.Split(d.Reasons[0].Message)
		d.Reasons = nil
	}
	if d.Progress != nil {
		// A clean may take hours, and each new wording is a new line.
		d.Progress = &report.Progress{Percent: d.Progress.Percent / 10 * 10}
	}
	var found []finding.Finding
	for _, f := range explain.Disk(s.Snapshot, &d) {
		if f.Severity == finding.Waiting || f.Severity == finding.Problem {
			found = append(found, harden(f, &d).With(detail))
		}
	}
	switch {
	case d.State == disks.Held && !finding.Has(found, finding.Problem), d.State == disks.Missing && found == nil, d.State == disks.Lost:
		return []finding.Finding{finding.New(finding.Problem, string(d.State), "Volume %s is %s, and may have data.", d.Volume, d.State).Do("See what would help.", look)}
	case found != nil:
		return found
	case d.State == disks.Free:
		return []finding.Finding{finding.New(finding.Waiting, "Withdrawing", "The agent has yet to withdraw the free PV %s.", d.Volume)}
	}
	return []finding.Finding{finding.New(finding.Waiting, "Unsettled", "The agent has yet to report the volume %s as clean.", d.Volume).With(detail)}
}

// harden has a finding name its volume, and makes a problem of data that will not be cleaned soon.
func harden(f finding.Finding, d *disks.Disk) finding.Finding {
	if !strings.Contains(f.Message, d.Volume) {
		f.Message = "PV " + d.Volume + ": " + f.Message
	}
	mark, _ := moving.MarkOf(d.PV)
	switch {
	case d.Delayed():
		f.Severity = finding.Problem
	case !mark.Until.IsZero() && mark.Policy != corev1.PersistentVolumeReclaimDelete:
		f = f.Do("That policy keeps the data. To destroy it now:", cleanNow(d.Volume))
		f.Severity = finding.Problem
	case !mark.Until.IsZero():
		f = f.Do("To destroy that data now:", cleanNow(d.Volume))
	case f.Code == "Retained" && f.Commands == nil:
		f.Commands = []string{cleanNow(d.Volume)}
	case f.Severity == finding.Problem && d.Health.State == report.Failing:
		f = f.With("The disk is failing. If it can't be cleaned, take it out and destroy it.")
	}
	if f.Severity == finding.Problem && f.Commands == nil {
		f = f.Do("See what would help.", phrase.Nodekit("explain", "pv", d.Volume))
	}
	return f
}

func cleanNow(pv string) string {
	return phrase.Kubectl("patch", "pv", pv, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
}

// offering tells whether a claim could yet get one of the node's volumes. A drain would then strand that claim's pod.
func (s *survey) offering() bool {
	return s.Volumes.Find(func(pv *corev1.PersistentVolume) bool {
		ref := pv.Spec.ClaimRef
		free, binding := ref == nil && !hasOldData(pv), ref != nil && ref.UID != "" && pv.Status.Phase == corev1.VolumeAvailable
		return fit.Ours(pv) && pv.DeletionTimestamp == nil && (free || binding)
	}) != nil
}

// stranded names the pods that use a volume which stays on the node. A drain would stop them for good.
func (s *survey) stranded() (names []string) {
	for _, pv := range s.Volumes.Items {
		claim := s.claimOf(&pv)
		if claim == nil || fit.Ours(&pv) || podOf(claim) != "" {
			continue
		}
		for _, pod := range s.evictable() {
			if pod.Namespace == claim.Namespace && claims.Uses(&pod, claim.Name) {
				names = append(names, pod.Namespace+"/"+pod.Name)
			}
		}
	}
	return names
}
