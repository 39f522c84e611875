package plan

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const reboot = "reboot: {}"

func TestTheNextNodeWaitsUntilTheWorkloadsAreWhole(t *testing.T) {
	c := newCluster(t, "abc")
	c.unwell.Insert("a")
	c.apply("m", reboot)
	c.expect("Recovering rebooted", "", "")
	c.says("m", "Running", "a is at Recovering", "db-0 is not Ready")
	c.wait(disruption.StalledAfter)
	c.says("m", "Stalled", "db-0 is not Ready")
	c.unwell.Clear()
	c.expect("rebooted", "rebooted", "rebooted")
	c.says("m", "Complete", "3 of 3")
}

func TestASingleRunLeavesOutNodesThatComeLater(t *testing.T) {
	c := newCluster(t, "abz")
	c.unwell.Insert("a")
	c.apply("m", reboot+", nodeSelector: {matchExpressions: [{key: name, operator: NotIn, values: [z]}]}")
	c.wait(0)
	c.wait(time.Minute)
	c.addNode("a")
	c.addNode("c")
	c.expect("rebooted", "rebooted", "", "")
	c.apply("m", reboot)
	c.expect("rebooted", "rebooted", "", "")
	c.says("m", "Complete")
}

func TestJobsRunAtTheirStepsAndAFailureHalts(t *testing.T) {
	c := newCluster(t, "ab")
	c.apply("m", reboot+", requiredJobs: [install]")
	c.says("m", "Blocked", "the required DaemonJob install is missing")
	c.addJob("handover", "BeforeDrain")
	c.addJob("install", "AfterDrain")
	c.addJob("verify", "AfterReboot")
	c.expect("BeforeDrain cordoned", "")
	c.check("pods before the drain", c.occupied.Has("a"), true)

	c.results["handover"] = djv1alpha1.Failed
	c.says("m", "Halted", "a failed (JobFailed)", "nodekit/handover")
	c.expect("", "")
	c.results["handover"], c.results["install"] = djv1alpha1.Succeeded, djv1alpha1.Failed
	c.apply("m", reboot+", retry: 1")
	c.says("m", "Halted", "nodekit/install")
	c.expect("AfterDrain cordoned", "")

	c.results["install"] = djv1alpha1.Succeeded
	c.expect("AfterDrain cordoned", "")
	c.apply("m", reboot+", retry: 2")
	c.expect("AfterReboot cordoned rebooted", "")
	c.results["verify"] = djv1alpha1.Succeeded
	c.expect("rebooted", "rebooted")
}

// On a cluster's only worker, an evicted DaemonJob controller could start nowhere.
func TestADrainSparesWhatRunsItsJobs(t *testing.T) {
	c := newCluster(t, "a")
	c.stuck.Insert("a")
	c.apply("m", reboot)
	for _, hooked := range []bool{false, true} {
		c.expect("Draining cordoned")
		c.check("the controller is spared", c.decide().Drains[0].RunsJobs, hooked)
		c.addJob("verify", "AfterReboot")
	}
}

func TestNoNodeStartsWhileItsJobsAreUnknownOrCannotRun(t *testing.T) {
	c := newCluster(t, "a")
	c.JobsUnknown = "forbidden"
	c.apply("m", reboot)
	c.says("m", "Blocked", "forbidden")
	c.JobsUnknown = ""
	c.addJob("install", "AfterDrain")
	c.Jobs[0].Spec.Paused = true
	c.says("m", "Blocked", "paused")
	c.expect("")
}

func TestANodeThatDoesNotReturnHaltsIt(t *testing.T) {
	c := newCluster(t, "ab")
	c.dead.Insert("a")
	c.apply("m", reboot+", maxUnavailable: 1")
	c.expect("Rebooting cordoned rebooted", "")
	c.wait(20 * time.Minute)
	c.says("m", "Halted", "NodeNotReturned")
	c.boot("a")
	c.expect("rebooted", "")
	delete(c.Nodes, "a")
	c.says("m", "Halted", "NodeNotReturned")
	c.apply("m", reboot+", retry: 1")
	c.expect("rebooted")
}

