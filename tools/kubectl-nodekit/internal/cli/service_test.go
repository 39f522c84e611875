package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

// lasting creates an object that goes when the test ends, and returns its UID.
func lasting(t *testing.T, manifest string, args ...any) types.UID {
	t.Helper()
	create(t, manifest, args...)
	o := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(fmt.Appendf(nil, manifest, args...), o))
	must(t, admin.Patch(t.Context(), o, patch("{}")))
	t.Cleanup(func() { must(t, admin.Delete(context.Background(), o)) })
	return o.GetUID()
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

// addNode makes a node that has been Ready, or not, for an hour.
func addNode(t *testing.T, name, labels, ready string) types.UID {
	t.Helper()
	return lasting(t, `{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {conditions: [{type: Ready, status: %q, lastTransitionTime: %q}]}}`,
		name, labels, ready, ago(time.Hour))
}

// addSlot makes a Ready node, and its slot.
func addSlot(t *testing.T, name, record string) {
	t.Helper()
	lasting(t, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: slot-%[1]s, namespace: nodekit, labels: {nodekit.dev/disruption: slot},
  ownerReferences: [{apiVersion: v1, kind: Node, name: %[1]s, uid: %[2]q}], annotations: {nodekit.dev/disruption.v1: '{"node": "%[1]s", "nodeUID": %[2]q,
    "holder": {"kind": "NodeConfig", "name": "tuning"}, %[3]s}'}}}`, name, addNode(t, name, "", "True"), record)
}

func TestASlotWhoseControllerHasStoppedIsAProblem(t *testing.T) {
	addSlot(t, "left", fmt.Sprintf(`"since": %q, "unattended": true`, ago(10*time.Minute)))
	// No other component has marked this one. The later holder replaces addSlot's.
	addSlot(t, "unmarked", fmt.Sprintf(`"since": %q, "holder": {"kind": "the termination handler", "name": "sqs-1"}`, ago(time.Minute)))
	addSlot(t, "working", fmt.Sprintf(`"since": %q`, ago(time.Minute)))

	expect(t, "explain node left", cli.Found, `problem\] Out of service`, "controller has stopped", "kubectl -n nodekit delete lease slot-left")
	expect(t, "doctor", cli.Found, `problem\] The slot of left is held by NodeConfig tuning, but its controller has stopped`, "kubectl -n nodekit delete lease slot-left",
		`problem\] The slot of unmarked is held by the termination handler sqs-1, but nth has no Deployment`, "kubectl -n nodekit delete lease slot-unmarked", "!slot-working")
}

func TestNodesOutOfService(t *testing.T) {
	addSlot(t, "busy", fmt.Sprintf(`"since": %q`, ago(time.Hour)))
	addSlot(t, "mending", fmt.Sprintf(`"since": %q, "released": %q, "waitingFor": "shop/db-0 is not Ready"`, ago(time.Hour), ago(time.Minute)))
	addNode(t, "dead", "", "False")
	addNode(t, "given-up", "nodekit.dev/exclude-from-disruption-limits: 'true'", "False")

	expect(t, "explain node busy", cli.Fine, "counts as out of service", "busy is held by NodeConfig tuning", "kubectl -n nodekit delete lease slot-busy")
	expect(t, "explain node mending", cli.Fine, `recovering from NodeConfig tuning \(shop/db-0 is not Ready\)`, "!Do:")
	expect(t, "explain node dead", cli.Found, `problem\] Out of service`, "kubectl label node dead nodekit.dev/exclude-from-disruption-limits=true")
	expect(t, "explain node given-up", cli.Found, "It is excluded", "exclude-from-disruption-limits-$", "!Out of service")
	expect(t, "explain node serving", cli.Found, "!(?i)out of service")
	expect(t, "status", cli.Fine, "^busy .* AtWork$", "^mending .* Recovering$", "^given-up .* Excluded$", "Out of service: busy, dead, leaving, mending.")
	expect(t, "status mending -o wide", cli.Fine, "shop/db-0 is not Ready", "!busy")
	expect(t, "status busy -o json", cli.Fine, `"outOfService": "busy is held by NodeConfig tuning"`)
	expect(t, "doctor", cli.Found, `problem\] Long out of service.*: 1 node.\n +- dead is not Ready`, `waiting\] Out of service.*: 3 nodes`, "Excluded from .*: given-up")

	lasting(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-leases},
  rules: [{apiGroups: ["", apps, storage.k8s.io, nodekit.dev, ctl.example.com], resources: ["*"], verbs: [get, list]}]}`)
	lasting(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: no-leases},
  roleRef: {kind: ClusterRole, name: no-leases}, subjects: [{kind: User, name: viewer}]}`)
	eventually(t, func() bool { _, exit := run(t, nil, "explain node busy --as viewer"); return exit != cli.Failed })
	expect(t, "explain node busy --as viewer", cli.Incomplete, "Can't tell whether planned work holds it", "you may not list leases")
	expect(t, "explain node leaving --as viewer", cli.Incomplete, "leaving is being emptied")
	expect(t, "status --as viewer", cli.Incomplete, "you may not list leases", "Out of service: dead, leaving.")
}

