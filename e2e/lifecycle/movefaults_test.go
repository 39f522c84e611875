package lifecycle_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/lifecycle/life"
	movev1alpha1 "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

const barrier = "the test stops the move here"

// barBefore has the API server refuse one of the operator's writes, so that a move stays at that step until release is called.
// The same policy refuses ConfigMaps, by which the test sees that it is in force.
func (tr *traveller) barBefore(rule, write string) (release func()) {
	tr.Helper()
	objects := tr.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules:
      - {apiVersions: ["*"], %[2]s}
      - {apiVersions: [v1], apiGroups: [""], operations: [CREATE], resources: [configmaps]}
  validations: [{expression: "request.kind.kind != 'ConfigMap' && !(%[3]s)", message: %[4]s}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, tr.ID, rule, write, barrier)
	await := func(inForce bool) {
		tr.Eventually(fmt.Sprint("the policy to be in force: ", inForce), func() error {
			probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: tr.ID, Name: "probe"}}
			_, err := tr.API.CoreV1().ConfigMaps(tr.ID).Create(tr.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if strings.Contains(fmt.Sprint(err), barrier) != inForce {
				return fmt.Errorf("a ConfigMap gets the answer %w", err)
			}
			return nil
		})
	}
	await(true)
	return func() {
		for _, object := range objects {
			tr.Delete(object)
		}
		await(false)
	}
}

func (tr *traveller) barPhase(phase movev1alpha1.Phase) (release func()) {
	tr.Helper()
	return tr.barBefore("apiGroups: [nodekit.dev], operations: [UPDATE], resources: [volumemoves/status]", "object.status.phase == '"+string(phase)+"'")
}

func TestSlowAMoveOutlastsKillsAndRebootsWhileItsPodIsDown(t *testing.T) {
	s := begin(t)
	tr := newTraveller(s, corev1.PersistentVolumeFilesystem)
	podGone := func() bool { return s.Kubectl("get", "pods", "--namespace", s.ID, "--output=name") == "" }
	for _, step := range []struct {
		name    string
		bar     func() func()
		reached func(movev1alpha1.VolumeMoveStatus) bool
	}{
		{"stopped", func() func() { return tr.barPhase(movev1alpha1.Syncing) }, func(movev1alpha1.VolumeMoveStatus) bool { return podGone() }},
		{"verified", func() func() { return tr.barPhase(movev1alpha1.Switching) }, func(m movev1alpha1.VolumeMoveStatus) bool { return m.Copy.Verified }},
		{"between-claims", func() func() {
			return tr.barBefore(`apiGroups: [""], operations: [CREATE], resources: [persistentvolumeclaims]`, "!request.?dryRun.orValue(false)")
		}, func(m movev1alpha1.VolumeMoveStatus) bool { return strings.Contains(m.Message, barrier) }},
	} {
		source := tr.PV()
		t.Log(step.name, tr.Across(func() {
			release, m := step.bar(), tr.create(step.name)
			s.Await(m, "the move to reach its barrier", func() bool { return step.reached(m.Status) })
			s.FindPod(harness.ChartNamespace, "name=local-storage-operator", nil).Kill()
			tr.worker(m.Status.Source.Node).Reboot()
			tr.worker(m.Status.Target.Node).Reboot()
			release()
			tr.awaitCompleted(m)
		}))
		s.AwaitRecycled(source)
	}
}

func TestSlowUninstallingBringsAMovesPodBack(t *testing.T) {
	s := begin(t)
	tr := newTraveller(s, corev1.PersistentVolumeFilesystem)
	source := tr.PV()
	release := tr.barPhase(movev1alpha1.Switching)
	t.Log(tr.Across(func() {
		m := tr.create("interrupted")
		s.Await(m, "the copy to be verified", func() bool { return m.Status.Copy.Verified })
		s.UninstallChart()
	}))
	if now := tr.PV(); now.UID != source.UID || now.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Errorf("the claim has the PV %s, with the policy %s", now.Name, now.Spec.PersistentVolumeReclaimPolicy)
	}
	release()
	s.InstallChart(harness.Chart{Values: life.Values})
}

func TestSlowAFullTargetFailsAndALargerOneGivesRoom(t *testing.T) {
	s := begin(t)
	tr := newTraveller(s, corev1.PersistentVolumeFilesystem)
	source := tr.PV()
	node := tr.worker(nodeOf(source))
	inVolume := func(script string) string {
		return node.Exec("sh", "-ec", `cd /var/lib/kubelet/pods/$0/volumes/kubernetes.io~local-volume/*; `+script, string(tr.Pod().Object.UID))
	}
	size := func() int {
		kibibytes, err := strconv.Atoi(strings.Fields(inVolume("df --output=size ."))[1])
		s.Must(err)
		return kibibytes
	}
	sum, before := inVolume("head -c 30M /dev/urandom | tee ballast | sha256sum"), size()
	offer := func(mebibytes int64) *corev1.PersistentVolume {
		disk := node.AttachDisk(harness.DiskSpec{Size: s.UniqueSize(mebibytes * harness.MiB)})
		set := s.Apply(`
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: %[1]s-%[2]d, namespace: nodekit}
spec:
  storageClassName: %[1]s
  volumeMode: Filesystem
  minDeviceAge: 0s
  deviceInclusionSpec: {deviceTypes: [loop], minSize: %[2]d, maxSize: %[2]d}`, tr.class, disk.Size())[0]
		s.Cleanup(func() {
			if !s.Failed() {
				tr.Remove()
				s.Delete(set)
				s.AwaitGone(set)
			}
		})
		var found *corev1.PersistentVolume
		s.Eventually("the disk's PV", func() error {
			volumes, err := s.ListPVs(tr.class)
			for _, found = range volumes {
				if found.Spec.Capacity.Storage().Value() == disk.Size() {
					return nil
				}
			}
			return fmt.Errorf("there is none (%w)", err)
		})
		return found
	}
	moveTo := func(pv *corev1.PersistentVolume) *movev1alpha1.VolumeMove {
		m := &movev1alpha1.VolumeMove{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.ID, Name: pv.Name},
			Spec:       movev1alpha1.VolumeMoveSpec{ClaimName: tr.Counter.Claim, TargetVolume: pv.Name, KeepSourceFor: &metav1.Duration{}},
		}
		s.Create(m)
		return m
	}

	small, pod := offer(24), tr.Pod().Object
	failed := moveTo(small)
	s.Await(failed, "the move to fail", func() bool { return failed.Status.Phase == movev1alpha1.Failed })
	t.Log(failed.Status.Message)
	if failed.Status.Failure.Reason != "TargetFull" || tr.Pod().Object.UID != pod.UID {
		t.Fatal("the move failed for another reason, or stopped the pod")
	}
	s.AwaitRecycled(small)

	t.Log(tr.Across(func() { tr.awaitCompleted(moveTo(offer(256))) }))
	if now, after := inVolume("sha256sum <ballast"), size(); now != sum || after < 3*before {
		t.Errorf("the file's sum went from %s to %s, and the filesystem's size from %d to %d", sum, now, before, after)
	}
	s.AwaitRecycled(source)
}
