package admission

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/record"
)

// waitingFor returns a Ready node whose maintenance is so many days off.
func waitingFor(name string, days int) *corev1.Node {
	node := &corev1.Node{}
	node.Name, node.UID = name, types.UID(name)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	record.Wait(node, notice.Notice{ID: "event", Kind: notice.Maintenance, Deadline: time.Unix(0, 0).AddDate(0, 0, days)}, time.Time{})
	return node
}

func judge(all ...*corev1.Node) map[types.UID]string {
	waiting, _ := line(all, "")
	return blockers(all, nil, waiting, intstr.FromString("10%"), func(waiter, *disruption.Count) string { return "" })
}

func TestTwoClaimsForOneTurnBothGiveWayAndThenTheEarlierWins(t *testing.T) {
	late, early := waitingFor("a", 9), waitingFor("b", 2)
	record.Claim(late)
	record.Claim(early)
	if got := judge(late, early); got["a"] == "" || got["b"] == "" {
		t.Fatalf("a claim stands: %q", got)
	}
	for _, node := range []*corev1.Node{late, early} {
		record.Marker{}.Block(node, "lost")
		// Another replica's admission comes too late.
		record.Admit(node)
		if node.Spec.Unschedulable || record.PositionOf(node, "").Taken {
			t.Errorf("%s keeps its claim", node.Name)
		}
	}
	if got := judge(late, early); !strings.Contains(got["a"], "b is held by an earlier notice") || got["b"] != "" {
		t.Errorf("got %q", got)
	}
}

func TestANodeThatCannotGoHoldsUpNoOther(t *testing.T) {
	excluded, next := waitingFor("a", 1), waitingFor("b", 2)
	excluded.Labels = map[string]string{disruption.ExcludeLabel: "true"}
	if got := judge(excluded, next); got["a"] == "" || got["b"] != "" {
		t.Errorf("got %q", got)
	}
}
