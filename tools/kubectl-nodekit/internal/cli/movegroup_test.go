package cli_test

import (
	"testing"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
)

func TestPlansTakeAPodsClaimsToOneNode(t *testing.T) {
	for _, name := range []string{"crowded", "narrow", "wide"} {
		amend(t, workingNode(t, name), `status: {allocatable: {pods: "10"}}`)
	}
	agentOn(t, "crowded", "app: diskmaker-manager")
	reportOn(t, "crowded", "volumes: []")
	bind(t, "tables", freePV(t, "pv-tables", "crowded", "2Gi"))
	bind(t, "journal", freePV(t, "pv-journal", "crowded", "1Gi"))
	podOn(t, "db", `""`, ofReplicaSet, "{name: a, persistentVolumeClaim: {claimName: tables}}, {name: b, persistentVolumeClaim: {claimName: journal}}")
	freePV(t, "narrow-1", "narrow", "2Gi")
	expect(t, "node retire crowded --dry-run", cli.Found, "shop/tables can't be moved .* no other free volume")

	freePV(t, "wide-1", "wide", "1Gi")
	freePV(t, "wide-2", "wide", "2Gi")
	expect(t, "volume move journal --dry-run", cli.Fine, "to wide-1 on wide", "claim tables moves with it, to wide-2 on wide")
	expect(t, "node retire crowded --dry-run", cli.Fine, "after 2 moves", `^shop/tables +2Gi +wide +wide-2\nshop/journal +1Gi +wide +wide-1`)
}
