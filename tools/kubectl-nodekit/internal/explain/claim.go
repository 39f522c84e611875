package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/restore"
)

// ReadClaim explains a claim in the connection's namespace.
func ReadClaim(ctx context.Context, c *cluster.Cluster, name string) (Explanation, error) {
	claim := &corev1.PersistentVolumeClaim{}
	switch found, err := c.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, claim); {
	case err != nil:
		return Explanation{}, err
	case !found:
		return readAbsentClaim(ctx, c, name)
	}
	s, here := cluster.NewSnapshot(), client.InNamespace(c.Namespace)
	// No selector finds the pods that use a claim.
	c.Load(ctx, s.Classes.Want(), s.Moves.Want(here), s.Pods.Want(here), s.Events.Want(here, client.MatchingFields{"type": corev1.EventTypeWarning}))
	names := []string{name}
	for _, pod := range podsOf(s, claim) {
		names = append(names, claims.Of(pod)...)
	}
	c.Load(ctx, s.Claims.WantNamed(names, here))
	if claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil {
		// Any node may have a PV or a disk for it.
		c.Load(ctx, disks.WithAgents(s, slices.Concat(disks.Want(s), install.Want(s), []cluster.Query{s.Nodes.Want(), s.WantOwners()})...)...)
		return Claim(s, claim, keptData(s, claim.Namespace, name, claim)...), nil
	}
	volumes := []string{claim.Spec.VolumeName}
	for _, other := range s.Claims.Items {
		volumes = append(volumes, other.Spec.VolumeName)
	}
	c.Load(ctx, disks.WithAgents(s, restore.WantVolumes(s, volumes)...)...)
	if claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil && s.Now.Sub(claim.CreationTimestamp.Time) < newFor {
		return Claim(s, claim, deletedData(ctx, c, name, claim)...), nil
	}
	return Claim(s, claim), nil
}

// readAbsentClaim fails unless a move is about to create the claim again, or its data is still there.
func readAbsentClaim(ctx context.Context, c *cluster.Cluster, name string) (Explanation, error) {
	s := cluster.NewSnapshot()
	c.Load(ctx, s.Moves.Want(client.InNamespace(c.Namespace)))
	found, alone := claimsMove(s, c.Namespace, name, nil)
	if !alone {
		found = deletedData(ctx, c, name, nil)
	}
	if found == nil {
		return Explanation{}, fmt.Errorf("there is no claim %q in namespace %s. If it is in another, pass --namespace", name, c.Namespace)
	}
	q := inquire(s)
	q.add(found...)
	return q.conclude(Subject{"PersistentVolumeClaim", c.Namespace, name}, fmt.Sprintf("Claim %s/%s does not exist.", c.Namespace, name)), nil
}

