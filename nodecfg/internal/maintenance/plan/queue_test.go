package plan

import (
	"fmt"
	"testing"
	"time"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const longQueue = v1alpha1.MaxListedNodes + 20

func queued(i int) string { return fmt.Sprintf("node-%04d", i) }

func newQueue(t failer, size int) *cluster {
	c := newCluster(t, "")
	for i := range size {
		c.addNode(queued(i))
	}
	return c
}

func TestOnlyTheListedNodesAskWhileTheLimitIsReached(t *testing.T) {
	c := newQueue(t, longQueue)
	c.stuck.Insert(queued(0))
	c.apply("m", "")
	c.says("m", "Running", fmt.Sprint("0 of ", longQueue))
	c.check("requests", len(c.decide().Requests), 1+v1alpha1.MaxListedNodes)
	c.check("waiting", c.Maintenances["m"].Status.Waiting, longQueue-1)
}

func TestTheWholeQueueAsksIfItsHeadWaitsForSomethingElse(t *testing.T) {
	c := newQueue(t, longQueue)
	c.apply("m", "")
	c.Answers = disruption.Answers{}
	for _, request := range c.decide().Requests {
		c.Answers[request.Node.UID] = disruption.Answer{Blocker: disruption.Blocker{Message: "db-1 is not Ready"}}
	}
	c.check("requests", len(c.decide().Requests), longQueue)
}

func TestNodesBeyondTheListStartOnceThereIsRoom(t *testing.T) {
	c := newQueue(t, longQueue)
	for name := range c.Nodes {
		c.stuck.Insert(name)
	}
	c.apply("m", "")
	c.wait(0)
	c.apply("m", fmt.Sprint("maxUnavailable: ", longQueue-5))
	c.wait(0)
	c.check("active", c.Maintenances["m"].Status.Active, longQueue-5)
	c.stuck.Clear()
	c.says("m", "Complete", fmt.Sprint(longQueue, " of ", longQueue))
}

func TestAYoungerMaintenanceDoesNotTakeTheTailOfAQueue(t *testing.T) {
	c := newQueue(t, longQueue)
	c.stuck.Insert(queued(0))
	c.apply("older", "")
	c.wait(time.Minute)
	c.apply("younger", "nodeNames: ["+queued(longQueue-1)+"]")
	c.says("younger", "Blocked", "is to have Maintenance older first")
}
