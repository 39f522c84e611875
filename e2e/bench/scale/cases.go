package main

import "context"

// measure is one thing that a case reports.
type measure struct{ name, unit string }

var (
	cpu       = measure{"CPU", "s"}
	share     = measure{"Share of a core", "%"}
	serverCPU = measure{"The API server's CPU", "s"}
	requests  = measure{"Requests", ""}
	received  = measure{"Received", "kB"}
	peak      = measure{"Peak memory", "MiB"}
	requested = measure{"The chart's request", "MiB"}
	elapsed   = measure{"Time", "s"}
	restarts  = measure{"Agents restarted", ""}
	growth    = measure{"The DaemonSet's growth", "B"}

	// These are of agents that have no work, during an outage and after it.
	idleRate      = measure{"An idle agent's requests during it", "a second"}
	idleRequests  = measure{"Its requests afterwards", ""}
	idleReceived  = measure{"Received by it", "kB"}
	idleServerCPU = measure{"The API server's CPU for it", "s"}
	idleHalf      = measure{"Time to half of the idle agents' requests", "s"}
	idleLast      = measure{"Time to their last watch", "s"}
	fleetRate     = measure{"With one on every node: requests during it", "a second"}
	fleetPeak     = measure{"Requests in the busiest 3 s afterwards", "a second"}
	fleetCPU      = measure{"The API server's CPU for all", "s"}
	fleetCores    = measure{"The same, over the time to the last watch", "cores"}

	// measures has them in the order of the report.
	measures = withStatic([]measure{
		elapsed, restarts, growth, share, cpu, serverCPU, requests, received, peak, requested,
		idleRate, idleRequests, idleReceived, idleServerCPU, idleHalf, idleLast, fleetRate, fleetPeak, fleetCPU, fleetCores,
	})
)

// static is the same measure of the static provisioner, in a case that runs both kinds of agent.
func (m measure) static() measure { return measure{"Static provisioner: " + m.name, m.unit} }

func withStatic(all []measure) []measure {
	for _, m := range all {
		all = append(all, m.static())
	}
	return all
}

// sample is one value of each measure.
type sample map[measure]float64

// target is the most that a figure should be, or the most that it should grow from the smallest size to the largest.
type target struct {
	limit   float64
	isRatio bool
}

type targets map[measure]target

// flat is the target of a cost that one node causes.
var flat = target{limit: 2, isRatio: true}

type benchCase struct {
	name, title string
	run         func(*cluster, context.Context) ([]sample, error)
	targets     targets
	// largestOnly is for a case that takes too long to repeat.
	largestOnly bool
}

// allCases is in the order of a run. The departed nodes' volumes stay, so the cases after theirs have them too.
var allCases = []benchCase{
	{name: "start", title: "The operator starts", run: (*cluster).operatorStarts, targets: targets{peak: {limit: 150}}},
	{name: "pv", title: "The operator, for one new PV", run: (*cluster).newPV, targets: targets{cpu: flat}},
	{name: "join", title: "The operator, for one joining node", run: (*cluster).nodeJoins, targets: targets{cpu: flat, received: flat}},
	{name: "bystander", title: "An agent, for one new PV on another node", run: (*cluster).bystander, targets: targets{received: {limit: 0}}},
	{name: "first-start", title: "An agent's first start", run: (*cluster).firstStart, targets: targets{requests: flat, received: flat}},
	{name: "records", title: "An agent, for a new disk and its records", run: (*cluster).newDisk, targets: targets{cpu: flat, serverCPU: flat, received: flat}},
	{name: "policy", title: "Admitting a PV", run: (*cluster).admitPlain, targets: targets{serverCPU: flat}},
	{name: "hostname", title: "Admitting a PV whose hostname is not its node's name", run: (*cluster).admitRenamed, targets: targets{serverCPU: flat}},
	{name: "label", title: "The operator, when a node loses the pool's label", run: (*cluster).labelRemoved, targets: targets{restarts: {limit: 0}, growth: {limit: 0}}},
	{name: "status", title: "`kubectl nodekit status NODE`", run: (*cluster).nodeStatus, targets: targets{received: flat}},
	{name: "heartbeats", title: "The NodeConfig controller, for a second of heartbeats", run: (*cluster).heartbeats, targets: targets{share: {limit: 2}}},
	{name: "slot", title: "The same controller, to take and free one slot", run: (*cluster).oneSlot, targets: targets{cpu: flat, received: flat}},
	{name: "maintenance", title: "A Maintenance of every node, for each node", run: (*cluster).maintenance, targets: targets{cpu: flat, received: flat}},
	{name: "departed", title: "The operator, for one new PV beside departed nodes' PVs", run: (*cluster).newPVBesideDeparted, targets: targets{cpu: flat}},
	{name: "lost", title: "The operator, for one lost node", run: (*cluster).nodeLost, targets: targets{received: flat, peak: {limit: 150}}},
	{name: "outage", title: "An agent, after the API server's outage", run: (*cluster).outageEnds, targets: targets{elapsed: {limit: 5}, elapsed.static(): {limit: 5}}, largestOnly: true},
}

func caseNames() (names []string) {
	for _, k := range allCases {
		names = append(names, k.name)
	}
	return names
}
