package life

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
)

const counterManifest = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 10
      containers: [%[2]s]
  volumeClaimTemplates: [%[3]s]`

// Volume is one of a pod's claims.
type Volume struct {
	Name, Class string
	Mode        corev1.PersistentVolumeMode
}

// Counter is a StatefulSet of one pod, which writes to its volume ten times a second, and counts the writes.
type Counter struct {
	s *harness.Story
	// container has the name of its volume.
	container string
	// Name is also the owner of its markers.
	Name, Claim string
	Set         client.Object
}

// StartCounter returns once the pod has written its markers.
func StartCounter(s *harness.Story, name, class string, mode corev1.PersistentVolumeMode) *Counter {
	s.Helper()
	return StartCounters(s, name, Volume{"data", class, mode})[0]
}

// StartCounters starts one pod, with a container that counts for each volume.
func StartCounters(s *harness.Story, name string, volumes ...Volume) (all []*Counter) {
	s.Helper()
	var containers, claims []string
	for _, v := range volumes {
		use := "volumeMounts: [{name: " + v.Name + ", mountPath: /data}]"
		if v.Mode == corev1.PersistentVolumeBlock {
			use = "volumeDevices: [{name: " + v.Name + ", devicePath: /data}]"
		}
		containers = append(containers, fmt.Sprintf("{name: %s, image: %q, args: [count, /data, %s], %s}", v.Name, s.TenantImage(), name, use))
		claims = append(claims, fmt.Sprintf("{metadata: {name: %s}, spec: {storageClassName: %s, volumeMode: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}", v.Name, v.Class, v.Mode))
	}
	set := s.Apply(counterManifest, name, strings.Join(containers, ", "), strings.Join(claims, ", "))[0]
	for _, v := range volumes {
		c := &Counter{s: s, container: v.Name, Name: name, Claim: v.Name + "-" + name + "-0", Set: set}
		c.Pod()
		all = append(all, c)
	}
	return all
}

// Pod waits until the pod has checked its volume.
func (c *Counter) Pod() *harness.Pod {
	c.s.Helper()
	pod := c.s.FindPod(c.s.ID, "app="+c.Name, nil)
	// A Pod's methods concern its first container.
	pod.Object.Spec.Containers = slices.DeleteFunc(pod.Object.Spec.Containers, func(other corev1.Container) bool { return other.Name != c.container })
	pod.AwaitLog("found ")
	return pod
}

// PV reads the claim's volume.
func (c *Counter) PV() *corev1.PersistentVolume {
	c.s.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: c.s.ID, Name: c.Claim}}
	c.s.Get(claim)
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	c.s.Get(pv)
	return pv
}

// Across runs steps that stop the pod once. It fails unless the next pod finds every write of the last, and says so.
func (c *Counter) Across(steps func()) string {
	c.s.Helper()
	pods := harness.Record[*corev1.Pod](c.s, &corev1.PodList{}, client.InNamespace(c.s.ID))
	before := c.Pod().Object
	steps()
	stopped := pods.First("the counter stops", func(p *corev1.Pod) bool { return p.UID == before.UID && c.end(p) != nil })
	written := c.end(stopped.Object).Message
	ledger := marker.ParseLedger([]byte(written))
	c.s.AwaitGone(before)
	after := c.Pod()
	if logs := after.Logs(); ledger == nil || !strings.Contains(logs, "found "+written) {
		c.s.Fatalf("%s wrote %q, and the next pod says %q", c.Name, written, logs)
	}
	return fmt.Sprintf("%s made %d writes on %s, and found them all on %s", before.Name, ledger[len(ledger)-1].Writes, before.Spec.NodeName, after.Object.Spec.NodeName)
}

func (c *Counter) end(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == c.container {
			return status.State.Terminated
		}
	}
	return nil
}

// Remove deletes the StatefulSet and its claim, unless they are gone.
func (c *Counter) Remove() {
	c.s.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: c.s.ID, Name: c.Claim}}
	for _, object := range []client.Object{c.Set, claim} {
		c.s.Must(client.IgnoreNotFound(c.s.Client.Delete(c.s.Context(), object)))
	}
	c.s.AwaitGone(claim)
}
