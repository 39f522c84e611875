package cli_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

const notOff = "!may be switched off"

func podOn(t *testing.T, name, node, owner, volumes string) *unstructured.Unstructured {
	t.Helper()
	return passing(t, `{apiVersion: v1, kind: Pod, metadata: {name: %s, ownerReferences: [%s]}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: a, image: a}], volumes: [%s]}}`, name, owner, node, volumes)
}

func exists(t *testing.T, o *unstructured.Unstructured) bool {
	t.Helper()
	err := admin.Get(t.Context(), client.ObjectKeyFromObject(o), o.DeepCopy())
	must(t, client.IgnoreNotFound(err))
	return err == nil
}

func agentOn(t *testing.T, node, labels string) {
	t.Helper()
	amend(t, passing(t, agentPod, node, labels), "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]}")
}

func reportOn(t *testing.T, node, status string) *unstructured.Unstructured {
	t.Helper()
	return passing(t, `{apiVersion: nodekit.dev/v1alpha1, kind: NodeStorage, metadata: {name: %s, namespace: nodekit},
  status: {totals: {disks: 0, volumes: 0, cleaning: 0, held: 0, problems: 0}, %s}}`, node, status)
}

// idleNode is cordoned and has no pods, so that nothing delays its drain.
func idleNode(t *testing.T, name string) *unstructured.Unstructured {
	t.Helper()
	n := workingNode(t, name)
	amend(t, n, "spec: {unschedulable: true}")
	return n
}

