package drain

import (
	"slices"
	"time"

	"nodekit.dev/nodekit/internal/node/pods"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/internal/wording"
)

// margin is left between the end of a pod's grace period and the deadline, where the start can be chosen.
const margin = 5 * time.Second

// Rules say which pods go, and how.
type Rules struct {
	// OwnName is the drainer's own pod, which stays. An empty OwnNamespace matches any.
	OwnNamespace, OwnName string
	IgnoreDaemonSets      bool
	DeleteEmptyDirs       bool
	// Grace replaces each pod's own grace period, unless it is negative.
	Grace time.Duration
	// DeleteBlocked deletes a pod that its disruption budget protects, when only its grace period is left.
	DeleteBlocked bool
	// EvictLate also evicts pods that are bound to the node long after its cordon, unless they tolerate that.
	EvictLate bool
}

// Times are the clock of one node's drain. Each may be zero.
type Times struct {
	// Rank is the drain's place in line.
	Rank time.Time
	// NotBefore is when load balancers will have let go of the node.
	NotBefore time.Time
	// Deadline is when the instance goes.
	Deadline time.Time
	// GiveUp is when the drain fails.
	GiveUp time.Time
}

// target is a pod that has to go.
type target struct {
	pods.Pod
	// accepted is set once the pod is on its way.
	accepted bool
	refusals int
	retry    time.Time
	// blocked is set if a disruption budget made the last refusal.
	blocked bool
	why     string
}

// step is one request.
type step struct {
	*target
	// force deletes the pod, past its budget.
	force bool
	// grace is negative for the pod's own.
	grace time.Duration
}

func (r Rules) grace(p pods.Pod) time.Duration {
	if r.Grace >= 0 {
		return r.Grace
	}
	return p.Grace
}

// LongestGrace is how long the pods that a drain would evict may take to stop.
func (d *Drainer) LongestGrace(node string, all []pods.Pod) (longest time.Duration) {
	for _, pod := range all {
		if goes, _ := d.Rules.selects(pod, false); goes && !pod.Finished && !d.Spares(pod, node) {
			longest = max(longest, d.Rules.grace(pod))
		}
	}
	return longest
}

// decide returns the requests to make now, and when to decide again if nothing else happens.
func (r Rules) decide(targets []*target, times Times, now time.Time) (steps []step, wake time.Time) {
	reached := func(at time.Time) bool { return timing.Reached(now, at, &wake) }
	var longest time.Duration
	var ordinary, unasked bool
	for _, t := range targets {
		longest = max(longest, r.grace(t.Pod))
		ordinary = ordinary || !t.Critical
		unasked = unasked || !t.Critical && !t.accepted && t.refusals == 0
	}
	start := times.NotBefore
	if !start.IsZero() && !times.Deadline.IsZero() {
		start = timing.Earliest(start, times.Deadline.Add(-longest-margin))
	}
	if !reached(start) {
		return nil, wake
	}
	end := timing.Earliest(times.Deadline, times.GiveUp)
	for _, t := range targets {
		grace := r.grace(t.Pod)
		switch {
		case t.accepted:
		// Ordinary pods may need the critical ones while they stop, but not at the cost of those pods' own grace.
		case t.Critical && ordinary && (unasked || end.IsZero() || !reached(end.Add(-grace-margin))):
		case t.blocked && r.DeleteBlocked && !times.Deadline.IsZero() && reached(times.Deadline.Add(-max(grace, time.Second))):
			// A grace of zero would remove the object with its containers still running.
			left := max(min(grace, times.Deadline.Sub(now).Round(time.Second)), time.Second)
			steps = append(steps, step{target: t, force: true, grace: left})
		case reached(t.retry):
			steps = append(steps, step{target: t, grace: r.Grace})
		}
	}
	return steps, wake
}

// describe says what a drain is waiting for.
func describe(targets []*target) string {
	const most = 5
	var refused, others []string
	for _, t := range targets {
		switch {
		case t.accepted:
			others = append(others, t.String()+" is still stopping")
		case t.why != "":
			refused = append(refused, t.String()+" can't be evicted: "+t.why)
		default:
			others = append(others, t.String()+" is waiting its turn")
		}
	}
	slices.Sort(refused)
	slices.Sort(others)
	return wording.List(append(refused, others...), "; ", most)
}
