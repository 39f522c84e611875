package mirror

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNeverBehindItsOwnWrites(t *testing.T) {
	m := &Mirror[*corev1.Node]{Strip: func(*corev1.Node) {}, Changed: func() {}}
	at := func(version string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: version}}
	}
	expect := func(want string) {
		t.Helper()
		got := "none"
		if node := m.Snapshot()["a"]; node != nil {
			got = node.ResourceVersion
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if m.Snapshot() != nil {
		t.Error("it has a snapshot before any list")
	}
	m.reset([]*corev1.Node{at("1")}, "2")
	expect("1")
	m.Wrote(at("10"))
	m.put(at("3"))
	expect("10")
	m.remove(at("4"))
	expect("10")
	m.reset(nil, "9")
	expect("10")
	m.put(at("10"))
	m.put(at("11"))
	expect("11")

	// The watch can overtake the answer to a write.
	m.put(at("12"))
	m.remove(at("13"))
	expect("none")
	m.Wrote(at("12"))
	expect("none")

	m.Wrote(at("14"))
	m.reset(nil, "20")
	expect("none")
}
