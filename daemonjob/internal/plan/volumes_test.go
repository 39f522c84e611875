package plan_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

func affinity(key, value string) string {
	return "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: " + key + ", operator: In, values: [" + value + "]}]}]}}}"
}

// addVolume lays YAML over an old, Bound, local volume of node a.
func (c *cluster) addVolume(layers ...string) {
	pv := &corev1.PersistentVolume{}
	const bound = "{metadata: {name: data}, spec: {local: {path: /mnt/a}, claimRef: {name: db}, persistentVolumeReclaimPolicy: Delete}, status: {phase: Bound}}"
	for _, layer := range append([]string{bound, affinity(corev1.LabelHostname, "a")}, layers...) {
		if err := yaml.UnmarshalStrict([]byte(layer), pv); err != nil {
			c.t.Fatalf("%v", err)
		}
	}
	c.volumes.All = append(c.volumes.All, pv)
}

func (c *cluster) decision(name string) string {
	return v1alpha1.DecisionAnnotation(c.job.Name, c.job.UID, c.nodes.live()[name].UID)
}

func (c *cluster) annotate(name, key, value string) {
	c.editNode(name, func(n *corev1.Node) { n.Annotations = map[string]string{key: value} })
}

func TestWhichVolumesNeedADecision(t *testing.T) {
	const available, csi = "{spec: {claimRef: null}, status: {phase: Available}}", "spec: {local: null}"
	const agent = "metadata: {annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-a-11111111-2222-3333-4444-555555555555}}"
	for name, tc := range map[string]struct {
		layers []string
		want   jobstate.State
	}{
		"Bound":                  {nil, jobstate.Blocked},
		"Released":               {[]string{"status: {phase: Released}"}, jobstate.Blocked},
		"Available":              {[]string{available}, jobstate.Pending},
		"Available and retained": {[]string{available, "spec: {persistentVolumeReclaimPolicy: Retain}"}, jobstate.Blocked},
		"another node's":         {[]string{affinity(corev1.LabelHostname, "b")}, jobstate.Pending},
		"under an old hostname":  {[]string{affinity(corev1.LabelHostname, "old"), agent}, jobstate.Blocked},
		"by another label":       {[]string{affinity("name", "a")}, jobstate.Blocked},
		"a CSI driver's":         {[]string{csi, affinity("topology.topolvm.io/node", "a")}, jobstate.Blocked},
		"a zone's":               {[]string{csi, affinity(corev1.LabelTopologyZone, "east")}, jobstate.Pending},
	} {
		t.Run(name, func(t *testing.T) {
			c := newGate(t, privileged)
			c.addVolume(tc.layers...)
			c.join("a")
			c.expectAtGate("a", tc.want)
			c.expectPods(map[jobstate.State]string{jobstate.Pending: "a"}[tc.want])
		})
	}
}

func TestADecisionHoldsForOneNodeObject(t *testing.T) {
	c := newGate(t, privileged)
	c.join("a")
	c.finish(0, "a")
	c.addVolume()
	c.nodes.remove("a")
	c.join("a")
	key := c.decision("a")
	c.annotate("a", key, "yes")
	c.sleep(time.Hour)
	c.expect("Running: Waiting/AwaitingDecision")
	c.expectDegraded("True Stalled", "a needs a decision")
	if got := jobstate.Joining(c.job, c.nodes.live()["a"], c.result("a")).Message; !strings.Contains(got, "kubectl annotate --overwrite node a "+key+"=run") {
		t.Errorf("the gate is told: %s", got)
	}
	c.annotate("a", key, "skip")
	c.expectAtGate("a", jobstate.NotApplicable)
	c.lift("a", lifecycle.PreparingTaint)
	c.expect("NoNodes: Skipped/Declined")
	c.annotate("a", key, "run")
	c.finish(0, "a")
	c.nodes.remove("a")
	c.join("a")
	c.annotate("a", key, "run")
	c.expectAtGate("a", jobstate.Blocked)
	c.lift("a", lifecycle.PreparingTaint)
	c.expectPods("aa")
	c.edit("leavesVolumesAlone: true")
	c.expectPods("aaa")
}