func TestARebootThatNeverCameIsWithdrawn(t *testing.T) {
	c := newCluster(t, "a")
	c.deaf.Insert("a")
	c.apply("m", reboot)
	c.wait(0)
	c.wait(20 * time.Minute)
	c.says("m", "Halted", "has not rebooted")
	c.deaf.Clear()
	c.expect("Rebooting cordoned")
	c.apply("m", reboot+", retry: 1")
	c.expect("rebooted")
}

// kubereboot/kured#929.
func TestAnUncordonBeforeTheRebootMeansAnotherDrain(t *testing.T) {
	c := newCluster(t, "a")
	c.deaf.Insert("a")
	c.apply("m", reboot)
	c.expect("Rebooting cordoned")
	c.stuck.Insert("a")
	c.editNode("a", func(n *corev1.Node) { n.Spec.Unschedulable = false })
	c.says("m", "Running", "draining the node: db-0")
	c.deaf.Clear()
	c.expect("Rebooting cordoned")
	c.stuck.Clear()
	c.expect("rebooted")
}

func TestAnUncordonIsNotForgottenWhenAWriteFails(t *testing.T) {
	c := newCluster(t, "a")
	c.deaf.Insert("a")
	c.apply("m", reboot)
	c.expect("Rebooting cordoned")
	c.stuck.Insert("a")
	c.editNode("a", func(n *corev1.Node) { n.Spec.Unschedulable = false })
	// The controller is killed after its first write.
	writes := 0
	c.take(c.decide().Steps[0], func() bool { writes++; return writes > 1 })
	c.wait(0)
	c.deaf.Clear()
	c.expect("Rebooting cordoned")
}

func TestPodsThatCameDuringAWaitAreDrainedToo(t *testing.T) {
	t.Run("before the reboot", func(t *testing.T) {
		c := newCluster(t, "a")
		c.addJob("install", "AfterDrain")
		c.apply("m", reboot+", blockers: {alerts: {url: 'http://p'}}")
		c.expect("AfterDrain cordoned")
		// An alert fires during the last drain.
		c.stuck.Insert("a")
		c.occupied.Insert("a")
		c.results["install"] = djv1alpha1.Succeeded
		c.wait(0)
		c.blocker = "an alert"
		c.stuck.Clear()
		c.wait(clearFor)
		c.says("m", "Running", "an alert")
		c.stuck.Insert("a")
		c.occupied.Insert("a")
		c.blocker = ""
		c.wait(blockedFor)
		c.expect("Rebooting cordoned")
		c.stuck.Clear()
		c.expect("rebooted")
	})
	t.Run("before a job is tried again", func(t *testing.T) {
		c := newCluster(t, "a")
		c.addJob("install", "AfterDrain")
		c.results["install"] = djv1alpha1.Failed
		c.apply("m", reboot)
		c.says("m", "Halted")
		c.editNode("a", func(n *corev1.Node) { n.Spec.Unschedulable = false })
		c.expect("AfterDrain cordoned")
		delete(c.results, "install")
		c.apply("m", reboot+", retry: 1")
		c.expect("AfterDrain cordoned")
		c.check("pods beside the job", c.occupied.Has("a"), false)
	})
}

func TestEveryWaitStallsAfterItsOwnThirtyMinutes(t *testing.T) {
	for words, befall := range map[string]func(*cluster){
		"to look at the sentinel": func(c *cluster) {
			c.deaf.Insert("a")
			c.apply("m", reboot+", sentinel: {file: /other}")
		},
		"paused": func(c *cluster) {
			c.addJob("install", "AfterDrain")
			c.Jobs[0].Spec.Paused = true
			c.sentinels.Insert("a")
		},
		"a is to have Maintenance older first": func(c *cluster) {
			c.editNode("b", func(n *corev1.Node) { n.Spec.Unschedulable = true })
			c.AgentsDown = map[string]time.Time{"b": c.Now}
			c.apply("older", reboot)
			c.wait(time.Second)
			delete(c.Maintenances, "m")
			c.apply("m", reboot+", nodeNames: [a]")
		},
	} {
		t.Run(words, func(t *testing.T) {
			c := newCluster(t, "ab")
			c.apply("m", reboot+", sentinel: {}")
			c.wait(24 * time.Hour)
			befall(c)
			c.wait(0)
			c.wait(disruption.StalledAfter - time.Second)
			c.says("m", "Blocked")
			c.wait(time.Second)
			c.says("m", "Stalled", words)
		})
	}
}

