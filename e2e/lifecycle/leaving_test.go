package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/internal/volumekeys"
	nthv1alpha1 "nodekit.dev/nodekit/nth/api/v1alpha1"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

func TestSlowLeavingNodeWaitsForItsJobAndKeepsItsClaimsIfItReturns(t *testing.T) {
	s := newStory(t)
	s.StartHandler("lifecycle: {namespaces: [" + s.ID + "]}\n")
	instance := s.Cloud.Own(s.node)
	s.enrol("")
	s.node.AttachDisk(harness.DiskSpec{})
	set := s.applySet(1)
	s.applyJob(s.ID, "copy", "onTermination: AfterDrain", "await=copied")
	s.applyJob(metav1.NamespaceDefault, "outsider-before", "onTermination: BeforeDrain", "await=never")
	s.applyJob(metav1.NamespaceDefault, "outsider-after", "onTermination: AfterDrain", "await=never")
	claim := s.ClaimPV(s.AwaitPVs(s.ID, 1)[0])
	tenant := claim.Churn("alice")
	kept := claim.PV()
	s.node.AttachDisk(harness.DiskSpec{})
	s.Eventually("a second volume", s.HasPVs(s.ID, corev1.VolumeBound, corev1.VolumeAvailable))

	// With no deadline, a job that is waited for gets five minutes: longer than the story would wait.
	hook := s.StartHook(instance, aws.Terminating)
	drained := s.Pods.Gone("the tenant is gone", tenant.Object)
	job := s.JobPod("copy", s.node)
	s.JobWhen("copy", s.node, djv1alpha1.Running)

	// The node offers neither the volume that it had to spare, nor a new disk.
	s.awaitRefusal(s.node.AttachDisk(harness.DiskSpec{}), reportv1alpha1.ReasonNodeLeaving)
	s.Eventually("the unused volume to go", s.HasPVs(s.ID, corev1.VolumeBound))
	ask(s.Story, "status", s.node.Name+` +Leaving`)
	ask(s.Story, "explain node "+s.node.Name, s.ID+`/copy`)

	// Another notice drains the node again, while the job's pod is on it.
	spec := s.Tenant("serve")
	spec.NodeName = s.node.Name
	latecomer := s.StartPod(spec)
	s.Cloud.Send(instance.SpotWarning(time.Now()))
	drainedAgain := s.Pods.Gone("the latecomer is gone", latecomer.Object)
	s.Pods.Never("the job's pod is evicted", func(p *corev1.Pod) bool { return p.UID == job.Object.UID && p.DeletionTimestamp != nil })

	s.touch("copied")
	copied := s.JobWhen("copy", s.node, djv1alpha1.Succeeded)
	tainted := s.NodeWhen(s.node, "the node is out of service", func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
	})
	s.InOrder(drained.Moment, job.Moment, drainedAgain.Moment, copied.Moment, s.AwaitHook(hook))
	s.InOrder(copied.Moment, tainted.Moment)
	s.Cloud.AwaitEmptyQueue()

	// The cloud only stops the machine. The handler asks after it, and forgets it when it is back.
	record := s.Terminations.First("the notice is recorded", func(r *nthv1alpha1.InstanceTermination) bool { return r.Spec.Node == s.node.Name })
	s.Cloud.SetState(instance.ID, "stopped")
	s.node.Stop()
	asked := s.Cloud.Calls(aws.DescribeInstances)
	s.node.MarkUnreachable()
	s.Eventually("the handler to hear that the instance is stopped, and ask again", func() error {
		if calls := s.Cloud.Calls(aws.DescribeInstances) - asked; calls < 2 {
			return fmt.Errorf("it has asked %d times", calls)
		}
		return nil
	})
	s.Cloud.SetState(instance.ID, "running")
	s.node.Start()
	s.Terminations.Gone("the record is gone", record.Object)

	s.StopHandler()
	s.node.Reinstate()
	s.Eventually("the node to offer volumes again", s.HasPVs(s.ID, corev1.VolumeBound, corev1.VolumeAvailable, corev1.VolumeAvailable))
	if got := claim.Read()["alice"]; got != marker.Count {
		t.Errorf("the tenant has %d of its %d blocks", got, marker.Count)
	}
	s.Terminations.Never("the termination is confirmed", func(r *nthv1alpha1.InstanceTermination) bool {
		return r.UID == record.Object.UID && r.Status.ConfirmedAt != nil
	})
	s.Volumes.Never("the volume is taken for lost", func(pv *corev1.PersistentVolume) bool {
		return pv.UID == kept.UID && (pv.Labels[volumekeys.LostLabel] != "" || pv.DeletionTimestamp != nil)
	})
	s.retire(set, claim)
}
