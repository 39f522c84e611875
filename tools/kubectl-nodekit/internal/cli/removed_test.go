package cli_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/restore"
)

// slowNodes has something happen just before the Nodes are listed.
type slowNodes struct {
	client.WithWatch
	meanwhile func()
}

func (s slowNodes) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, nodes := list.(*corev1.NodeList); nodes {
		s.meanwhile()
	}
	return s.WithWatch.List(ctx, list, options...)
}

func TestRestoreSeesADecisionThatIsObeyedAndRemovedWhileItReads(t *testing.T) {
	borrowNodeWithAgent(t, "wiping")
	borrow(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: late, namespace: shop},
  spec: {volumeName: pv-late, storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	report := borrowReport(t, "wiping", "pv-late", "Held")
	must(t, admin.Patch(t.Context(), report, jsonPatch(`[{"op": "replace", "path": "/status/volumes/0", "value": {
  "name": "pv-late", "storageClass": "fast", "owner": {"kind": "LocalVolumeSet", "name": "fast"}, "device": "/dev/sdb", "state": "Held", "problem": {"code": "Held", "message": "its PV vanished"},
  "tenant": {"namespace": "shop", "name": "late", "uid": "old", "path": "/mnt/a", "fsType": "xfs", "capacity": 1073741824}}}]`)))
	c, err := cluster.Connect(genericclioptions.NewConfigFlags(true))
	must(t, err)
	outcome := func() restore.Claim {
		r, err := restore.Read(t.Context(), c, "shop", []string{"late"}, "")
		must(t, err)
		return r.Claims[0]
	}
	if got := outcome(); got.Outcome != restore.Restorable {
		t.Fatalf("at first the claim is %s: %s", got.Outcome, got.Message)
	}

	c.Client = slowNodes{c.Client, sync.OnceFunc(func() {
		if err := admin.Patch(t.Context(), report, jsonPatch(`[{"op": "replace", "path": "/status/volumes/0/state", "value": "Cleaning"}]`)); err != nil {
			t.Error(err)
		}
	})}
	if got := outcome(); got.Outcome != restore.Refused {
		t.Errorf("while its disk is cleaned the claim is %s: %s", got.Outcome, got.Message)
	}
}

func TestAHeldVolumeWithNoPVShowsItsClaimAndHowToRestoreIt(t *testing.T) {
	borrowNodeWithAgent(t, "holding")
	report := borrowReport(t, "holding", "local-pv-kept", "Held")
	hold := func(tenant string) {
		must(t, admin.Patch(t.Context(), report, jsonPatch(fmt.Sprintf(`[{"op": "replace", "path": "/status/volumes/0", "value": {
  "name": "local-pv-kept", "owner": {}, "device": "/dev/sdb", "state": "Held", "hold": "aa11", "problem": {"code": "Held", "message": %q}%s}}]`, heldBecause("kept", "its PV vanished"), tenant))))
	}
	hold(`, "tenant": {"namespace": "shop", "name": "kept", "uid": "old", "path": "/mnt/a", "capacity": 1073741824}`)
	expect(t, "disks holding --held", cli.Fine, "local-pv-kept +shop/kept")
	expect(t, "explain pv local-pv-kept", cli.Found, "volume restore -n shop kept", "volume wipe local-pv-kept")
	hold("")
	expect(t, "explain pv local-pv-kept", cli.Found, "!volume restore", "volume wipe local-pv-kept")
}