func TestBlockersAreCheckedAgainBeforeTheDrainAndTheReboot(t *testing.T) {
	c := newCluster(t, "a")
	c.addJob("handover", "BeforeDrain")
	c.addJob("install", "AfterDrain")
	c.blocker = "an alert"
	c.apply("m", reboot+", blockers: {alerts: {url: 'http://p'}}")
	c.says("m", "Blocked", "an alert")
	for _, next := range []struct{ job, step string }{{"handover", "Draining"}, {"install", "Rebooting"}} {
		c.blocker = ""
		c.wait(blockedFor)
		c.blocker, c.results[next.job] = "an alert", djv1alpha1.Succeeded
		c.wait(clearFor)
		c.expect(next.step + " cordoned")
		c.check("pods", c.occupied.Has("a"), next.step == "Draining")
	}
	// A drained node is not kept from its workloads for ever.
	c.wait(time.Hour)
	c.says("m", "Halted", "DrainTimedOut", "an alert")
	c.expect("")
}

func TestAReplicaThatFailsDuringTheJobsHoldsTheDrainBack(t *testing.T) {
	c := newCluster(t, "a")
	c.addJob("handover", "BeforeDrain")
	c.apply("m", reboot)
	c.expect("BeforeDrain cordoned")
	c.replicaDown, c.results["handover"] = "db-1 is not Ready", djv1alpha1.Succeeded
	c.says("m", "Running", "db-1 is not Ready")
	c.check("pods", c.occupied.Has("a"), true)
	c.replicaDown = ""
	c.expect("rebooted")
}

func TestANodeWhoseDrainStoppedPrometheusIsStillRebooted(t *testing.T) {
	c := newCluster(t, "ab")
	c.stuck.Insert("a")
	c.apply("m", reboot+", blockers: {alerts: {url: 'http://p'}}")
	c.expect("Draining cordoned", "")
	c.noPrometheus = "connection refused"
	c.wait(clearFor)
	c.stuck.Clear()
	c.expect("rebooted", "")
	c.says("m", "Blocked", "connection refused")
}

func TestOnlyItsOwnCordonAndLabelsAreUndone(t *testing.T) {
	c := newCluster(t, "ab")
	c.editNode("b", func(n *corev1.Node) { n.Spec.Unschedulable = true })
	c.stuck.Insert("a", "b")
	const spec = reboot + ", maxUnavailable: 2, labelsBefore: {name: x, role: none}, labelsAfter: {patched: 'yes'}, drain: {timeoutSeconds: 60}"
	c.apply("m", spec)
	c.expect("Draining cordoned", "Draining cordoned")
	c.check("labels", c.Nodes["a"].Labels, "map[name:x role:none]")
	c.wait(time.Minute)
	c.expect("", "cordoned")
	c.check("labels", c.Nodes["a"].Labels, "map[name:a]")
	c.stuck.Clear()
	c.apply("m", spec+", retry: 1")
	c.expect("rebooted", "cordoned rebooted")
	c.check("labels", []any{c.Nodes["b"].Labels, len(c.Nodes["b"].Annotations)}, "[map[name:b patched:yes] 0]")
}

func TestWhatHasBegunIsFinished(t *testing.T) {
	for reason, then := range map[string]string{"OutsideWindow": "window: {start: 1pm, end: 2pm}", "Paused": "paused: true"} {
		c := newCluster(t, "ab")
		c.stuck.Insert("a")
		c.apply("m", reboot)
		c.wait(0)
		c.apply("m", reboot+", "+then)
		c.stuck.Clear()
		c.expect("rebooted", "")
		c.says("m", reason)
		c.wait(time.Hour)
		c.check("the second node's reboots", c.reboots["b"] == 1, reason == "OutsideWindow")
	}
}

