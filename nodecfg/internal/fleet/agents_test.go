package fleet

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAgentIsDownFromWhenItsNodeLastHadNoReadyPod(t *testing.T) {
	f := &Fleet{agents: newAgents()}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	unready := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}}
	ready := unready.DeepCopy()
	ready.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	nodeGoes := func(from, to *corev1.Node) func(time.Time) {
		return func(now time.Time) { f.agents.nodeChanged(from, to, now) }
	}
	podGoes := func(from, to *corev1.Pod) func(time.Time) {
		return func(now time.Time) { f.agents.podChanged(from, to, now) }
	}
	const up = -1
	for i, step := range []struct {
		what   string
		change func(time.Time)
		// since is the index of the step at which the agent went down.
		since int64
	}{
		{"the node joins", nodeGoes(nil, node), 0},
		{"its pod is made", podGoes(nil, unready), 0},
		{"the Node changes", nodeGoes(node, node), 0},
		{"the pod is Ready", podGoes(unready, ready), up},
		{"a second pod is Ready", podGoes(nil, ready), up},
		{"the first is deleted", podGoes(ready, nil), up},
		{"the second fails", podGoes(ready, unready), 6},
		{"the Node is deleted", nodeGoes(node, nil), up},
		{"the pod is Ready with no Node", podGoes(unready, ready), up},
		{"the Node registers again", nodeGoes(nil, node), up},
		{"the pod is deleted", podGoes(ready, nil), 10},
	} {
		step.change(time.Unix(int64(i), 0))
		want := map[string]time.Time{}
		if step.since != up {
			want["a"] = time.Unix(step.since, 0)
		}
		if got := f.AgentsDown(); !maps.Equal(got, want) {
			t.Errorf("after %s: got %v, want %v", step.what, got, want)
		}
	}
}
