package nodecfg_test

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// The sysctls of every story belong to the node's own network namespace. Others would change the host.
const (
	sysctl     = "net.ipv4.tcp_fin_timeout"
	sysctlFile = "/etc/sysctl.d/90-nodekit.conf"
)

func TestDriftIsRepairedAndDeletionRestoresTheNode(t *testing.T) {
	s, n := onOneNode(t)
	n.plant(sysctlFile, "# The administrator's own.\n")
	n.sh(`chmod 640 "$1"; sysctl -w "$2=45"`, sysctlFile, sysctl)
	s.Must(s.Client.Patch(s.Context(), n.Object(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"example.com/tier":"old"}}}`))))
	marks := func() string {
		object := n.Object()
		return fmt.Sprint(object.Labels, object.Spec.Taints)
	}
	filesBefore, marksBefore := n.files(), marks()

	const settings = `kubelet: {maxPods: %d}, sysctls: {` + sysctl + `: "31"},
		labels: {example.com/tier: new, example.com/db: "yes"}, taints: [{key: example.com/only-db, effect: NoSchedule}]`
	c := s.apply("main", settings, 50).await(v1alpha1.ReasonRolledOut)
	s.expectWords("the Node", marks(), "example.com/tier:new", "example.com/db:yes", "example.com/only-db")
	s.expect("the sysctl", n.Exec("sysctl", "-n", sysctl), "31")

	files := n.files()
	// One at a time, since the status names only the last repair.
	drift := func(script, what string) {
		n.sh(script, what)
		n.awaitState("to report the drift of "+what, func(state *v1alpha1.NodeConfigState) bool {
			return state.Status.Drift != nil && slices.Contains(state.Status.Drift.What, what)
		})
	}
	drift(`sysctl -w "$1=5"`, sysctl)
	drift(`sed -i s/50/51/ "$1"`, dropIn)
	s.expect("the files", n.files(), files)
	s.expect("the sysctl", n.Exec("sysctl", "-n", sysctl), "31")

	// openshift/machine-config-operator#2010: the node needs no record of its past from the cluster.
	s.ForceDelete(n.state())
	s.apply("main", settings, 52).await(v1alpha1.ReasonRolledOut)
	n.expectMaxPods(52)

	c.remove()
	n.expectMaxPods(110)
	s.expect("the files", n.files(), filesBefore)
	s.expect("the sysctl", n.Exec("sysctl", "-n", sysctl), "45")
	s.expect("the Node", marks(), marksBefore)
}
