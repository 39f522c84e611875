package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// pending follows Kubernetes' own steps: the class, a pod, a PV that fits, and a node for both.
func (q claimInquiry) pending() {
	class := q.Classes.Named(q.class)
	var ofClass []*corev1.PersistentVolume
	for i := range q.Volumes.Items {
		if pv := &q.Volumes.Items[i]; volume.GetPersistentVolumeClass(pv) == q.class {
			ofClass = append(ofClass, pv)
		}
	}
	if class == nil && q.Classes.Known() && !q.withoutClass(slices.ContainsFunc(ofClass, q.free)) {
		return
	}
	if q.class != "" && class == nil {
		q.unchecked("whether its class exists, or waits for a pod", q.Classes.Gap)
	}
	delayed := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if delayed {
		q.consumer()
	}
	switch {
	case class != nil && class.Provisioner != volume.NotSupportedProvisioner:
		q.provisioned(class)
	case !q.Volumes.Known():
		q.unchecked("whether a PV is free", q.Volumes.Gap)
	default:
		q.match(ofClass, delayed)
	}
	q.scheduling()
}

// withoutClass reports whether the claim may still bind, as it does to a PV with the same class name.
func (q claimInquiry) withoutClass(free bool) bool {
	if free || (q.class == "" && !q.Volumes.Known()) {
		return true
	}
	names := q.Classes.Names()
	choice := "The cluster has no StorageClass. A LocalVolumeSet or LocalVolume makes one."
	if names != nil {
		choice = "The classes are: " + phrase.Some(names) + "."
	}
	const again = "Create the claim again with one of them as spec.storageClassName"
	switch {
	case q.class == "" && q.claim.Spec.StorageClassName == nil:
		advice := "Set spec.storageClassName on the claim, or make a class the default."
		q.add(finding.New(finding.Problem, "NoClass", "It names no class and was given no default, and no PV without a class is free.").With(choice).Do(advice))
	case q.class == "":
		q.add(finding.New(finding.Problem, "NoClass", `Its storageClassName is "", which asks for a PV without a class, and none is free.`).With(choice).Do(again + "."))
	case len(q.owners()) > 0:
		q.add(finding.New(finding.Problem, "ClassMissing", "The StorageClass %s does not exist, though %s names it.", q.class, q.owners()[0]))
		for _, owner := range q.owners() {
			q.ownerState(owner)
		}
	default:
		q.add(finding.New(finding.Problem, "ClassMissing", "The StorageClass %s does not exist.", q.class).With(choice).
			Do(again + ", or create a LocalVolumeSet with this storageClassName."))
	}
	return false
}

func (q claimInquiry) consumer() {
	switch {
	case len(q.pods) == 0 && !q.Pods.Known():
		q.unchecked("whether a pod uses it, which its class waits for", q.Pods.Gap)
	case len(q.pods) == 0:
		q.add(finding.New(finding.Waiting, "NoConsumer", "No pod uses it. Class %s is WaitForFirstConsumer, so a claim stays Pending until one does. This is normal.", q.class).
			Do("Create a pod that uses the claim. If its StatefulSet or Deployment exists, look at that for why it has no pod."))
	case q.unscheduled() == nil && q.claim.Annotations[volume.AnnSelectedNode] == "" && !slices.ContainsFunc(q.Volumes.Items, func(pv corev1.PersistentVolume) bool {
		return volume.IsVolumeBoundToClaim(&pv, q.claim)
	}):
		q.add(finding.New(finding.Problem, "SchedulerBypassed", "Pod %s has spec.nodeName, so it skips the scheduler, and only the scheduler binds claims of class %s.", q.pods[0].Name, q.class).
			Do("Create the pod again with a nodeSelector on kubernetes.io/hostname instead."))
	}
}

func (q claimInquiry) provisioned(class *storagev1.StorageClass) {
	severity, last := finding.Waiting, ""
	if event := q.lastWarning(q.claim); event != nil {
		severity, last = finding.Problem, phrase.Cause(event.Reason, event.Message)
	}
	q.add(finding.New(severity, "OtherProvisioner", "Volumes of class %s come from %s, not from nodekit.", class.Name, class.Provisioner).With(last).
		Do("See what that provisioner says.", phrase.Kubectl("-n", q.claim.Namespace, "describe", "pvc", q.claim.Name)))
}

