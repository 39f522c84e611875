package charttest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// object parses a manifest. The server ignores the namespace of a kind that has none.
func object(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	o := parse(t, []byte(manifest))[0]
	o.SetNamespace(confined)
	return o
}

func manifest(apiVersion, kind, metadata, more string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, metadata, more)
}

func node(name, hostname string) string {
	return manifest("v1", "Node", name+", labels: {kubernetes.io/hostname: "+hostname+"}",
		"spec: {podCIDR: 10.0.0.0/24, taints: [{key: starting, effect: NoSchedule}, {key: node.kubernetes.io/not-ready, effect: NoSchedule}]}")
}

func pod(name, node, account string) string {
	return manifest("v1", "Pod", name, fmt.Sprintf("spec: {nodeName: %s, serviceAccountName: %s, containers: [{name: c, image: i}]}", node, account))
}

const differs = ", labels: {nodekit.dev/hostname-differs: 'true'}"

// inTable has a PV checked against a HostnameTable. Table 0 has the Node renamed, table 1 is empty, and the others are missing.
func inTable(table string) string {
	return ", labels: {nodekit.dev/hostname-differs: 'true', hostname-table.nodekit.dev/" + confined + ": '" + table + "'}"
}

func pv(metadata, provisioner, hostnames string) string {
	return manifest("v1", "PersistentVolume", metadata+", annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-"+provisioner+"}",
		`spec: {storageClassName: fast, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /mnt/fast/a},
nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [`+hostnames+`]}]}]}}}`)
}

func event(name, host, aboutKind, about string) string {
	return manifest("v1", "Event", name, fmt.Sprintf("source: {host: %s}, involvedObject: {kind: %s, name: %s, namespace: %s}", host, aboutKind, about, confined))
}

func job(name, podSpec string) string {
	return manifest("batch/v1", "Job", name, "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, env: [{name: A, value: b}]}], "+podSpec+"}}}")
}

func link(name, node string) string {
	return manifest("local.storage.openshift.io/v1", "LocalVolumeDeviceLink", name, "spec: {persistentVolumeName: "+name+", nodeName: "+node+"}")
}

func result(name, node string) string {
	return manifest("local.storage.openshift.io/v1alpha1", "LocalVolumeDiscoveryResult", "discovery-result-"+name, "spec: {nodeName: "+node+"}")
}

func report(node string) string { return manifest("nodekit.dev/v1alpha1", "NodeStorage", node, "") }

func record(name, node string) string {
	return manifest("nodekit.dev/v1alpha1", "VolumeRecord", name, "spec: {operatorNamespace: storage, record: x, nodeName: "+node+"}")
}

func state(node string) string {
	return manifest("nodekit.dev/v1alpha1", "NodeConfigState", node, "spec: {nodeUID: u}")
}

func maintenanceState(node string) string {
	return manifest("nodekit.dev/v1alpha1", "MaintenanceState", node, "spec: {nodeUID: u}")
}

func with(manifest, before, after string) string { return strings.Replace(manifest, before, after, 1) }

// longName leaves no room for a namespace in the name of its record.
var longName = strings.Repeat("n.", 124) + "n"

// Node n1's name begins n10's. The node named renamed has another hostname, and thief has taken n10's.
var (
	n1, n10  = node("n1", "n1"), node("n10", "n10")
	mine     = pv("mine", "n1", "n1")
	theirs   = pv("theirs", "n10", "n10")
	adopted  = pv("adopted", "renamed-6f1c5f2e-8a53-4d0b-9a1e-0c2b7d9e4f10", "host")
	handmade = with(pv("handmade", "x", "n1"), "pv.kubernetes.io/provisioned-by", "note")
	oneMore  = with(pv("new", "n1", "n1"), "]}]}]", "]}]}, {matchExpressions: [{key: rack, operator: Exists}]}]")

	asAgent          = "serviceAccountName: " + static + ", volumes: [{name: dev, hostPath: {path: /dev}}], nodeName: "
	newJob           = job("cleanup-new", asAgent+"n1")
	myJob, theirJob  = job("cleanup-mine", asAgent+"n1"), job("cleanup-theirs", asAgent+"n10")
	oldJob           = job("cleanup-old", "nodeSelector: {kubernetes.io/hostname: n1}")
	myPod, theirPod  = pod("mine", "n1", "default"), pod("theirs", "n10", "default")
	myEvent, another = event("mine", "n1", "Pod", "p"), event("theirs", "n10", "Pod", "p")

	existing = []string{
		n1, n10, node("renamed", "host"), node("thief", "n10"), mine, theirs, adopted, handmade, myJob, theirJob, oldJob, myPod, theirPod, myEvent, another,
		link("mine", "n1"), link("theirs", "n10"), result("n1", "n1"), result("n10", "n10"), report("n1"), report("n10"), state("n1"), state("n10"),
		maintenanceState("n1"), maintenanceState("n10"),
		record("storage.n1", "n1"), record("storage.n10", "n10"), node(longName, "long"),
		manifest("nodekit.dev/v1alpha1", "HostnameTable", "'0'", "nodes: {host: renamed, unseen: renamed}"), manifest("nodekit.dev/v1alpha1", "HostnameTable", "'1'", ""),
	}
)

