package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/e2e/lifecycle/life"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

func TestReplicaOutlivesItsNode(t *testing.T) {
	l := outliveNode(t, life.AWS())
	l.InOrder(l.Leaving.Drained, l.Leaving.HookDone, l.Leaving.NodeGone)
	l.InOrder(l.Joining.Opened, l.Joining.HookDone)
}

func TestSlowReplicaOutlivesItsNodeOnAzure(t *testing.T) {
	l := outliveNode(t, life.Azure())
	l.InOrder(l.Leaving.Drained, l.Leaving.HookDone, l.Leaving.NodeGone)
}

func TestSlowReplicaOutlivesItsNodeOnGCE(t *testing.T) { outliveNode(t, life.GCE()) }

func outliveNode(t *testing.T, cloud life.Cloud) *life.Life {
	s := begin(t)
	l := life.Tell(s, cloud, s.ID)
	fmt.Print(l.Times())

	left, joined := l.Leaving, l.Joining
	s.InOrder(left.Noticed, l.JobPod(life.LastJob, l.Old).Moment, left.JobDone, left.Evicted, left.Drained,
		left.NodeGone, left.Confirmed, left.Released)
	s.InOrder(joined.Registered, joined.Configured, l.JobPod(life.GateJob, l.New).Moment, joined.JobDone,
		l.Offered(l.Class, l.New).Moment, joined.Provisioned, joined.Opened)
	s.InOrder(joined.Opened, joined.Scheduled, joined.Running)
	expectBudgetKept(l)
	expectRealWork(l)

	ask(s, "status", l.New.Name+` +Serving +Done +1/1 `, l.Survivor.Name+` +Serving +Done +1/1 `)
	ask(s, "disks", l.New.Name+`.*`+s.ID+`/`+l.Claim.Name, l.New.Name+`.*Free`)
	s.Cleanup(func() {
		if !s.Failed() {
			giveDisksBack(l)
		}
	})
	return l
}

// giveDisksBack does so as a user would. Otherwise a node would hold the story's volumes once their disks were gone, and could not be retired in a later story.
func giveDisksBack(l *life.Life) {
	l.Kubectl("delete", "statefulsets,persistentvolumeclaims", "--all", "--namespace", l.ID, "--wait=false")
	l.Kubectl("delete", "localvolumeset", l.Class, "--namespace", harness.ChartNamespace, "--wait=false")
	for _, node := range []*harness.Node{l.Survivor, l.New} {
		l.Eventually(node.Name+" to have no volume of the story's", func() error {
			var report reportv1alpha1.NodeStorage
			err := l.Client.Get(l.Context(), client.ObjectKey{Namespace: harness.ChartNamespace, Name: node.Name}, &report)
			for _, v := range report.Status.Volumes {
				if v.StorageClass == l.Class {
					return fmt.Errorf("%s is %s", v.Name, v.State)
				}
			}
			return client.IgnoreNotFound(err)
		})
	}
}

func expectBudgetKept(l *life.Life) {
	serving := map[types.UID]bool{}
	evicted := false
	for _, c := range l.Pods.Changes() {
		pod := c.Object
		if pod.Namespace != l.ID {
			continue
		}
		serving[pod.UID] = true
		if c.Deleted || !harness.Serving(pod) {
			delete(serving, pod.UID)
		}
		if len(serving) == 0 && l.Leaving.Noticed.Before(c.Moment) {
			l.Fatalf("no replica served after a change to %s", pod.Name)
		}
		evicted = evicted || pod.UID == l.Replica.UID && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
		})
	}
	if !evicted {
		l.Errorf("%s was removed without asking its budget", l.Replica.Name)
	}
}

// expectRealWork takes no component's word for what it did.
func expectRealWork(l *life.Life) {
	var read marker.Tally
	output := l.JobWhen(life.LastJob, l.Old, djv1alpha1.Succeeded).Object.Status.Output
	if err := json.Unmarshal([]byte(output), &read); err != nil || read[life.DatabaseName] == 0 {
		l.Errorf("the termination job read none of the replica's data: %q (%v)", output, err)
	}
	l.Volumes.First("the volume is lost with its instance", func(pv *corev1.PersistentVolume) bool {
		return pv.UID == l.Volume.UID && pv.Annotations[volumekeys.LostCauseAnnotation] == "InstanceTerminated"
	})

	if first := l.NodeWhen(l.New, "the node registers", func(*corev1.Node) bool { return true }).Object; !lifecycle.Preparing(first) {
		l.Errorf("the new node registered with the taints %v", first.Spec.Taints)
	}
	l.NodeWhen(l.New, "kubelet has its setting", func(n *corev1.Node) bool { return n.Status.Capacity.Pods().Value() == life.MaxPods })

	// The old disks were lost and not cleaned. The new ones have the replica's data, and nothing of the job's.
	for _, node := range []*harness.Node{l.Old, l.New} {
		var found []marker.Tally
		for _, disk := range l.Disks[node.Name] {
			if tally := disk.Markers(); len(tally) > 0 {
				found = append(found, tally)
			}
		}
		if len(found) != 1 || len(found[0]) != 1 || found[0][life.DatabaseName] != marker.Count {
			l.Errorf("the disks of %s hold %v", node.Name, found)
		}
	}
}
