package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/internal/testapi"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

// borrow creates an object that goes when the test ends.
func borrow(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	manifest, o := fmt.Appendf(nil, format, args...), &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(manifest, o))
	must(t, testapi.Create(admin, "shop", manifest))
	t.Cleanup(func() {
		must(t, admin.Patch(context.Background(), o, patch(`{"metadata": {"finalizers": null}}`)))
		must(t, admin.Delete(context.Background(), o))
	})
	return o
}

func borrowNode(t *testing.T, name, hostname string) *unstructured.Unstructured {
	t.Helper()
	return borrow(t, `{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %s}}}`, name, hostname)
}

func borrowVolume(t *testing.T, name, host, labels string) *unstructured.Unstructured {
	t.Helper()
	return borrow(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s, labels: {%s}},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /mnt/%[1]s},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[3]s]}]}]}}}}`, name, labels, host)
}

// borrowReport makes a report of one volume, with the labels that its agent would give it, and that agent's pod.
func borrowReport(t *testing.T, node, volume, state string) *unstructured.Unstructured {
	t.Helper()
	borrowAgent(t, node, "app: diskmaker-manager")
	return borrow(t, `{apiVersion: nodekit.dev/v1alpha1, kind: NodeStorage,
  metadata: {name: %s, namespace: nodekit, labels: {nodekit.dev/volumes-labelled: "true", volume.nodekit.dev/%[2]s: ""}},
  status: {totals: {disks: 1, volumes: 1, cleaning: 0, held: 0, problems: 0}, volumes: [{name: %[2]s, owner: {}, device: /dev/sdb, state: %[3]s}]}}`, node, volume, state)
}

func TestACommandAboutOneObjectReadsNoOtherNode(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	must(t, err)
	proxy, err := nodes.NewProxy(config)
	must(t, err)
	defer proxy.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, writeKubeconfig(proxy.Config, kubeconfig))
	t.Setenv("KUBECONFIG", kubeconfig)

	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: shop},
  spec: {volumeName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	borrow(t, claim, "near", "pv-bound")
	job := borrow(t, `{apiVersion: ctl.example.com/v1, kind: DaemonJob, metadata: {name: wide, namespace: shop}, spec: {template: {spec: {containers: [{name: a, image: a}]}}}}`)
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(job), job))
	// Each of another node's objects is larger than all that a command should read.
	const padding = 200_000
	for _, o := range []*unstructured.Unstructured{
		borrowNode(t, "far", "far"),
		borrowVolume(t, "pv-far", "far", "kubernetes.io/hostname: far"),
		borrowReport(t, "far", "pv-far", "Available"),
		object("v1", "Pod", "nodekit", "agent-far"),
		borrow(t, claim, "far", "pv-far"),
		borrow(t, `{apiVersion: nodekit.dev/v1alpha1, kind: NodeConfigState, metadata: {name: far}, spec: {nodeUID: u}}`),
		borrow(t, `{apiVersion: nodekit.dev/v1alpha1, kind: DaemonJobResult, metadata: {name: wide-far, namespace: shop},
  spec: {job: wide, jobUID: %s, node: far, nodeUID: u, pod: p}, status: {phase: Succeeded}}`, job.GetUID()),
		borrow(t, `{apiVersion: local.storage.openshift.io/v1alpha1, kind: LocalVolumeDiscoveryResult, metadata: {name: discovery-result-far, namespace: nodekit}, spec: {nodeName: far}}`),
		borrow(t, `{apiVersion: v1, kind: Event, metadata: {name: far, namespace: default}, involvedObject: {kind: PersistentVolume, name: pv-far}}`),
	} {
		must(t, admin.Patch(t.Context(), o, patch(`{"metadata": {"annotations": {"padding": "`+strings.Repeat("x", padding)+`"}}}`)))
	}

	for line, want := range map[string]string{
		"status serving":                           "1 used, 1 free, 1 held",
		"status gone joining":                      "1 lost",
		"disks serving":                            "pv-held",
		"explain node serving":                     "pv-bound is InUse",
		"explain node gone":                        "pv-lost",
		"explain pv pv-free":                       "at /dev/sdb on node serving",
		"explain pv pv-held":                       "Node serving keeps its record",
		"explain pv pv-lost":                       "lost with node gone",
		"explain pvc near":                         "belongs to another claim",
		"volume wipe pv-held --dry-run":            "ALL DATA on /dev/sdd",
		"volume restore near --dry-run":            "pv-bound is not a local volume of nodekit",
		"disk wipe serving /dev/sdf --dry-run":     "ALL DATA on /dev/sdf",
		"config diff --node serving":               "maxPods: 250",
		"job logs wide --node serving":             "no result for serving",
		"job retry wide --node absent":             "there is no node absent",
		"reboot absent":                            `there is no node "absent"`,
		"__complete disk wipe serving /dev/sdf":    "^/dev/sdf$",
		"status a/b " + strings.Repeat("x", 300):   `there is no node "a/b"`,
		"explain pv a,b" + strings.Repeat("x", 80): "there is no PV",
	} {
		proxy.Reset()
		out, _ := run(t, nil, line)
		match(t, out, want)
		if proxy.Bytes() > padding {
			t.Errorf("%s read %d bytes", line, proxy.Bytes())
		}
	}
	proxy.Reset()
	expect(t, "status far", cli.Fine, "^far ")
	if proxy.Bytes() < padding {
		t.Errorf("reading the large objects counted as only %d bytes", proxy.Bytes())
	}
}

func TestANamedNodeHasTheRowsThatTheWholeTableGivesIt(t *testing.T) {
	const operators = "storage.openshift.com/owner-namespace: nodekit, kubernetes.io/hostname: "
	borrowNode(t, "ip-1.internal", "ip-1")
	borrowVolume(t, "by-label", "ip-1", "kubernetes.io/hostname: ip-1")
	borrowVolume(t, "by-no-label", "ip-1", "")
	borrowVolume(t, "by-node-name", "ip-1.internal", "")
	borrowVolume(t, "by-operators-label", "ip-1", "kubernetes.io/hostname: serving, host.nodekit.dev/ip-1: uid")
	borrowVolume(t, "by-report", "ip-1", "kubernetes.io/hostname: wrong")
	borrowReport(t, "ip-1.internal", "by-report", "Available")
	// One Node's name is another's hostname.
	borrowNode(t, "first", "elsewhere")
	borrowNode(t, "second", "first")
	borrowVolume(t, "of-second", "first", "kubernetes.io/hostname: first")
	// A machine has joined again under a new name.
	borrowNode(t, "renamed", "renamed")
	borrowVolume(t, "moved", "former", operators+"former")
	borrowVolume(t, "left", "former", operators+"former")
	borrowReport(t, "renamed", "moved", "Cleaning")

	rows := func(line, node string) []map[string]any {
		var document struct{ Nodes, Disks []map[string]any }
		out, _ := run(t, nil, line+" -o json")
		if err := json.Unmarshal([]byte(out), &document); err != nil {
			t.Fatalf("%s: %v:\n%s", line, err, out)
		}
		return slices.DeleteFunc(append(document.Nodes, document.Disks...), func(row map[string]any) bool { return row["name"] != node && row["node"] != node })
	}
	for _, node := range []string{"serving", "gone", "ip-1.internal", "first", "second", "renamed", "former"} {
		for _, table := range []string{"status", "disks"} {
			if diff := cmp.Diff(rows(table, node), rows(table+" "+node, node), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%s %s (-whole +named):\n%s", table, node, diff)
			}
		}
	}
	expect(t, "status ip-1", cli.Failed, `no node "ip-1"`)
	expect(t, "explain node ip-1.internal", cli.Found, "5 volumes in good order")
	expect(t, "explain pv by-no-label", cli.Found, "on node ip-1.internal", "!lost")
	expect(t, "explain pv moved", cli.Fine, "on node renamed", "being cleaned")
}

func TestAVolumeThatTwoNodesReportGetsNoDecision(t *testing.T) {
	borrowReport(t, "twin", "pv-held", "Held")
	expect(t, "volume wipe pv-held --yes", cli.Failed, "both serving and twin report")
}
