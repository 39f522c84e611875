package disruption

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// lead gives a component a leader's Lease.
func (c *component) lead() *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: c.w.meta("leader")}
	lease.Spec.RenewTime = &metav1.MicroTime{Time: c.w.clock.Now()}
	c.w.create(lease)
	c.leader = types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}
	return lease
}

// tend looks after the slots of components that have stopped, and returns what is left of a node's slot.
func (c *component) tend(node string) *Slot {
	c.w.Helper()
	c.catchUp()
	_, err := c.tendUnattended(c.w.Context())
	c.w.must(err)
	return c.look(node)
}

func TestTheSlotOfAStoppedControllerStaysAndSaysWhy(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	config, other := w.start("Config", 1), w.start("Job", 1)
	lease := config.lead()
	name := config.gets("n1").lease.Name
	renew := func() {
		lease.Spec.RenewTime = &metav1.MicroTime{Time: w.clock.Now()}
		w.must(admin.Update(t.Context(), lease))
	}
	w.clock.Step(time.Hour)
	renew()
	if other.tend("n1").Unattended {
		t.Fatal("the slot is unattended while its controller runs")
	}

	w.clock.Step(unattendedAfter)
	other.tend("n1")
	for _, node := range []string{"n1", "n2"} {
		other.refused(node, "n1 is held by Config a, whose controller has stopped")
		other.refused(node, "kubectl -n "+w.ns+" delete lease "+name)
	}
	writes := other.writes.Load()
	other.tend("n1")
	if other.writes.Load() != writes {
		t.Error("the slot was written again")
	}

	renew()
	config.sync(config.begun("n1"))
	if slot := other.tend("n1"); slot.Unattended || !slot.Active() {
		t.Errorf("the slot is %+v after its controller has come back", slot)
	}
}

func TestTheSlotOfAStoppedControllerIsReleasedWhenItsPodHasEnded(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	job, other := w.start("Job", 1), w.start("Config", 1)
	lease := job.lead()
	pod := &corev1.Pod{ObjectMeta: w.meta("work"), Spec: corev1.PodSpec{NodeName: w.name("n1"), Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
	request := job.begun("n1")
	request.Holder.Namespace, request.Pod = w.ns, pod.Name
	job.sync(request)
	if !other.tend("n1").Active() {
		t.Fatal("the slot was released while its controller could create the pod")
	}

	w.create(pod)
	w.delete(lease)
	w.clock.Step(unattendedAfter)
	if slot := other.tend("n1"); !slot.Active() || !slot.Unattended {
		t.Fatalf("the slot is %+v while its pod runs", slot)
	}

	pod.Status.Phase = corev1.PodSucceeded
	w.must(admin.Status().Update(t.Context(), pod))
	w.set("n1", notReady)
	other.tend("n1")
	other.waits("n1", "it is not Ready")
	w.set("n1", ready)
	other.frees("n1")
	other.gets("n2")
}

func TestASlotThatNamesNoLeaderIsLeftAlone(t *testing.T) {
	w := newWorld(t, "n1")
	job, other := w.start("Job", 1), w.start("Config", 1)
	request := job.begun("n1")
	request.Holder.Namespace, request.Pod = w.ns, "work"
	job.sync(request)
	w.clock.Step(time.Hour)
	if slot := other.tend("n1"); !slot.Active() || slot.Unattended {
		t.Errorf("the slot is %+v", slot)
	}
}
