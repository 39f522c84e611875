package chaos_test

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/chaos/rule"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/internal/node/pods"
)

const tenantLabel = "tenant"

// stage is where a tenant is in its life. The first two are also its pod's commands.
type stage string

const (
	movingIn stage = "move-in"
	staying  stage = "stay"
	// away has no pod, so only nodekit's own care keeps the disk from being cleaned.
	away stage = "away"
	// detained is away for as long as a fault has use for it.
	detained stage = "detained"
)

// tenant claims a volume, writes its name all over it, comes back to read it, and leaves.
type tenant struct {
	*run
	name  string
	claim *corev1.PersistentVolumeClaim
	// resident tenants keep their volume, and come back to it, until the run ends.
	resident bool
	// moveInTimeout is how long it waits to move in, and absence how long it stays away.
	moveInTimeout, absence time.Duration

	stage stage
	since time.Time
	visit int

	pv   *corev1.PersistentVolume
	disk *disk
	// checksum is of the whole disk. Only a Block volume has one, since mounting changes a filesystem.
	checksum string
}

// newClaim asks for any volume like this one, and leaves the choice to the scheduler.
func newClaim(namespace, name string, like *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &like.Spec.StorageClassName, VolumeMode: like.Spec.VolumeMode, AccessModes: like.Spec.AccessModes,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
}

func (t *tenant) enter(next stage) { t.stage, t.since = next, time.Now() }

func (t *tenant) podName() string { return fmt.Sprint(t.name, "-", t.visit) }

func (t *tenant) step(v *view) {
	if t.stage == detained {
		return
	}
	t.follow(v)
	if t.stage == away {
		return
	}
	t.mustProgress(t.since, "the pod "+t.podName())
	if named(v.claims.Items, t.name) == nil {
		t.create(t.claim.DeepCopy())
	}
	switch pod := named(v.pods.Items, t.podName()); {
	case pod == nil:
		t.create(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: t.ID, Name: t.podName(), Labels: map[string]string{tenantLabel: t.name}},
			Spec:       t.TenantOf(t.claim, string(t.stage), t.name),
		})
	case pods.Stranded(pod):
		t.note(pod.Name + " was stranded by a power cut, and is replaced")
		t.counts["tenants' pods that a power cut stranded"]++
		t.visit++
	case ended(pod):
		t.visit++
		t.judge(pod)
		if pod.Status.Phase == corev1.PodSucceeded {
			t.advance()
		}
	}
}

// follow learns the tenant's volume, and sees that it keeps it.
func (t *tenant) follow(v *view) {
	for i, pv := range v.volumes.Items {
		if ref := pv.Spec.ClaimRef; ref != nil && ref.Name == t.name && t.stage == movingIn {
			t.pv, t.disk = &v.volumes.Items[i], t.diskOf(&pv)
		}
	}
	if t.stage == movingIn {
		return
	}
	if pv := named(v.volumes.Items, t.pv.Name); pv == nil || pv.UID != t.pv.UID || pv.DeletionTimestamp != nil {
		t.mustBeIntact()
		t.Must(rule.BytesStay.Broken(fmt.Sprintf("%s was deleted under %s", t.pv.Name, t.name)))
	}
}

// judge reads what a pod saw, even if it was then interrupted.
func (t *tenant) judge(pod *corev1.Pod) {
	var sighting marker.Sighting
	for _, status := range pod.Status.ContainerStatuses {
		if end := status.State.Terminated; end != nil {
			// kubelet puts its own words there for a container that it lost.
			if err := json.Unmarshal([]byte(end.Message), &sighting); err != nil && end.ExitCode == 0 {
				t.Fatalf("%s reported %q: %v", pod.Name, end.Message, err)
			}
		}
	}
	for owner, count := range sighting.Found {
		if owner != t.name {
			t.Must(rule.NothingLeaks.Broken(fmt.Sprintf("%s read %d markers of %s on %s", t.name, count, owner, t.disk)))
		}
	}
	if sighting.Damage != "" {
		t.Must(rule.BytesStay.Broken(fmt.Sprintf("%s on %s says: %s", t.name, t.disk, sighting.Damage)))
	}
}

func (t *tenant) advance() {
	if t.stage == staying {
		t.counts["visits that verified a volume"]++
		t.enter(away)
		return
	}
	t.note(fmt.Sprintf("%s has moved into %s, %s", t.name, t.pv.Name, t.disk))
	if t.since.After(t.disk.doubted) {
		t.disk.doubted = time.Time{}
	}
	if *t.claim.Spec.VolumeMode == corev1.PersistentVolumeBlock {
		t.checksum = t.disk.Checksum()
	}
	t.mustBeIntact()
	t.enter(staying)
}

// idle tells whether the tenant is away, and its last pod has gone.
func (t *tenant) idle(v *view) bool {
	for _, pod := range v.pods.Items {
		if pod.Labels[tenantLabel] == t.name {
			return false
		}
	}
	return t.stage == away
}

// mustBeIntact reads the disk from the host.
func (t *tenant) mustBeIntact() {
	if found := t.disk.Markers()[t.name]; found != marker.Count {
		t.Must(rule.BytesStay.Broken(fmt.Sprintf("%s has %d of %s's %d markers", t.disk, found, t.name, marker.Count)))
	}
	if t.checksum != "" && t.disk.Checksum() != t.checksum {
		t.Must(rule.BytesStay.Broken(fmt.Sprintf("%s has changed since %s wrote to it", t.disk, t.name)))
	}
}