func TestDeletionGivesNodesBackButNotInMidReboot(t *testing.T) {
	c := newCluster(t, "ab")
	c.stuck.Insert("a")
	c.deaf.Insert("b")
	c.apply("m", reboot+", maxUnavailable: 2")
	c.wait(0)
	delete(c.Maintenances, "m")
	c.expect("", "Rebooting cordoned")
	c.deaf.Clear()
	c.expect("", "rebooted")
	c.check("states and slots", len(c.States)+len(c.Slots), 0)
}

func TestANodeThatIsLeavingIsNotRebooted(t *testing.T) {
	c := newCluster(t, "a")
	c.stuck.Insert("a")
	c.apply("m", reboot)
	c.wait(0)
	c.editNode("a", func(n *corev1.Node) {
		cordon.Add(n, "nth", "a notice")
		n.Annotations[lifecycle.LeavingAnnotation] = "{}"
	})
	c.stuck.Clear()
	c.expect("cordoned")
}

func TestASentinelCallsForOneRebootEachTimeItIsSet(t *testing.T) {
	c := newCluster(t, "ab")
	c.apply("m", reboot+", sentinel: {}")
	c.says("m", "Standby")
	c.sentinels.Insert("b")
	c.expect("", "rebooted")
	c.says("m", "Standby")
	c.sentinels.Insert("a", "b")
	c.sticky.Insert("a")
	c.expect("rebooted", "rebooted rebooted")
	c.says("m", "SentinelFailed", "a is still set")
	c.sticky.Clear()
	c.apply("m", reboot+", sentinel: {}, retry: 1")
	c.expect("rebooted rebooted", "rebooted rebooted")
}

func TestASentinelThatWasSeenInAnEarlierBootCallsForNothing(t *testing.T) {
	c := newCluster(t, "a")
	c.sentinels.Insert("a")
	c.apply("m", reboot+", sentinel: {}, paused: true")
	c.says("m", "Paused")
	c.deaf.Insert("a")
	c.boot("a")
	c.apply("m", reboot+", sentinel: {}")
	c.expect("")
}

func TestANodeCountsThoughItsLabelsTakeItOutOfTheSelector(t *testing.T) {
	c := newCluster(t, "ab")
	c.stuck.Insert("a", "b")
	c.apply("m", reboot+", labelsBefore: {busy: x}, nodeSelector: {matchExpressions: [{key: busy, operator: DoesNotExist}]}")
	c.expect("Draining cordoned", "")
}

