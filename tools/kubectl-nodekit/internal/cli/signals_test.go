package cli_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/testapi"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

const agentPod = `{apiVersion: v1, kind: Pod, metadata: {name: agent-%s, namespace: nodekit, labels: {%s}},
  spec: {nodeName: %[1]s, containers: [{name: a, image: a}]}, status: {conditions: [{type: Ready, status: "True"}]}}`

// borrowAgent makes a Ready pod that goes when the test ends.
func borrowAgent(t *testing.T, node, labels string) {
	t.Helper()
	create(t, agentPod, node, labels)
	t.Cleanup(func() {
		must(t, admin.Delete(context.Background(), object("v1", "Pod", "nodekit", "agent-"+node), client.GracePeriodSeconds(0)))
	})
}

// well is a cluster of its own in which nothing is wrong, so that one fault alone decides each exit status.
const well = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {kubernetes.io/hostname: a}}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, status: {phase: Bound},
  spec: {volumeName: pv-a, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-a}, status: {phase: Bound},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /mnt/a}, claimRef: {namespace: shop, name: data},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]},
  spec: {nodeName: a, containers: [{name: a, image: a}], volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]},
  spec: {nodeName: a, containers: [{name: a, image: a}]}}
---
{apiVersion: nodekit.dev/v1alpha1, kind: NodeStorage, metadata: {name: a, namespace: nodekit},
  status: {totals: {disks: 2, volumes: 1, cleaning: 0, held: 0, problems: 0}, disks: [{path: /dev/sda}, {path: /dev/sdb, persistentVolume: pv-a}],
    volumes: [{name: pv-a, owner: {}, device: /dev/sdb, state: InUse}]}}