// packRecord returns a record with these JSON fields, as an agent stores it.
func packRecord(t *testing.T, fields string) string {
	t.Helper()
	var packed bytes.Buffer
	w, body := gzip.NewWriter(&packed), `{"version":2,`+fields
	_, err := fmt.Fprintf(w, `%s,"checksum":"%x"}`, body, sha256.Sum256([]byte(body)))
	must(t, errors.Join(err, w.Close()))
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// setRecord gives a node the static provisioner's record, with these JSON fields.
func setRecord(t *testing.T, n *unstructured.Unstructured, fields string) {
	t.Helper()
	amend(t, n, "metadata: {annotations: {nodekit.dev/volume-record: %q}}", packRecord(t, fields))
}

// volumeRecord gives a node the record of the operator's agent, with these JSON fields.
func volumeRecord(t *testing.T, node, fields string) *unstructured.Unstructured {
	t.Helper()
	return passing(t, `{apiVersion: nodekit.dev/v1alpha1, kind: VolumeRecord, metadata: {name: nodekit.%s},
  spec: {nodeName: %[1]s, operatorNamespace: nodekit, record: %q}}`, node, packRecord(t, fields))
}

// sayErased runs the command by which a retirement has an administrator vouch for the disks.
func sayErased(t *testing.T, n *unstructured.Unstructured) {
	t.Helper()
	out, _ := run(t, nil, "node retire "+n.GetName())
	words := regexp.MustCompile(`(erased\.nodekit\.dev/\w+)=(\S+)`).FindAllStringSubmatch(out, -1)
	if words == nil {
		t.Fatalf("there is no such command in:\n%s", out)
	}
	for _, word := range words {
		amend(t, n, "metadata: {annotations: {%s: %s}}", word[1], word[2])
	}
}

const ofReplicaSet = "{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}"

func TestRetireANode(t *testing.T) {
	workingNode(t, "old")
	workingNode(t, "spare")
	agentOn(t, "old", "app: diskmaker-manager")
	report := reportOn(t, "old", "volumes: [{name: pv-small, owner: {}, device: /dev/sdb, state: InUse}]")
	record := volumeRecord(t, "old", `"volumes": [{"name": "pv-small", "state": "Used"}]`)
	sources := map[string]*unstructured.Unstructured{"small": freePV(t, "pv-small", "old", "1Gi"), "large": freePV(t, "pv-large", "old", "2Gi"), "late": freePV(t, "pv-late", "old", "1Gi")}
	claims := map[string]*unstructured.Unstructured{"small": bind(t, "small", sources["small"]), "large": bind(t, "large", sources["large"])}
	targets := map[string]*unstructured.Unstructured{"large": freePV(t, "to-large", "spare", "2Gi")}
	web, bare := podOn(t, "web", "old", ofReplicaSet, ""), podOn(t, "bare", "old", "", "")
	begin := func(b *background, claim string) *unstructured.Unstructured {
		m := b.created(t, "{claimName: "+claim+", targetNode: spare, keepSourceFor: 10m0s}")
		amend(t, m, "status: {phase: Copying, message: Copying %s., %s}", claim, ends("pv-"+claim, "old", "to-"+claim, "spare"))
		b.shows("Copying " + claim)
		return m
	}
	switchOver := func(claim string) {
		remove(t, claims[claim])
		keepSource(t, sources[claim], claim, "Delete")
		bind(t, claim, targets[claim])
	}

	// Each claim fits by itself, and the node's own free volume is no target.
	expect(t, "node retire old", cli.Found, "nothing was changed", "shop/small can't be moved .* no free volume", "!shop/large can't", "shop/bare has no controller")
	remove(t, bare)
	targets["small"] = freePV(t, "to-small", "spare", "1Gi")
	expect(t, "node retire node/old --dry-run", cli.Fine, "after 2 moves", `^shop/large +2Gi +spare +to-large\nshop/small +1Gi +spare +to-small`)
	if lifecycle.Retiring(node(t, "old")) || len(volumeMoves(t)) > 0 {
		t.Fatal("a refusal or a dry run changed something")
	}

	b := start(t, "node retire old")
	m := begin(b, "large")
	switchOver("large")
	amend(t, m, "status: {phase: Starting}")
	b.shows("^Starting")
	b.interrupt()
	b.exits(cli.Failed, "old is still retiring", "node retire old --undo")

	b = start(t, "node retire old")
	b.shows("Following VolumeMove large")
	if !lifecycle.Retiring(node(t, "old")) || len(volumeMoves(t)) != 1 {
		t.Fatal("the node is not retiring, or a second move began before the first was Completed")
	}
	amend(t, m, "status: {phase: Completed}")
	m = begin(b, "small")
	switchOver("small")
	amend(t, m, "status: {phase: Completed}")

	b.shows("yet to withdraw the free PV pv-late")
	targets["late"] = freePV(t, "to-late", "spare", "1Gi")
	claims["late"] = bind(t, "late", sources["late"])
	m = begin(b, "late")
	switchOver("late")
	amend(t, m, "status: {phase: Completed}")

	b.shows("^Waiting: the limit for retirements.*leaving is being emptied")
	if node(t, "old").Spec.Unschedulable || !exists(t, web) {
		t.Fatal("the node was drained while another was out of service")
	}
	leaving := object("v1", "Node", "", "leaving")
	amend(t, leaving, `metadata: {labels: {nodekit.dev/exclude-from-disruption-limits: "true"}}`)
	t.Cleanup(func() {
		must(t, admin.Patch(context.Background(), leaving, patch(`{"metadata": {"labels": {"nodekit.dev/exclude-from-disruption-limits": null}}}`)))
	})
	b.shows(`Evicted 1 pod\.\n(.*\n)*Waiting: The PV pv-small keeps the data .* until 2100`)
	for _, pv := range sources {
		remove(t, pv)
	}
	b.shows("yet to report the volume pv-small as clean")
	match(t, b.output(), notOff)
	amend(t, report, "status: {volumes: [{name: pv-small, owner: {}, device: /dev/sdb, state: Pending}]}")
	b.shows("yet to finish with the volume pv-small")
	amend(t, record, "spec: {record: %q}", packRecord(t, `"volumes": [{"name": "pv-small", "state": "Clean", "contents": "blank", "cleanedBy": "zeroed"}]`))
	b.exits(cli.Fine, "^Node old may be switched off", "kubectl delete node old$")
	if !node(t, "old").Spec.Unschedulable || exists(t, web) {
		t.Error("the node is not drained")
	}

	expect(t, "node retire old -o jsonpath={.outcome}", cli.Fine, "^Retired")
	expect(t, "node retire old --undo --dry-run", cli.Fine, "would no longer")
	expect(t, "node retire old --undo", cli.Fine, "is no longer retiring")
	expect(t, "status old", cli.Fine, "^old +Serving", "!Recovering|AtWork")
	if lifecycle.Retiring(node(t, "old")) {
		t.Error("the node is still retiring")
	}
}

func TestARetirementNamesTheDataThatRemains(t *testing.T) {
	t.Run("under the operator", func(t *testing.T) {
		idleNode(t, "old")
		agentOn(t, "old", "app: diskmaker-manager")
		const gone = "claimRef: {namespace: shop, name: gone, uid: u}}, status: {phase: Released}"
		amend(t, freePV(t, "pv-retained", "old", "1Gi"), "{spec: {persistentVolumeReclaimPolicy: Retain, %s}", gone)
		amend(t, freePV(t, "pv-delayed", "old", "1Gi"), "{spec: {%s}", gone)
		amend(t, freePV(t, "pv-reserved", "old", "1Gi"), "spec: {claimRef: {namespace: shop, name: future}}")
		amend(t, freePV(t, "pv-passed-on", "old", "1Gi"), "{metadata: {annotations: {nodekit.dev/used-by: u}}, spec: {persistentVolumeReclaimPolicy: Retain}}")
		keepSource(t, freePV(t, "pv-kept", "old", "1Gi"), "moved", "Retain")
		passing(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-lvm}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: topolvm.io, volumeHandle: a},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [old]}]}]}}}}`)
		reportOn(t, "old", fmt.Sprintf(`disks: [{path: /dev/sde, health: {state: Failing}}, {path: /dev/sdf, reasons: [{code: Forgotten, message: a}]}], volumes: [
  {name: pv-kept-back, owner: {}, device: /dev/sdc, state: Held, hold: aa11, problem: {code: Held, message: %q}},
  {name: pv-delayed, owner: {}, device: /dev/sdd, state: InUse, hold: aa11, problem: {code: CleanDelayed, message: %q}},
  {name: pv-failing, owner: {}, device: /dev/sde, state: Cleaning, problem: {code: CleanFailed, message: cleaning failed}}]`,
			"its PV vanished. To destroy it: kubectl annotate --overwrite node old volume.nodekit.dev/pv-kept-back=wipe:aa11", keptMessage))
		var patterns []string
		for _, line := range []string{
			"PV pv-retained: .*Retain keeps the data", "Volume pv-delayed keeps", "The PV pv-reserved is reserved", "The PV pv-passed-on is on offer", "The PV pv-kept keeps .*Retain",
			"The PV pv-lvm .*not nodekit's", "Volume pv-kept-back: its PV vanished", "Volume pv-failing: cleaning failed", "The disk /dev/sdf still has",
		} {
			patterns = append(patterns, `^\[problem\] `+line+`.*\n( +[-D].*\n)+ +kubectl `)
		}
		expect(t, "node retire old --dry-run", cli.Found, patterns...)
		expect(t, "node retire old", cli.Found, append(patterns, notOff, "^Do not switch old off", "volume wipe pv-kept-back", "volume wipe pv-delayed", "The disk is failing")...)
		expect(t, "node retire old --undo", cli.Fine, "that cordon stays")
	})
	t.Run("with a silent agent", func(t *testing.T) {
		amend(t, idleNode(t, "old"), "metadata: {labels: {nodekit.node-restriction.kubernetes.io/nodekit: surveyed}}")
		expect(t, "node retire old", cli.Found, notOff, "has made no report")
		reportOn(t, "old", "volumes: [{name: pv-clean, owner: {}, state: Pending}]")
		expect(t, "node retire old", cli.Found, notOff, "what it last reported is stale")
	})
	t.Run("with a pod that could run nowhere else", func(t *testing.T) {
		workingNode(t, "old")
		bind(t, "by-hand", borrowVolume(t, "pv-by-hand", "old", ""))
		pod := podOn(t, "db", "old", ofStatefulSet, "{name: a, persistentVolumeClaim: {claimName: by-hand}}")
		expect(t, "node retire old", cli.Found, notOff, "pv-by-hand .*not nodekit's", "could run nowhere else: shop/db")
		if !exists(t, pod) {
			t.Error("the pod was evicted")
		}
	})
	t.Run("after a move that fails", func(t *testing.T) {
		workingNode(t, "old")
		workingNode(t, "spare")
		bind(t, "cargo", freePV(t, "pv-a", "old", "1Gi"))
		freePV(t, "pv-b", "spare", "1Gi")
		b := start(t, "node retire old --keep-source-for 0s")
		amend(t, b.created(t, "{claimName: cargo, targetNode: spare, keepSourceFor: 0s}"), "status: {phase: Failed, message: It did not work.}")
		b.exits(cli.Found, notOff, "move of the claim shop/cargo has failed", "!cordoned")
		volumeMove(t, "incoming", "", "phase: Copying, %s", ends("pv-c", "spare", "pv-d", "old"))
		expect(t, "node retire old", cli.Found, "nothing was changed", "delete volumemove of-incoming")
	})
	t.Run("under the static provisioner", func(t *testing.T) {
		n := idleNode(t, "old")
		record := func(state string) {
			setRecord(t, n, fmt.Sprintf(`"volumes": [{"name": "local-pv-1", "path": "/mnt/static/a", "contents": "blank", "state": %q}]`, state))
		}
		record("Cleaning")
		expect(t, "node retire old", cli.Found, notOff, "provisioner is not running")
		agentOn(t, "old", "app: local-volume-provisioner")
		record("Held")
		expect(t, "node retire old", cli.Found, notOff, "holds the volume local-pv-1")
		amend(t, n, "metadata: {annotations: {nodekit.dev/volume-record: null}}")
		expect(t, "node retire old", cli.Incomplete, notOff, "no readable copy of its record")
		record("Cleaning")
		b := start(t, "node retire old")
		b.shows("yet to finish with the volume local-pv-1")
		record("Clean")
		b.exits(cli.Fine, "may be switched off")
	})
}

func TestARetirementGoesByTheAgentsRecord(t *testing.T) {
	const off = "may be switched off"
	// Each starts an agent on the node, and returns the function that sets its record.
	for name, startAgent := range map[string]func(*testing.T, *unstructured.Unstructured) func(string){
		"operator": func(t *testing.T, _ *unstructured.Unstructured) func(string) {
			agentOn(t, "old", "app: diskmaker-manager")
			reportOn(t, "old", "volumes: []")
			volumeRecord(t, "another", `"former": [{"volume": "pv-far"}]`)
			record := volumeRecord(t, "old", `"surveyed": true`)
			return func(fields string) { amend(t, record, "spec: {record: %q}", packRecord(t, fields)) }
		},
		"static": func(t *testing.T, n *unstructured.Unstructured) func(string) {
			agentOn(t, "old", "app: local-volume-provisioner")
			passing(t, `{apiVersion: nodekit.dev/v1alpha1, kind: VolumeRecord, metadata: {name: static-0a.old, labels: {nodekit.dev/static-provisioner: "true"}},
				spec: {nodeName: old, operatorNamespace: static-0a, record: %q}}`, packRecord(t, `"volumes": [{"name": "pv-x", "state": "Used"}]`))
			return func(fields string) { setRecord(t, n, fields) }
		},
	} {
		story := func(title string, tell func(t *testing.T, n *unstructured.Unstructured, record func(string))) {
			t.Run(name+"/"+title, func(t *testing.T) {
				n := idleNode(t, "old")
				tell(t, n, startAgent(t, n))
			})
		}
		story("a forgotten volume", func(t *testing.T, n *unstructured.Unstructured, record func(string)) {
			record(`"former": [{"volume": "pv-a", "identity": {"wwid": "naa.1"}}]`)
			expect(t, "node retire old", cli.Found, notOff, "pv-a .*naa.1", "!pv-far")
			sayErased(t, n)
			expect(t, "node retire old", cli.Fine, off)
			record(`"former": [{"volume": "pv-a", "identity": {"wwid": "naa.1"}}, {"volume": "pv-a", "identity": {"wwid": "naa.2"}}]`)
			expect(t, "node retire old", cli.Found, notOff, "naa.2", "!naa.1")
			expect(t, "node retire old --undo", cli.Fine)
			expect(t, "node retire old", cli.Found, notOff, "naa.1")
		})
		story("a volume with data that was withdrawn before the first run", func(t *testing.T, n *unstructured.Unstructured, record func(string)) {
			const withdrawn = `"volumes": [{"name": "pv-a", "path": "/mnt/a", "state": "Clean", "contents": %q, "nonce": %q}]`
			for _, contents := range []string{"", "unsampled", "0123abcd"} {
				record(fmt.Sprintf(withdrawn, contents, "1"))
				expect(t, "node retire old", cli.Found, notOff, "pv-a at /mnt/a")
			}
			sayErased(t, n)
			expect(t, "node retire old", cli.Fine, off)
			// The disk is taken out, and later it is put back and offered again.
			record(`"former": [{"volume": "pv-a", "nonce": "1"}]`)
			expect(t, "node retire old", cli.Fine, off)
			record(fmt.Sprintf(withdrawn, "0123abcd", "2"))
			expect(t, "node retire old", cli.Found, notOff)
		})
		story("a volume with data that is no longer selected", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			record(`"former": [{"volume": "pv-a", "cleaned": "preloaded", "identity": {"shape": "directory", "serial": "S1", "root": "/a"}}]`)
			expect(t, "node retire old", cli.Found, notOff, "pv-a .*directory /a .*S1")
		})
		story("a volume with data that is still on offer", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			pv := freePV(t, "pv-a", "old", "1Gi")
			record(`"volumes": [{"name": "pv-a", "state": "Offered", "contents": "0123abcd"}]`)
			expect(t, "node retire old --dry-run", cli.Found, "pv-a .*not known to be blank")
			amend(t, pv, "spec: {claimRef: {namespace: shop, name: future}}")
			expect(t, "node retire old --dry-run", cli.Found, "pv-a is reserved", "!erase")
		})
		story("another node's volume", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			record(`"former": [{"volume": "pv-a", "elsewhere": true}]`)
			expect(t, "node retire old", cli.Found, notOff, "another node's volume pv-a", "!erase each")
		})
		story("a disk whose PV was made by hand, and has gone", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			record(`"volumes": [{"name": "foreign-1", "state": "Held", "foreignPV": "pv-by-hand"}]`)
			expect(t, "node retire old", cli.Found, notOff, "holds the volume foreign-1")
			borrowVolume(t, "pv-by-hand", "old", "")
			expect(t, "node retire old", cli.Found, "not nodekit's", "!foreign-1")
		})
		story("disks that are blank or cleaned", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			record(`"volumes": [{"name": "pv-a", "state": "Clean", "contents": "blank"}, {"name": "pv-b", "state": "Clean", "contents": "0123abcd", "cleanedBy": "ran shred"}],
  "former": [{"volume": "pv-c", "cleaned": "blank"}, {"volume": "pv-d", "cleaned": "0123abcd"}, {"volume": "pv-e", "leftBlank": true}]`)
			expect(t, "node retire old", cli.Fine, off)
		})
		story("a record that the agent would refuse", func(t *testing.T, _ *unstructured.Unstructured, record func(string)) {
			record(`"volumes": [{"name": "pv-a", "state": "Clea", "contents": "blank"}]`)
			expect(t, "node retire old", cli.Incomplete, notOff, "no readable copy of its record")
		})
	}
	t.Run("after the operator has taken its agent away", func(t *testing.T) {
		idleNode(t, "old")
		record := volumeRecord(t, "old", `"volumes": [{"name": "pv-a", "state": "Held"}], "former": [{"volume": "pv-b"}]`)
		expect(t, "node retire old", cli.Found, notOff, "not running on old, and last recorded the volume pv-a as Held", "delete volumerecord nodekit.old$", "pv-b")
		amend(t, record, "spec: {record: %q}", packRecord(t, `"former": [{"volume": "pv-b", "cleaned": "blank"}]`))
		expect(t, "node retire old", cli.Fine, off)
	})
	t.Run("with an agent that keeps no VolumeRecord", func(t *testing.T) {
		idleNode(t, "old")
		agentOn(t, "old", "app: diskmaker-manager")
		report := reportOn(t, "old", "volumes: [{name: pv-a, owner: {}, state: Pending}]")
		expect(t, "node retire old", cli.Incomplete, notOff, "no readable copy of its record")
		stale := volumeRecord(t, "old", `"former": [{"volume": "pv-b", "cleaned": "blank"}]`)
		expect(t, "node retire old", cli.Incomplete, notOff, "lacks the volume pv-a")
		remove(t, stale)
		// An agent that has never had a volume keeps none either.
		amend(t, report, "status: {volumes: []}")
		expect(t, "node retire old", cli.Fine, off)
	})
	t.Run("without the right to read VolumeRecords", func(t *testing.T) {
		idleNode(t, "old")
		blind := blindToMoves(t)
		expect(t, "node retire old"+blind, cli.Failed, notOff, "may not list volumerecords")
		expect(t, "doctor -o wide"+blind, cli.Found, "for node retire.*volumerecords")
	})
}