func (q claimInquiry) free(pv *corev1.PersistentVolume) bool {
	return pv.DeletionTimestamp == nil && (pv.Spec.ClaimRef == nil && pv.Status.Phase != corev1.VolumeFailed || volume.IsVolumeBoundToClaim(pv, q.claim))
}

// match narrows the class's PVs down, and says where each fell out.
func (q claimInquiry) match(ofClass []*corev1.PersistentVolume, delayed bool) {
	var misfits groups[mismatch, *corev1.PersistentVolume]
	var barred groups[barrier, string]
	var usable []string
	free, pod := 0, q.unscheduled()
	// Without delayed binding, Kubernetes pays no heed to nodes.
	place := placer{}
	if delayed && q.Nodes.Known() {
		place = q.placer(pod)
	}
	for _, pv := range ofClass {
		if !q.free(pv) {
			continue
		}
		free++
		faults := q.mismatches(pv)
		for _, m := range faults {
			misfits.add(m, pv)
		}
		if len(faults) > 0 {
			continue
		}
		if b, where := place.volumeBarrier(q.nodes, pv); b.code != "" {
			barred.add(b, where)
		} else {
			usable = append(usable, pv.Name)
		}
	}
	if len(usable) > 0 {
		q.usable(usable, pod, delayed)
		return
	}
	start := len(q.found)
	if free == 0 {
		q.add(q.noneFree(ofClass))
	}
	for _, b := range barred.keys {
		q.add(b.describe("Free PVs that fit are", pod, barred.values[b]))
	}
	for _, m := range misfits.keys {
		q.add(q.misfit(m, misfits.values[m]))
	}
	q.supply(place)
	// If a volume is on its way, nobody has to act on the other causes.
	if causes := q.found[start:]; finding.Has(causes, finding.Waiting) {
		for i := range causes {
			if causes[i].Severity == finding.Problem {
				causes[i].Severity = finding.Note
			}
		}
	}
}

func (q claimInquiry) noneFree(ofClass []*corev1.PersistentVolume) finding.Finding {
	if len(ofClass) == 0 {
		return finding.New(finding.Problem, "NoVolumes", "Class %s has no PVs.", q.class)
	}
	bound := 0
	for _, pv := range ofClass {
		if pv.Status.Phase == corev1.VolumeBound {
			bound++
		}
	}
	return finding.New(finding.Problem, "NoFreeVolume", "No PV of class %s is free. It has %d, of which %d bound.", q.class, len(ofClass), bound).
		Do("Add disks or nodes, or delete a claim whose data is no longer needed.", phrase.Nodekit("disks", "--class", q.class))
}

func (q claimInquiry) usable(names []string, pod *corev1.Pod, delayed bool) {
	count := phrase.Count(len(names), "free PV")
	if !delayed {
		q.add(finding.New(finding.Waiting, "Binding", "It fits %s (%s), so Kubernetes should bind it soon.", count, phrase.Some(names)).
			Do("If this lasts, check that kube-controller-manager runs."))
		return
	}
	q.add(finding.New(finding.OK, "VolumeAvailable", "It fits %s: %s.", count, phrase.Some(names)))
	q.unchecked("whether a pod can run on their nodes", q.Nodes.Gap)
	if pod == nil {
		return
	}
	if !slices.ContainsFunc(pod.Status.Conditions, unschedulable) {
		q.add(finding.New(finding.Waiting, "Scheduling", "The scheduler has not yet placed pod %s.", pod.Name).Do("If this lasts, check that the scheduler runs."))
		return
	}
	var others []string
	for _, other := range q.Claims.Items {
		if other.Name != q.claim.Name && other.Status.Phase != corev1.ClaimBound && claims.Uses(pod, other.Name) {
			others = append(others, phrase.Nodekit("explain", "pvc", "-n", other.Namespace, other.Name))
		}
	}
	f := finding.New(finding.Problem, "PodUnschedulable", "Something else keeps pod %s off those PVs' nodes, such as its requests or its anti-affinity.", pod.Name)
	if others != nil {
		f = f.Do("It has other claims that are not bound, and all need PVs on one node.", others...)
	}
	q.add(f)
}