// podsOf lists the pods that use a claim and have not ended.
func podsOf(s *cluster.Snapshot, claim *corev1.PersistentVolumeClaim) (pods []*corev1.Pod) {
	for i := range s.Pods.Items {
		pod := &s.Pods.Items[i]
		if !fit.Ended(*pod) && claims.Uses(pod, claim.Name) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// claimInquiry is about one claim.
type claimInquiry struct {
	*inquiry
	claim *corev1.PersistentVolumeClaim
	class string
	// pods use the claim and have not ended.
	pods []*corev1.Pod
}

// Claim explains a claim, and ends with any findings that the caller has made about it.
func Claim(s *cluster.Snapshot, claim *corev1.PersistentVolumeClaim, more ...finding.Finding) Explanation {
	q := claimInquiry{inquiry: inquire(s), claim: claim, class: volume.GetPersistentVolumeClaimClass(claim), pods: podsOf(s, claim)}
	state := string(cmp.Or(claim.Status.Phase, corev1.ClaimPending))
	if claim.DeletionTimestamp != nil {
		state = "Terminating"
	}
	ofMove, alone := claimsMove(s, claim.Namespace, claim.Name, claim)
	q.add(ofMove...)
	switch {
	case alone:
		more = nil
	case claim.DeletionTimestamp != nil:
		q.keeping()
		q.terminating()
	case claim.Spec.VolumeName != "":
		q.named()
	default:
		q.pending()
	}
	q.add(more...)
	return q.conclude(Subject{"PersistentVolumeClaim", claim.Namespace, claim.Name},
		fmt.Sprintf("Claim %s/%s is %s. It asks for %s.", claim.Namespace, claim.Name, state, q.request()))
}

func (q claimInquiry) request() string {
	class := "of class " + q.class
	if q.class == "" {
		class = "of no class"
	}
	return fmt.Sprintf("%s %s (%s, %s)", q.claim.Spec.Resources.Requests.Storage(), class, modeOf(q.claim.Spec.VolumeMode), accessOf(q.claim.Spec.AccessModes))
}

func (q claimInquiry) terminating() {
	var names []string
	for _, pod := range q.pods {
		if pod.Spec.NodeName != "" {
			names = append(names, pod.Name)
		}
	}
	switch {
	case names != nil:
		q.add(finding.New(finding.Problem, "InUse", "It is kept until no pod uses it. These do: %s.", phrase.Some(names)).
			Do("Delete them, if the claim should go. Under the policy Delete, that destroys its data."))
	case q.Pods.Known():
		q.add(finding.New(finding.Waiting, "Finalizers", "No pod uses it. It waits for its finalizers: %s.", strings.Join(q.claim.Finalizers, ", ")))
	}
	q.unchecked("whether a pod keeps it", q.Pods.Gap)
}

// taken covers a PV that names another claim.
func (q claimInquiry) taken(pv *corev1.PersistentVolume) {
	other := pv.Spec.ClaimRef
	f := finding.New(finding.Problem, "VolumeTaken", "It names the PV %s, which belongs to another claim, %s/%s (UID %s).", pv.Name, other.Namespace, other.Name, other.UID)
	d := q.disk(pv.Name)
	if d != nil && pv.Status.Phase == corev1.VolumeReleased {
		q.volumeProblem(d)
	}
	if !keepsData(pv, d) {
		q.add(f.Do("Create this claim anew, without volumeName."))
		return
	}
	// The patch replaces the claimRef, because without one any claim could bind the data. Retain rules out a clean while
	// the phase still says Released, and the resourceVersion keeps the patch off a later PV of the same name.
	// The agent takes a held PV back only if it lacks the annotation, which shows that an administrator wrote the claimRef.
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"annotations":{%q:null}},"spec":{"persistentVolumeReclaimPolicy":"Retain","claimRef":{"namespace":%q,"name":%q,"uid":%q}}}`,
		pv.ResourceVersion, volumekeys.BoundByControllerAnnotation, q.claim.Namespace, q.claim.Name, q.claim.UID)
	q.add(f.Do("That claim is gone. Create this one anew without volumeName, or, if it may have whatever is now on the disk:",
		phrase.Kubectl("patch", "pv", pv.Name, "--type=merge", "-p", patch)))
}

// keepsData tells whether a PV is Released, reaches its own disk, and is not due for a clean.
func keepsData(pv *corev1.PersistentVolume, d *disks.Disk) bool {
	switch {
	case pv.Status.Phase != corev1.VolumeReleased:
		return false
	case d != nil && d.HasProblem() && d.Reasons[0].Code == report.ReasonHeld:
		return d.State == disks.Held
	case d != nil && d.HasProblem() && d.Reasons[0].Code == report.ReasonCleanInterrupted:
		return d.State == disks.Released
	default:
		return pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain && (d == nil || (d.State == disks.Released && !d.Blocked()))
	}
}

// named covers a claim that is bound, or that asks for one PV by name.
func (q claimInquiry) named() {
	name := q.claim.Spec.VolumeName
	pv, d := q.Volumes.Named(name), q.disk(name)
	plan := restore.NewPlanner(q.Snapshot).Plan(q.claim)
	switch {
	case pv == nil && !q.Volumes.Known():
		q.unchecked("the state of its PV "+name, q.Volumes.Gap)
		q.scheduling()
	case plan.Held():
		q.add(finding.New(finding.Problem, "VolumeRestorable", "Its volume %s is held, with its data, as after PVs or claims were lost.", name).
			Do("Give the claim its volume back. "+plan.Message, phrase.Nodekit("volume", "restore", "-n", q.claim.Namespace, q.claim.Name)))
	case pv == nil:
		q.add(finding.New(finding.Problem, "VolumeMissing", "It names the PV %s, which does not exist.", name).
			Do("If a node still holds the volume, create the PV again as in deploy/examples/recovered-volume.yaml to get the data back. Otherwise delete the claim, and create it anew.",
				phrase.Nodekit("explain", "pv", name)))
	case pv.Spec.ClaimRef != nil && !volume.IsVolumeBoundToClaim(pv, q.claim):
		q.taken(pv)
	case q.claim.Status.Phase == corev1.ClaimBound:
		q.bound(pv)
	case d != nil && d.CleanDue:
		q.add(finding.New(finding.Problem, "VolumeCleaning", "It names the PV %s, whose disk is being cleaned, so the data is not whole.", name).
			Do("Create this claim anew, without volumeName."))
	default:
		faults := slices.DeleteFunc(q.mismatches(pv), func(m mismatch) bool { return m == wrongLabels })
		for _, m := range faults {
			q.add(q.misfit(m, []*corev1.PersistentVolume{pv}))
		}
		if len(faults) == 0 {
			q.add(finding.New(finding.Waiting, "Binding", "The PV %s fits, so Kubernetes should bind it within seconds.", name))
		}
	}
}

func (q claimInquiry) bound(pv *corev1.PersistentVolume) {
	where := ""
	home, node := q.nodes.NodeOf(pv)
	if home != "" {
		where = " on node " + home
	}
	q.add(finding.New(finding.OK, "Bound", "It has the PV %s%s.", pv.Name, where))
	q.health(pv)
	if pod := q.unscheduled(); pod != nil {
		if b := q.placer(pod).barrier(node); b.code != "" {
			q.add(b.describe("The volume is", pod, []string{node.Name}))
		}
	}
	q.scheduling()
}

// scheduling passes on what the scheduler and the kubelet say of pods that have not started.
func (q claimInquiry) scheduling() {
	for _, pod := range q.pods {
		if pod.Status.Phase != corev1.PodPending {
			continue
		}
		for _, c := range pod.Status.Conditions {
			if unschedulable(c) {
				q.add(finding.New(q.unlessExplained(), c.Reason, "The scheduler says of pod %s: %s", pod.Name, phrase.Sentence(c.Message)))
			}
		}
		if event := q.lastWarning(pod); event != nil && pod.Spec.NodeName != "" {
			q.add(finding.New(q.unlessExplained(), event.Reason, "Pod %s has not started: %s", pod.Name, phrase.Sentence(event.Message)))
		}
	}
}

// unlessExplained is the severity of a complaint by the scheduler or kubelet: a problem only if no cause has been found for it.
func (q claimInquiry) unlessExplained() finding.Severity {
	if finding.Has(q.found, finding.Problem) || finding.Has(q.found, finding.Waiting) {
		return finding.Note
	}
	return finding.Problem
}

func (q claimInquiry) lastWarning(about client.Object) (last *corev1.Event) {
	seen := func(e *corev1.Event) time.Time {
		if e.Series != nil {
			return e.Series.LastObservedTime.Time
		}
		return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
	}
	for i := range q.Events.Items {
		e := &q.Events.Items[i]
		if e.InvolvedObject.UID == about.GetUID() && e.Reason != "FailedScheduling" && (last == nil || seen(e).After(seen(last))) {
			last = e
		}
	}
	return last
}

func (q claimInquiry) unscheduled() *corev1.Pod {
	if i := slices.IndexFunc(q.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }); i >= 0 {
		return q.pods[i]
	}
	return nil
}

func unschedulable(c corev1.PodCondition) bool {
	return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
}