type caller struct{ account, node string }

type attempt struct {
	name  string
	write write
	// refusal has words of the refusal, and is empty for a write that is allowed.
	refusal string
}

type policyCase struct {
	caller
	attempt
}

func by(account, node string, attempts ...attempt) (cases []policyCase) {
	for _, a := range attempts {
		cases = append(cases, policyCase{caller{account, node}, a})
	}
	return cases
}

const (
	annotate    = `{"metadata": {"annotations": {"nodekit.dev/volume-record": "x"}}}`
	stamp       = `{"metadata": {"labels": {"kubernetes.io/hostname": "host"}, "finalizers": ["storage.openshift.com/lso-symlink-deleter"]}}`
	relabel     = `{"metadata": {"labels": {"node-restriction.kubernetes.io/trusted": "true"}}}`
	keepsTaints = `{"key": "starting", "effect": "NoSchedule"}, {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}`

	notItsPV     = "provisioned by it"
	notPinned    = "pinned to its hostname"
	notItsName   = "object that has its name"
	notItsJob    = "Jobs that run on it"
	notPlain     = "nothing but host paths"
	notItsRecord = "its own volume record"
	notInTable   = "HostnameTable that has its hostname"
	noNode       = "names no node"
)

var checked = map[string]string{"nodekit.dev/eviction": "nth"}

func volumeCases(account string) []policyCase {
	return slices.Concat(
		by(account, "n1",
			attempt{"publish", create(pv("new", "n1", "n1")), ""},
			attempt{"stamp", patch(mine, stamp), ""},
			attempt{"withdraw", remove(mine), ""},
			attempt{"another's PV", remove(theirs), notItsPV},
			attempt{"stamp another's PV", patch(theirs, stamp), notItsPV},
			attempt{"a PV made by hand", remove(handmade), notItsPV},
			attempt{"take a PV over", patch(theirs, `{"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-n1"}}}`), notItsPV},
			attempt{"give a PV away", patch(mine, `{"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-n10"}}}`), notItsPV},
			attempt{"publish in another's name", create(pv("new", "n10", "n1")), notItsPV},
			attempt{"publish a host path", create(with(pv("new", "n1", "n1"), "local:", "hostPath:")), notItsPV},
			attempt{"publish on another node", create(pv("new", "n1", "n10")), notPinned},
			attempt{"publish on two nodes", create(pv("new", "n1", "n1, n10")), notPinned},
			attempt{"publish on all other nodes", create(with(pv("new", "n1", "n1"), "In,", "NotIn,")), notPinned},
			attempt{"publish for a chosen claim", create(with(pv("new", "n1", "n1"), "spec: {", "spec: {claimRef: {namespace: a, name: b}, ")), notPinned},
			attempt{"point a PV at a claim", patch(mine, `{"spec": {"claimRef": {"namespace": "a", "name": "b"}}}`), "spec of a PV"},
			attempt{"share a PV", create(oneMore), "class that has a selector"},
			attempt{"another's hostname", create(pv("new"+differs, "n1", "host")), "hostname that its Node has"},
			attempt{"nobody's hostname", create(pv("new"+differs, "n1", "absent")), "hostname that its Node has"},
			attempt{"another's hostname, by its table", create(pv("new"+inTable("0"), "n1", "host")), notInTable},
			attempt{"a hostname that the table lacks", create(pv("new"+inTable("0"), "n1", "n10")), notInTable},
			attempt{"an empty table", create(pv("new"+inTable("1"), "n1", "n10")), notInTable},
			attempt{"a table that has no binding", create(pv("new"+inTable("8"), "n1", "host")), "hostname that its Node has"},
			attempt{"repeat an event", patch(myEvent, `{"count": 2}`), ""},
			attempt{"take an event over", patch(another, `{"source": {"host": "n1"}}`), "events that come from it"},
		),
		by(account, "renamed",
			attempt{"publish under a hostname", create(pv("new"+differs, "renamed", "host")), ""},
			attempt{"publish by a table", create(pv("new"+inTable("0"), "renamed", "host")), ""},
			attempt{"a table spares the look through the Nodes", create(pv("new"+inTable("0"), "renamed", "unseen")), ""},
			attempt{"avoid the look-up", create(pv("new", "renamed", "n10")), notPinned},
			attempt{"adopt a PV with no label", patch(adopted, stamp), ""},
			attempt{"withdraw an adopted PV", remove(adopted), ""},
		),
		by(account, "thief", attempt{"a hostname that two Nodes have", create(pv("new"+differs, "thief", "n10")), "of Node n10"}),
		by(account, "", attempt{"no node", remove(mine), noNode}),
		eventCases(account),
	)
}