func TestMaintenanceOfANode(t *testing.T) {
	first, _ := addNode(t, "first", "", "True"), addNode(t, "second", "", "True")
	addNode(t, "far", "rack: last", "True")
	uid := lasting(t, `{apiVersion: nodekit.dev/v1alpha1, kind: Maintenance, metadata: {name: kernel}, spec: {nodeSelector: {matchLabels: {rack: last}}},
  status: {%s, order: [{node: first, step: Draining}, {node: second, message: first is held}%s]}}`,
		conditions("Complete", "Running", "1 node is at work"), strings.Repeat(", {node: other}", 98))
	lasting(t, `{apiVersion: nodekit.dev/v1alpha1, kind: MaintenanceState, metadata: {name: first}, spec: {nodeUID: %q,
  run: {maintenance: kernel, maintenanceUID: %q, id: r, step: Draining, since: %q, message: shop/db-0 is held by its budget}}}`, first, uid, ago(time.Hour))
	expect(t, "explain node first", cli.Fine, "Maintenance kernel is at the step Draining, which began 6.m ago", "db-0 is held by its budget", "!waits for its turn")
	expect(t, "explain node second", cli.Fine, "waits for its turn in Maintenance kernel.\n +- first is held")
	expect(t, "explain node far", cli.Fine, "waits for its turn in Maintenance kernel.\n +- 1 node is at work")
	expect(t, "status", cli.Fine, "!kernel")

	maintenance := object(nodekitAPI, "Maintenance", "", "kernel")
	must(t, admin.Status().Patch(t.Context(), maintenance, patch(`{"status": {"halt": {"node": "first", "reason": "DrainTimedOut"}}}`)))
	for _, line := range []string{"explain node first", "explain node second", "doctor"} {
		expect(t, line, cli.Found, "kernel has halted at first", "DrainTimedOut", `"retry":1`)
	}
	expect(t, "status", cli.Fine, "kernel has halted at first. DrainTimedOut")
	expect(t, "explain node leaving", cli.Fine, "!kernel")

	// A halt that has been answered is no longer one.
	must(t, admin.Patch(t.Context(), maintenance, patch(`{"spec": {"retry": 1}}`)))
	expect(t, "status", cli.Fine, "!kernel")

	lasting(t, `{apiVersion: nodekit.dev/v1alpha1, kind: Maintenance, metadata: {name: slow}, spec: {}, status: {%s}}`, conditions("Complete", "Stalled", "n3 is cordoned"))
	expect(t, "status", cli.Fine, `slow can't go on \(Stalled\). n3 is cordoned`)
	expect(t, "doctor", cli.Found, `slow can't go on \(Stalled\)`)
}

func TestWhatANodeWaitsFor(t *testing.T) {
	const (
		config = `{apiVersion: nodekit.dev/v1alpha1, kind: NodeConfig, metadata: {name: %s}, spec: {}, status: {waiting: 1, %s}}`
		state  = `{apiVersion: nodekit.dev/v1alpha1, kind: NodeConfigState, metadata: {name: %s}, spec: {nodeUID: %q, %s}}`
		job    = `{apiVersion: ctl.example.com/v1, kind: DaemonJob, metadata: {name: %s, namespace: shop},
  spec: {template: {spec: {nodeSelector: {job: %[1]s}, containers: [{name: a, image: a}]}}},
  status: {observedGeneration: 1, conditions: [{type: Degraded, status: %q, reason: %s, message: n3 is cordoned}]}}`
	)
	tuning := lasting(t, config, "tuning", conditions("Ready", "Stalled", "n3 is cordoned"))
	lasting(t, config, "unrelated", conditions("Ready", "RollingOut", "n4 is cordoned"))
	lasting(t, state, "queued", addNode(t, "queued", "", "True"),
		fmt.Sprintf("progress: {phase: Waiting, reason: AwaitingTurn}, next: {id: r, sources: [{name: tuning, uid: %q, digest: d}]}", tuning))
	expect(t, "explain node queued", cli.Found, "NodeConfig tuning has yet to start here.\n +- n3 is cordoned", "!n4")

	lasting(t, state, "trial", addNode(t, "trial", "", "True"), fmt.Sprintf("progress: {phase: Applying, reason: Soaking}, soak: {seconds: 7200, since: %q}", ago(time.Hour)))
	expect(t, "explain node trial", cli.Fine, "soaks here for 2h", "due to end in (59|60)m", "!tuning")

	lasting(t, job, "patch", "False", "Waiting")
	flash := lasting(t, job, "flash", "True", "Stalled")
	addNode(t, "unstarted", "job: patch", "True")
	expect(t, "explain node unstarted", cli.Fine, "Job shop/patch has yet to start here.\n +- n3 is cordoned", "!flash")
	for phase, exit := range map[string]cli.Exit{"Waiting": cli.Found, "Succeeded": cli.Fine} {
		name := strings.ToLower(phase)
		lasting(t, `{apiVersion: nodekit.dev/v1alpha1, kind: DaemonJobResult, metadata: {name: %[1]s, namespace: shop},
  spec: {job: flash, jobUID: %[2]q, node: %[1]s, nodeUID: %[3]q, pod: p}, status: {phase: %[4]s}}`, name, flash, addNode(t, name, "job: flash", "True"), phase)
		expect(t, "explain node "+name, exit, "shop/flash")
	}
}
