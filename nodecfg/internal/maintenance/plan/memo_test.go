package plan

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// decide has every test check that the memo changes no plan.
func (c *cluster) decide() Plan {
	c.Helper()
	p := Decide(c.World, &c.memo)
	if c.trustMemo {
		return p
	}
	if got, want := withoutFuncs(p), withoutFuncs(Decide(c.World, &Memo{})); !reflect.DeepEqual(got, want) {
		c.Fatalf("with the memo the plan is\n%+v, and without it\n%+v", got, want)
	}
	return p
}

func withoutFuncs(p Plan) Plan {
	p.Requests = slices.Clone(p.Requests)
	for i, request := range p.Requests {
		p.Requests[i].Limits = nil
		for _, limit := range request.Limits {
			p.Requests[i].Limits = append(p.Requests[i].Limits, &disruption.Limit{Name: limit.Name, Max: limit.Max})
		}
	}
	return p
}

// TestNoChangeEscapesTheMemo upsets a queue that is longer than a status lists, mostly at its tail.
func TestNoChangeEscapesTheMemo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newQueue(t, v1alpha1.MaxListedNodes+6)
		names := slices.Sorted(maps.Keys(c.Nodes))
		names = append(names[:1], names[len(names)-3:]...)
		specs := []string{
			"", reboot, "maxUnavailable: 2%", "paused: true", "dryRun: true", "sentinel: {file: /reboot}", "nodeNames: [" + names[3] + "]",
			"nodeSelector: {matchLabels: {pool: a}}",
		}
		c.apply("m", rapid.SampledFrom(specs).Draw(t, "spec"))
		c.AgentsDown = map[string]time.Time{}
		for range 8 {
			name := rapid.SampledFrom(names).Draw(t, "node")
			if c.Nodes[name] == nil {
				c.addNode(name)
			}
			label := func(key, value string) { c.editNode(name, func(n *corev1.Node) { n.Labels[key] = value }) }
			upsets := []func(){
				func() { c.apply("m", rapid.SampledFrom(specs).Draw(t, "spec")) },
				func() { c.apply("other", rapid.SampledFrom(specs).Draw(t, "spec")) },
				func() { delete(c.Maintenances, "m") },
				func() { label("pool", "a") },
				func() { label(disruption.ExcludeLabel, "true") },
				func() { label("node-role.kubernetes.io/control-plane", "") },
				func() { c.editNode(name, func(n *corev1.Node) { n.Spec.Unschedulable = !n.Spec.Unschedulable }) },
				func() { c.AgentsDown[name] = c.Now },
				func() { c.sentinels.Insert(name) },
				func() { c.addNode(name) },
				func() { delete(c.Nodes, name) },
				func() { delete(c.States, name) },
				func() {
					uid := c.Nodes[name].UID
					c.Slots[uid] = &disruption.Slot{Node: name, NodeUID: uid, Holder: disruption.Holder{Kind: "Job", Name: "other"}}
				},
			}
			upsets[rapid.IntRange(0, len(upsets)-1).Draw(t, "upset")]()
			for range 2 {
				c.control(func() bool { return false })
				for name := range c.States {
					c.answer(name)
				}
			}
		}
	})
}