func TestANewBootThatIsNeverReadyHasNotReturned(t *testing.T) {
	c := newCluster(t, "a")
	c.dead.Insert("a")
	c.apply("m", reboot)
	c.wait(0)
	c.editNode("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "new" })
	c.wait(20 * time.Minute)
	c.says("m", "Halted", "NodeNotReturned")
}

func TestNoNodeIsDrainedForARebootThatNoAgentCouldMake(t *testing.T) {
	c := newCluster(t, "a")
	c.AgentsDown = map[string]time.Time{"a": c.Now}
	c.apply("m", reboot)
	c.says("m", "Blocked", "no Ready nodekit-nodecfg-agent pod")
}

func TestDelaysAreWaitedOut(t *testing.T) {
	c := newCluster(t, "a")
	c.apply("m", "drain: {delaySeconds: 10}, reboot: {delaySeconds: 20}")
	c.wait(0)
	c.wait(10 * time.Second)
	c.expect("Draining cordoned")
	c.wait(time.Second)
	c.wait(20 * time.Second)
	c.expect("Rebooting cordoned")
	c.wait(time.Second)
	c.expect("rebooted")
}

func TestKubeletMustBeHeardFromIfAJobComesLast(t *testing.T) {
	for spec, want := range map[string]bool{"": true, reboot: false} {
		c := newCluster(t, "a")
		c.addJob("install", "AfterDrain")
		c.apply("m", spec)
		c.check("the wait for a heartbeat with {"+spec+"}", c.decide().Requests[0].AwaitHeartbeat, want)
	}
}

func TestADryRunShowsTheOrderAndTouchesNothing(t *testing.T) {
	c := newCluster(t, "abc")
	c.editNode("a", func(n *corev1.Node) { n.Labels["node-role.kubernetes.io/control-plane"] = "" })
	c.editNode("c", func(n *corev1.Node) { n.Spec.Unschedulable = true })
	c.apply("m", reboot+", dryRun: true")
	c.says("m", "DryRun", "3 of 3")
	const blocked = "the maxUnavailable of Maintenance m (1) is used up: c is cordoned"
	c.check("the order", c.Maintenances["m"].Status.Order, []v1alpha1.NodeStep{{Node: "c"}, {Node: "b", Message: blocked}, {Node: "a", Message: blocked}})
	c.check("states and slots", len(c.States)+len(c.Slots), 0)
}

func TestAnInvalidMaintenanceNamesItsField(t *testing.T) {
	for spec, field := range map[string]string{
		"window: {timeZone: Mars}": "spec.window.timeZone", "blockers: {podSelectors: ['']}": "podSelectors", "drain: {podSelector: '=='}": "spec.drain.podSelector",
		"blockers: {alerts: {url: 'http://p', only: '('}}": "spec.blockers.alerts", "labelsAfter: {'a b': c}": "spec.labelsAfter",
	} {
		c := newCluster(t, "a")
		c.apply("m", reboot+", "+spec)
		c.says("m", "Invalid", field)
		c.expect("")
	}
}

// TestMain fixes the seed. To search further: go test -run Model -rapid.seed=0 -rapid.checks=10000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.steps": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// TestModel has two Maintenances compete, while writes fail, the controller restarts, and people uncordon nodes.
func TestModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, retry := newCluster(t, "abc"), 0
		apply := func() {
			c.apply("m", fmt.Sprintf("%s, retry: %d, labelsBefore: {x: y}", reboot, retry))
			c.apply("drain", fmt.Sprintf("retry: %d", retry))
		}
		apply()
		node := func(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "node") }
		pass := func(t *rapid.T) {
			for range 3 {
				before := maps.Clone(c.States)
				c.control(func() bool { return rapid.IntRange(0, 7).Draw(t, "fails") == 7 })
				for name, state := range c.States {
					if state.Spec.Reboot != nil && before[name].Spec.Reboot == nil && c.occupied.Has(name) {
						t.Fatalf("%s is to be rebooted with its pods", name)
					}
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"pass": pass, "another pass": pass, "a third pass": pass,
			"agent":   func(t *rapid.T) { c.answer(node(t)) },
			"restart": func(*rapid.T) { c.Answers, c.Drains = nil, nil },
			"time":    func(*rapid.T) { c.Now = c.Now.Add(7 * time.Minute) },
			"retry":   func(*rapid.T) { retry++; apply() },
			"uncordon": func(t *rapid.T) {
				c.editNode(node(t), func(n *corev1.Node) { n.Spec.Unschedulable = false })
			},
			"": func(t *rapid.T) {
				out := sets.New[string]()
				for name, node := range c.Nodes {
					if node.Spec.Unschedulable || !c.occupied.Has(name) {
						out.Insert(name)
					}
					if c.reboots[name] > 1 {
						t.Fatalf("%s was rebooted twice", name)
					}
				}
				if len(out) > 1 {
					t.Fatalf("%v are out of service at once", sets.List(out))
				}
			},
		})
		for range 2 {
			c.wait(0)
			retry++
			apply()
		}
		c.expect("rebooted", "rebooted", "rebooted")
		c.says("m", "Complete")
		c.says("drain", "Complete")
		c.check("labels", c.Nodes["a"].Labels, "map[name:a]")
	})
}