func eventCases(account string) []policyCase {
	return by(account, "n1",
		attempt{"an event", create(event("new", "n1", "Node", "n1")), ""},
		attempt{"an event from another node", create(event("new", "n10", "Pod", "p")), "events that come from it"},
		attempt{"an event about another node", create(event("new", "n1", "Node", "n10")), "events that come from it"},
	)
}

var policyCases = slices.Concat(
	volumeCases(diskmaker),
	by(diskmaker, "n1",
		attempt{"report", update(report("n1"), "{}"), ""},
		attempt{"another's report", update(report("n10"), "{}"), notItsName},
		attempt{"another's first report", create(report("renamed")), notItsName},
		attempt{"remember", update(record("storage.n1", "n1"), "{}"), ""},
		attempt{"remove its record", remove(record("storage.n1", "n1")), ""},
		attempt{"change another's record", update(record("storage.n10", "n10"), "{}"), notItsRecord},
		attempt{"take a record over", update(record("storage.n10", "n10"), `{"spec": {"nodeName": "n1"}}`), notItsRecord},
		attempt{"remove another's record", remove(record("storage.n10", "n10")), notItsRecord},
		attempt{"take the name of another's record", create(record("storage.renamed", "n1")), notItsRecord},
		attempt{"a record in another's name", create(record("storage.renamed", "renamed")), notItsRecord},
		attempt{"make a link", create(link("new", "n1")), ""},
		attempt{"describe a link", updateStatus(link("mine", "n1")), ""},
		attempt{"remove a link", remove(link("mine", "n1")), ""},
		attempt{"make another's link", create(link("new", "n10")), "device links"},
		attempt{"describe another's link", updateStatus(link("theirs", "n10")), "device links"},
		attempt{"remove another's link", remove(link("theirs", "n10")), "device links"},
		attempt{"list disks", updateStatus(result("n1", "n1")), ""},
		attempt{"list another's disks", updateStatus(result("n10", "n10")), "discovery result"},
		attempt{"take the name of another's result", create(result("renamed", "n1")), "discovery result"},
	),
	by(diskmaker, "renamed",
		attempt{"first report", create(report("renamed")), ""},
		attempt{"first result", create(result("renamed", "renamed")), ""},
		attempt{"first record", create(record("storage.renamed", "renamed")), ""},
	),
	by(diskmaker, longName,
		attempt{"a record named by a hash", create(record("storage-"+strings.Repeat("n-", 106)+"-0123", longName)), ""},
		attempt{"take the name of a shorter node's record", create(record("storage."+longName[:241], longName)), notItsRecord},
	),

	volumeCases(static),
	by(static, "n1",
		attempt{"share a PV of a class with a selector", create(with(oneMore, "fast,", "shared,")), ""},
		attempt{"record", update(n1, annotate), ""},
		attempt{"note a held volume", update(n1, `{"metadata": {"annotations": {"nodekit.dev/volumes-held-by": "static-0a"}}}`), ""},
		attempt{"warn of its data", create(with(record("static-0a.n1", "n1"), "operatorNamespace: storage", "operatorNamespace: static-0a")), ""},
		attempt{"remove another's record", remove(record("storage.n10", "n10")), notItsRecord},
		attempt{"remove the start-up taint", update(n1, `{"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}}`), ""},
		attempt{"another's record", update(n10, annotate), notItsName},
		attempt{"remove every taint", update(n1, `{"spec": {"taints": null}}`), "only its record"},
		attempt{"label", update(n1, relabel), "only its record"},
		attempt{"remove a label", update(n1, `{"metadata": {"labels": null}}`), "only its record"},
		attempt{"decide", update(n1, `{"metadata": {"annotations": {"volume.nodekit.dev/a": "wipe:1"}}}`), "only its record"},
		attempt{"cordon", update(n1, `{"spec": {"unschedulable": true}}`), "only its record"},
		attempt{"have the Node collected", update(n1, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x"}]}}`), "only its record"},
		attempt{"make a Job", create(newJob), ""},
		attempt{"note a Job's failure", patch(myJob, annotate), ""},
		attempt{"remove a Job", remove(myJob), ""},
		attempt{"remove the replaced tool's Job", remove(oldJob), ""},
		attempt{"a Job on another node", create(job("cleanup-new", asAgent+"n10")), notItsJob},
		attempt{"a Job on any node", create(with(oldJob, "cleanup-old", "cleanup-new")), notItsJob},
		attempt{"remove another's Job", remove(theirJob), notItsJob},
		attempt{"change a Job", patch(myJob, `{"spec": {"parallelism": 9}}`), notItsJob},
		attempt{"a Job as the operator", create(with(newJob, static, "local-storage-operator")), notPlain},
		attempt{"a Job that mounts a Secret", create(with(newJob, "hostPath: {path: /dev}", "secret: {secretName: s}")), notPlain},
		attempt{"a Job that reads a Secret", create(with(newJob, "value: b", "valueFrom: {secretKeyRef: {name: s, key: k}}")), notPlain},
	),

	by(nodecfg, "n1",
		attempt{"report", patchStatus(state("n1")), ""},
		attempt{"another's report", patchStatus(state("n10")), notItsName},
		attempt{"answer a Maintenance", patchStatus(maintenanceState("n1")), ""},
		attempt{"ask for another's reboot", patchStatus(maintenanceState("n10")), notItsName},
	),
	by(nodecfg, "", attempt{"no node", patchStatus(state("n1")), noNode}),

	eventCases(nth),
	by(nth, "n1",
		attempt{"cordon", patch(n1, `{
			"metadata": {"labels": {"aws-node-termination-handler/event-id": "e"}, "annotations": {"cordon.nodekit.dev/nth": "spot"}},
			"spec": {"unschedulable": true, "taints": [`+keepsTaints+`, {"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}]}}`), ""},
		attempt{"cordon on another cloud", patch(n1, `{"metadata": {"labels": {"nth.nodekit.dev/event-id": "e", "nth.nodekit.dev/action": "a", "nth.nodekit.dev/action-time": "1"}},
			"spec": {"taints": [`+keepsTaints+`, {"key": "nth.nodekit.dev/preemption", "effect": "NoSchedule"}, {"key": "nth.nodekit.dev/maintenance", "effect": "NoSchedule"},
				{"key": "nth.nodekit.dev/pause", "effect": "NoSchedule"}, {"key": "nth.nodekit.dev/termination", "effect": "NoSchedule"}]}}`), ""},
		attempt{"cordon another node", patch(n10, `{"spec": {"unschedulable": true}}`), notItsName},
		attempt{"label", patch(n1, relabel), "only the cordon"},
		attempt{"add a taint", patch(n1, `{"spec": {"taints": [`+keepsTaints+`, {"key": "other", "effect": "NoSchedule"}]}}`), "only the cordon"},
		attempt{"remove every taint", patch(n1, `{"spec": {"taints": null}}`), "only the cordon"},
		attempt{"the provisioner's record", patch(n1, annotate), "only the cordon"},
		attempt{"evict", evict("mine", checked), ""},
		attempt{"evict another's pod", evict("theirs", checked), "evict only its own pods"},
		attempt{"avoid the look-up", evict("theirs", nil), "evictions with the label"},
		attempt{"delete a pod", remove(myPod), ""},
		attempt{"delete another's pod", remove(theirPod), "delete only its own pods"},
	),
	by(nth, "", attempt{"no node", remove(myPod), noNode}),
)
