package cli_test

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

func volumeMove(t *testing.T, claim, labels, status string, args ...any) *unstructured.Unstructured {
	t.Helper()
	return passing(t, "{apiVersion: nodekit.dev/v1alpha1, kind: VolumeMove, metadata: {name: of-"+claim+", labels: {"+labels+"}}, spec: {claimName: "+claim+"}, status: {"+status+"}}", args...)
}

func microAgo(d time.Duration) string { return strings.Replace(ago(d), "Z", ".000000Z", 1) }

// blindToMoves returns the flag for a user who may do anything but with VolumeMoves.
func blindToMoves(t *testing.T) string {
	passing(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: blind}, rules: [
  {apiGroups: ["", apps, storage.k8s.io, coordination.k8s.io, authorization.k8s.io, local.storage.openshift.io, ctl.example.com], resources: ["*"], verbs: ["*"]},
  {apiGroups: [nodekit.dev], resources: [nodestorages, nodeconfigs, nodeconfigstates, maintenances, maintenancestates, daemonjobresults], verbs: ["*"]}]}`)
	passing(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: blind},
  roleRef: {kind: ClusterRole, name: blind}, subjects: [{kind: User, name: blind}]}`)
	eventually(t, func() bool { _, exit := run(t, nil, "status serving --as blind"); return exit == cli.Fine })
	return " --as blind"
}

func TestAClaimThatIsBeingMoved(t *testing.T) {
	blind := blindToMoves(t)
	amend(t, workingNode(t, "here"), `metadata: {annotations: {nodekit.dev/retiring: "true"}}`)
	source := freePV(t, "pv-a", "here", "2Gi")
	claim := bind(t, "cargo", source)
	m := volumeMove(t, "cargo", "", "phase: Copying, message: Copying the data., since: %q, claimUID: %q, %s", microAgo(0), claim.GetUID(), ends("pv-a", "here", "pv-b", "there"))
	expect(t, "explain pvc cargo", cli.Fine, "VolumeMove shop/of-cargo is moving the claim cargo from here to there", "It has the PV pv-a", "node is retiring")
	expect(t, "explain node here", cli.Fine, "It is retiring", "node retire here --undo", "VolumeMove shop/of-cargo is moving")
	expect(t, "volume restore cargo --yes", cli.Failed, "^Refused .*VolumeMove of-cargo is moving it")
	expect(t, "explain node here"+blind, cli.Fine, "It is retiring")
	expect(t, "volume restore cargo"+blind, cli.Fine, "^Intact")

	amend(t, m, "status: {phase: Syncing}")
	amend(t, claim, "metadata: {finalizers: [nodekit.dev/volume-move]}")
	must(t, operator.Delete(t.Context(), claim))
	for _, as := range []string{"", blind} {
		expect(t, "explain pvc cargo"+as, cli.Fine, "is Terminating because a VolumeMove is replacing it", "!(?i)restore|finalizer|patch pv")
		expect(t, "volume restore cargo --yes --from pv-a"+as, cli.Failed, "^Refused .*VolumeMove.* is moving it")
	}
	amend(t, m, "status: {claimUID: another}")
	expect(t, "explain pvc cargo", cli.Found, "was itself removed")

	amend(t, m, "status: {phase: Switching}")
	remove(t, claim)
	expect(t, "explain pvc cargo", cli.Fine, "does not exist", "Switching", "!restore")

	amend(t, m, "status: {phase: Completed}")
	keepSource(t, source, "cargo", "Delete")
	bind(t, "cargo", freePV(t, "pv-b", "serving", "2Gi"))
	for _, about := range []string{"pvc cargo", "pv pv-a", "node here"} {
		expect(t, "explain "+about, cli.Fine, "pv-a keeps the data .* until 2100-01-02T03:04:05Z, and then follows its policy, Delete", "kubectl label pv pv-a nodekit.dev/move-", "!is moving")
	}
}

func TestDoctorOnMoves(t *testing.T) {
	const automatic, failed = "nodekit.dev/move-cause: DiskFailing", "phase: Failed, message: It did not work., "
	volumeMove(t, "switching", "", "phase: Switching, since: %q", microAgo(time.Hour))
	volumeMove(t, "blocked", "", "phase: Copying, blockedSince: %q, copy: {progressedAt: %q}", microAgo(time.Hour), microAgo(0))
	volumeMove(t, "busy", "", "phase: Copying, since: %q, copy: {progressedAt: %q}", microAgo(9*time.Hour), microAgo(0))
	volumeMove(t, "queued", "", "phase: Pending, queued: true, since: %q", microAgo(9*time.Hour))
	for name, source := range map[string]string{"endangered": "pv-endangered", "saved": "pv-earlier", "manual": "pv-manual"} {
		bind(t, name, freePV(t, "pv-"+name, "serving", "1Gi"))
		volumeMove(t, name, map[bool]string{true: automatic}[name != "manual"], failed+ends(source, "serving", "pv-b", "there"))
	}
	passing(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: move-1, labels: {nodekit.dev/move: nodekit}},
  spec: {volumeName: %s, storageClassName: roomy, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, freePV(t, "pv-staged", "serving", "1Gi").GetName())
	passing(t, `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: roomy, annotations: {nodekit.dev/move-when: "diskfailing, NodeLeavng"}}, provisioner: kubernetes.io/no-provisioner}`)

	expect(t, "doctor -o wide", cli.Found, `^\[problem\] VolumeMove shop/of-switching`, "delete volumemove of-blocked", "!delete volumemove of-switching", "!of-busy|of-queued",
		`shop/endangered \(DiskFailing\): It did not work`, "!shop/saved|shop/manual", `unknown word "NodeLeavng"`, "!diskfailing", "!move-1")
	expect(t, "doctor"+blindToMoves(t), cli.Found, `^\[note\] +Can't tell whether a VolumeMove is stuck`, `!^\[unknown\]`)
	expect(t, "explain pvc move-1", cli.Fine, "holds the target of a VolumeMove")
	for _, line := range []string{"capacity", "volume restore --dry-run"} {
		out, _ := run(t, nil, line)
		match(t, out, "!move-1")
	}
}
