package plan

import (
	"time"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/internal/workload"
)

const (
	// hookSetbacks is how often a hook's pod may be refused or deleted. With the default back-off, that takes 5 minutes.
	hookSetbacks = 5
	// hookStartTimeout is the age at which a hook's pod that can't be scheduled, pulled or mounted is given up.
	hookStartTimeout = 10 * time.Minute
)

var unnamedHook = workload.Cause{Reason: djv1.ReasonNamespaceNotNamed, Message: "No Maintenance waits for this job, so it never runs. " + howToName}

// hook reports whether the job runs at a step of a Maintenance.
func (p *planner) hook() bool { return p.spec.Triggers.OnMaintenance != "" }

// hookGetsNowhere ends the troubles that use no retry. A hook has no deadline from its node, which stays cordoned meanwhile.
func (p *planner) hookGetsNowhere(n *node) bool {
	if !p.hook() || p.spec.NodeDeadlineSeconds != nil {
		return false
	}
	return n.Setbacks > hookSetbacks || n.obstructed && n.Open != nil && p.reached(n.Open.Since.Add(hookStartTimeout))
}
