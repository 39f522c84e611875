package scenario_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// readsDuring lists what the operator reads from the API server, watches aside.
func (o *operator) readsDuring(do func()) (paths []string) {
	o.setRefuse(func(r *http.Request) bool {
		if r.Method == http.MethodGet && !r.URL.Query().Has("watch") {
			paths = append(paths, r.URL.Path)
		}
		return false
	})
	do()
	o.setRefuse(nil)
	return paths
}

// Every operator reads the pods of any PV that has a problem, so this test does not run beside others.
func TestATerminatingClaimCostsOnlyItsPolls(t *testing.T) {
	f := newFixture(t).install()
	op := f.start()
	pv := f.pv("data", "nowhere", "@-fast", "Delete", f.optIn())
	claim := f.bind(pv)
	pod := f.create(manifest("v1", "Pod", "db", `spec: {nodeName: @-nowhere, terminationGracePeriodSeconds: 0,
  containers: [{name: db, image: db}], volumes: [{name: data, persistentVolumeClaim: {claimName: @-data}}]}`))
	setState := func(state string) {
		f.patchStatus(pod, "{containerStatuses: [{name: db, image: db, state: "+state+"}]}")
	}
	setState("{running: {}}")
	await(f, "@-data", stage, "waiting")
	op.elapse(10 * time.Minute)
	f.awaitEvent(claim, "LostVolumeInUse", "db")

	equal(f, "reads between polls", op.readsDuring(op.runPasses), nil)
	equal(f, "reads of a poll", op.readsDuring(func() { op.elapse(time.Minute) }),
		[]string{f.expand("/api/v1/namespaces/@/persistentvolumeclaims/@-data"), f.expand("/api/v1/namespaces/@/pods")})

	// Deleting a pod still needs fresh evidence.
	op.setRefuse(func(r *http.Request) bool { return r.URL.Path == "/api/v1/nodes" && !r.URL.Query().Has("watch") })
	setState("{terminated: {exitCode: 1}}")
	op.elapse(time.Minute)
	f.alive(pod)
	op.setRefuse(nil)
	op.runPasses()
	f.gone(pod, claim, pv)
}

func TestOptingOutAfterTheClaimIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t).install()
	op := f.start()
	node, set := f.node("a"), f.optIn()
	replaced, away := f.pv("replaced", "a", "@-fast", "Delete", set), f.pv("away", "nowhere", "@-fast", "Delete", set)
	f.report(node, fmt.Sprintf("volumes: [{name: %s, uid: %s, owner: {}, state: InUse, problem: {code: DisksReplaced, message: blank}}]", replaced.GetName(), replaced.GetUID()))
	claims := []object{f.bind(replaced), f.bind(away)}
	for _, claim := range claims {
		f.patch(claim, "metadata: {finalizers: [example.com/slow]}")
		await(f, claim.GetName(), stage, "waiting")
	}
	op.elapse(10 * time.Minute)
	for _, claim := range claims {
		await(f, claim.GetName(), func(c *corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil }, true)
	}

	f.patch(set, "spec: {releaseLostAfter: null}")
	await(f, "@-fast", func(c *storagev1.StorageClass) string { return c.Annotations["nodekit.dev/release-lost-after"] }, "")
	for _, claim := range claims {
		f.patch(claim, "metadata: {finalizers: null}")
	}
	f.gone(replaced)
	await(f, "@-away", stage, "")
	f.alive(away)
}
