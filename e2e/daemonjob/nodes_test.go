package daemonjob_test

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/harness"
)

func TestSlowWorkGoesOnAfterTheControllerIsKilled(t *testing.T) {
	s := story{suite.Serial(t)}
	first, second := s.Worker(0), s.Worker(1)
	s.touch(second, "go")
	s.apply("parallelism: 1", "", "note=ran, await=go")
	s.awaitJournal(first, "ran")

	// Its successor waits out the lease, and meanwhile the pod ends and is deleted.
	controller := s.FindPod(harness.ChartNamespace, "app.kubernetes.io/name=daemonjob", nil)
	controller.Kill()
	s.touch(first, "go")
	pod := s.pod(first)
	s.Await(pod, "has succeeded", func() bool { return pod.Status.Phase == corev1.PodSucceeded })
	s.Delete(pod)

	s.awaitCondition("Complete")
	s.awaitJournal(first, "ran")
	s.awaitJournal(second, "ran")
	if got, _ := controller.Metrics("https", 8080).Sum("nodekit_daemonjob_nodes", `namespace="`+s.ID+`"`, `state="succeeded"`); got != 2 {
		t.Errorf("the metrics count %v nodes that succeeded", got)
	}
}

func TestSlowJoinsAndRebootsTriggerARun(t *testing.T) {
	s := story{suite.Serial(t)}
	s.apply("triggers: {onJoin: true, onReboot: true}", "", "note=ran")
	s.awaitCondition("Complete")

	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	nodes, err := s.API.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	s.Must(err)
	pods, err := s.API.CoreV1().Pods(s.ID).Watch(ctx, metav1.ListOptions{})
	s.Must(err)
	old := []string{s.ControlPlane().Name, s.Worker(0).Name, s.Worker(1).Name}
	eligible := when(nodes, func(n *corev1.Node) bool { return !slices.Contains(old, n.Name) && len(n.Spec.Taints) == 0 })
	created := when(pods, func(p *corev1.Pod) bool { return p.Spec.NodeName == "" })

	joined := s.AddNode()
	s.awaitResult(joined, v1alpha1.Succeeded, "")
	t.Logf("The pod was created %s after its node became eligible", (<-created).Sub(<-eligible))

	joined.Reboot()
	s.awaitJournal(joined, "ran ran")
	s.awaitResult(joined, v1alpha1.Succeeded, "")
	s.awaitJournal(s.Worker(0), "ran")
	s.awaitJournal(s.Worker(1), "ran")
}

// when yields the time at which a watch first shows a match.
func when[T metav1.Object](w watch.Interface, match func(T) bool) <-chan time.Time {
	at := make(chan time.Time, 1)
	go func() {
		defer close(at)
		defer w.Stop()
		for event := range w.ResultChan() {
			if object, ok := event.Object.(T); ok && match(object) {
				at <- time.Now()
				return
			}
		}
	}()
	return at
}