func TestVolumesThatCannotBeReadAreNoPermission(t *testing.T) {
	c := newGate(t, privileged)
	c.volumes.Known = false
	c.join("a")
	c.expect("Running: Waiting/VolumesUnknown")
	c.volumes.Known = true
	c.expect("Running: Pending")
}

func TestAnyJobWithOnJoinWaitsOnANodeThatRegistersAgain(t *testing.T) {
	c := newCluster(t, "", "a")
	c.addVolume()
	c.now = c.now.Add(time.Hour)
	c.createJob("{triggers: {onJoin: true, onReboot: true}, " + privileged + "}")
	c.finish(0, "a")
	c.nodes.remove("a")
	c.addNode("a")
	c.expect("Running: Waiting/AwaitingDecision")

	const newer = "metadata: {creationTimestamp: '2031-01-01T00:00:00Z'}"
	c.volumes.All = nil
	c.addVolume(newer, "metadata: {annotations: {nodekit.dev/node-uid: earlier}}")
	c.expect("Running: Waiting/AwaitingDecision")
	c.volumes.All = nil
	c.addVolume(newer)
	c.finish(0, "a")

	c.addVolume()
	c.editNode("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "next" })
	c.expectPods("aaa")
}

func TestAGateWaitsOnANodeInService(t *testing.T) {
	c := newCluster(t, "", "a", "b")
	c.addVolume("metadata: {creationTimestamp: '2030-01-01T00:30:00Z'}")
	c.now = c.now.Add(time.Hour)
	c.createJob("{triggers: {onJoin: true}, " + privileged + "}")
	c.makeGate()
	c.expect("Running: Waiting/AwaitingDecision Pending")

	// Removing the label is how people let joining nodes through, and is no consent to run on this node.
	c.job.Labels = nil
	c.expect("Running: Waiting/AwaitingDecision Pending")
	c.annotate("a", c.decision("a"), v1alpha1.DecisionRun)
	c.expect("Running: Pending Pending")
}

func TestDataWithNoPVNeedsADecision(t *testing.T) {
	const held, missing = "volumes: [{state: Held}]", "volumes: [{state: Held, problem: {code: DiskMissing}}]"
	for name, tc := range map[string]struct {
		totals report.RecordTotals
		// status is laid over a report of this Node and boot. There is no report if it is empty.
		status  string
		earlier bool
		want    jobstate.State
	}{
		"a record of a held volume":    {totals: report.RecordTotals{Held: 1}, want: jobstate.Blocked},
		"a record of a used volume":    {totals: report.RecordTotals{Used: 1}, want: jobstate.Blocked},
		"a record of unused volumes":   {totals: report.RecordTotals{Volumes: 2}, want: jobstate.Pending},
		"a report of a held volume":    {status: held, want: jobstate.Blocked},
		"a report of a used volume":    {status: "volumes: [{state: InUse}]", want: jobstate.Blocked},
		"a report of an unused volume": {status: "volumes: [{state: Pending}]", want: jobstate.Pending},
		"a new machine with the name":  {totals: report.RecordTotals{Held: 1}, status: missing, want: jobstate.Pending},
		"an earlier Node's report":     {totals: report.RecordTotals{Held: 1}, status: missing, earlier: true, want: jobstate.Blocked},
		"an earlier boot's report":     {totals: report.RecordTotals{Held: 1}, status: "{bootID: old, " + missing + "}", want: jobstate.Blocked},
	} {
		t.Run(name, func(t *testing.T) {
			c := newGate(t, privileged)
			c.join("a")
			c.volumes.Records = map[string][]*report.VolumeRecord{"a": {{Spec: report.VolumeRecordSpec{Totals: tc.totals}}}}
			if node := c.nodes.live()["a"]; tc.status != "" {
				r := &report.NodeStorage{Status: report.NodeStorageStatus{BootID: node.Status.NodeInfo.BootID}}
				if !tc.earlier {
					r.OwnerReferences = []metav1.OwnerReference{{UID: node.UID}}
				}
				if err := yaml.UnmarshalStrict([]byte(tc.status), &r.Status); err != nil {
					t.Fatal(err)
				}
				c.volumes.Reports = map[string][]*report.NodeStorage{"a": {r}}
			}
			c.expectAtGate("a", tc.want)
			c.expectPods(map[jobstate.State]string{jobstate.Pending: "a"}[tc.want])
		})
	}
}