`

func TestNothingIsFalselyGreen(t *testing.T) {
	config := testapi.New(t)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, writeKubeconfig(config, kubeconfig))
	t.Setenv("KUBECONFIG", kubeconfig)
	c, err := client.New(config, client.Options{})
	must(t, err)
	ctx := t.Context()
	add := func(manifest string, args ...any) {
		must(t, testapi.Create(c, "shop", fmt.Appendf(nil, manifest, args...)))
	}
	node, pv, pod := object("v1", "Node", "", "a"), object("v1", "PersistentVolume", "", "pv-a"), object("v1", "Pod", "nodekit", "agent-a")
	report := object("nodekit.dev/v1alpha1", "NodeStorage", "nodekit", "a")
	setStatus := func(o *unstructured.Unstructured, status string) {
		must(t, c.Status().Patch(ctx, o, patch(`{"status": `+status+`}`)))
	}
	setReport := func(status string) { must(t, c.Patch(ctx, report, patch(`{"status": `+status+`}`))) }
	must(t, testapi.Install(c, "nodekit", "--set=classes[0].name=static,classes[0].hostDir=/mnt/static"))
	operator := object("apps/v1", "Deployment", "nodekit", "local-storage-operator")
	const rolledOut = `{"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "conditions": null}`
	setStatus(operator, rolledOut)
	add(well)
	// With the agents' DaemonSet there, doctor holds the rights that it asks for against the chart's.
	add(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: diskmaker-manager, namespace: nodekit, annotations: {nodekit.dev/spec-hash: a}},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: local-storage-admin, containers: [{name: a, image: a}]}}}}`)
	add(agentPod, "a", "app: diskmaker-manager")
	expectWell := func(t *testing.T) {
		t.Helper()
		expect(t, "doctor", cli.Fine, "Found no problems", "No disk or volume has a problem")
		expect(t, "explain node a", cli.Fine, "1 volume in good order")
		expect(t, "explain pod db", cli.Fine, "It is Ready")
		expect(t, "capacity", cli.Fine, "![Ss]tale")
	}
	expectStale := func(t *testing.T) {
		t.Helper()
		for _, line := range []string{"explain node a", "explain pv pv-a", "explain pvc data", "explain pod db", "doctor"} {
			expect(t, line, cli.Found, "has no Ready pod", "stale", "!in good order")
		}
		for _, line := range []string{"status", "status a", "disks", "disks a"} {
			expect(t, line, cli.Fine, "^a .*[Ss]tale")
		}
		expect(t, "capacity --by-class", cli.Fine, "reports are stale.*: a\\.$")
		expect(t, "capacity -o custom-columns=STALE:.stale", cli.Fine, "^1$")
	}
	expectWell(t)

	t.Run("an agent that is not Ready, and then evicted", func(t *testing.T) {
		setStatus(pod, `{"conditions": [{"type": "Ready", "status": "False"}]}`)
		expectStale(t)
		must(t, c.Delete(ctx, pod, client.GracePeriodSeconds(0)))
		expectStale(t)
		add(agentPod, "a", "app: diskmaker-manager")
		expectWell(t)
	})
	t.Run("a decision about a volume whose agent is gone", func(t *testing.T) {
		setReport(`{"volumes": [{"name": "pv-b", "owner": {}, "device": "/dev/sda", "state": "Held", "hold": "11",
  "problem": {"code": "Held", "message": "it is held. To wipe it: kubectl annotate --overwrite node a volume.nodekit.dev/pv-b=wipe:11"}}],
  "disks": [{"path": "/dev/sdc", "reasons": [
    {"code": "NotBlank", "message": "it has data. To wipe it: kubectl annotate --overwrite node a volume.nodekit.dev/disk-0000000c=wipe:22"}]}]}`)
		lines := []string{"volume wipe pv-b --dry-run", "disk wipe a /dev/sdc --dry-run"}
		for _, line := range lines {
			expect(t, line, cli.Fine, "ALL DATA", "!Stale")
		}
		must(t, c.Delete(ctx, pod, client.GracePeriodSeconds(0)))
		for _, line := range lines {
			expect(t, line, cli.Fine, "ALL DATA", "Stale +its agent has no Ready pod")
		}
		add(agentPod, "a", "app: diskmaker-manager")
		setReport(`{"disks": [{"path": "/dev/sdb"}], "volumes": [{"name": "pv-a", "owner": {}, "device": "/dev/sdb", "state": "InUse"}]}`)
	})
	t.Run("an upgrade whose new pod never starts", func(t *testing.T) {
		expect(t, "version", cli.Fine, "!earlier")
		setStatus(operator, `{"replicas": 2}`)
		expect(t, "version", cli.Fine, `local-storage-operator +1/1 .*\(1 pod of an earlier revision remaining\)`)
		expect(t, "doctor", cli.Fine, `\[waiting\] operator: .*earlier revision`)
		setStatus(operator, `{"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}`)
		expect(t, "doctor", cli.Found, `\[problem\] operator: .*earlier revision`)
		setStatus(operator, rolledOut)
	})
	t.Run("a reader who may not see the agent's pod", func(t *testing.T) {
		add(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [
  {apiGroups: ["*"], resources: [nodes, persistentvolumes, nodestorages, storageclasses], verbs: [get, list]}]}`)
		add(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`)
		wreck{T: t}.await(func() bool {
			_, exit := run(t, nil, "explain pv pv-a --as reader")
			return exit != cli.Failed
		})
		expect(t, "explain pv pv-a --as reader", cli.Incomplete, "may not list pods")
		expect(t, "explain node a --as reader", cli.Incomplete, "present state is unknown", "!in order", "!in good order")
	})
	t.Run("a node under pressure", func(t *testing.T) {
		for _, condition := range []string{"PIDPressure", "MemoryPressure", "DiskPressure", "NetworkUnavailable"} {
			setStatus(node, `{"conditions": [{"type": "Ready", "status": "True"}, {"type": "`+condition+`", "status": "True"}]}`)
			for _, line := range []string{"explain node a", "explain pvc data", "explain pod db", "explain pod web", "doctor"} {
				expect(t, line, cli.Found, condition, "!(?s)has the condition.*has the condition")
			}
			expect(t, "status", cli.Fine, "^a .*"+condition)
		}
		setStatus(node, `{"conditions": [{"type": "Ready", "status": "True"}, {"type": "PIDPressure", "status": "False"}]}`)
		expectWell(t)
	})
	t.Run("a missing disk", func(t *testing.T) {
		for _, state := range []string{"Cleaning", "InUse"} {
			setReport(`{"volumes": [{"name": "pv-a", "owner": {}, "state": "` + state + `", "problem": {"code": "DiskMissing", "message": "it is missing"}}]}`)
			expect(t, "disks", cli.Fine, `\(missing\) +1Gi +Missing +pv-a`, "!"+state)
			expect(t, "status", cli.Fine, "1 missing", "!cleaning")
			expect(t, "doctor", cli.Found, "pv-a on a, of claim shop/data: DiskMissing")
		}
		setReport(`{"volumes": [{"name": "pv-a", "owner": {}, "device": "/dev/sdb", "state": "InUse", "problem": {"code": "NoStableIdentity", "message": "no serial"}}]}`)
		expect(t, "doctor", cli.Fine)
		setReport(`{"volumes": [{"name": "pv-a", "owner": {}, "device": "/dev/sdb", "state": "InUse"}]}`)
	})
	t.Run("a failing disk that has no volume", func(t *testing.T) {
		setReport(`{"disks": [{"path": "/dev/sda", "health": {"state": "Failing", "reason": "no spare blocks"}}]}`)
		expect(t, "doctor", cli.Found, "/dev/sda on a: no spare blocks")
		expect(t, "explain node a", cli.Found, "/dev/sda is failing")
		setReport(`{"disks": null}`)
	})
	t.Run("a path that reaches no disk", func(t *testing.T) {
		setReport(`{"owners": [{"kind": "LocalVolume", "name": "v", "volumes": 1, "held": 0, "problems": [{"code": "DeviceNotFound", "message": "/dev/sdz"}]}]}`)
		expect(t, "doctor", cli.Found, "LocalVolume/v on a: DeviceNotFound")
		setReport(`{"owners": null}`)
	})
	t.Run("the static provisioner's pod is gone", func(t *testing.T) {
		must(t, c.Delete(ctx, report))
		must(t, c.Patch(ctx, pv, patch(`{"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-a"}}}`)))
		expectStale(t)
		must(t, c.Patch(ctx, pod, patch(`{"metadata": {"labels": {"app": "local-volume-provisioner"}}}`)))
		expectWell(t)
	})
	t.Run("the static provisioner is uninstalled, and then run from a manifest of the user's own", func(t *testing.T) {
		must(t, c.DeleteAllOf(ctx, object("apps/v1", "DaemonSet", "", ""), client.InNamespace("nodekit"), client.MatchingLabels{"app.kubernetes.io/part-of": "nodekit"}))
		// Nothing says yet that nodekit has ever looked after the PV.
		expectWell(t)
		must(t, c.Patch(ctx, pv, patch(`{"metadata": {"annotations": {"nodekit.dev/disk-identity": "{}"}}}`)))
		expectStale(t)
		add(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: own, namespace: nodekit},
  spec: {selector: {matchExpressions: [{key: own, operator: Exists}]},
    template: {metadata: {labels: {own: a}}, spec: {containers: [{name: a, image: mirror.example/diskmaker}]}}}}`)
		expectStale(t)
		must(t, c.Patch(ctx, pod, patch(`{"metadata": {"labels": {"own": "a"}}}`)))
		expectWell(t)
	})
	t.Run("a claim on a deleted node", func(t *testing.T) {
		must(t, c.Delete(ctx, node))
		expect(t, "doctor", cli.Found, "stranded", "pv-a on a, of claim shop/data")
		must(t, c.Patch(ctx, pv, patch(`{"metadata": {"labels": {"nodekit.dev/lost": "waiting"}}}`)))
		expect(t, "doctor", cli.Found, "will be deleted", "pv-a on a, of claim shop/data")
		for _, line := range []string{"explain pvc data", "explain pv pv-a", "explain node a"} {
			expect(t, line, cli.Found, "Its release is due")
		}
	})
	t.Run("a NodeConfig that has failed", func(t *testing.T) {
		add(`{apiVersion: nodekit.dev/v1alpha1, kind: NodeConfig, metadata: {name: bad}, spec: {}, status: {conditions: [
  {type: Degraded, status: "True", reason: NodeFailed, message: rolled back, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`)
		expect(t, "doctor", cli.Found, "NodeConfig bad: NodeFailed")
	})
}
