package scenario_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/volumekeys"
	movev1alpha1 "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/move"
)

// moving is a StatefulSet whose claim, data-db-0, has the PV @-source on the node a. The node b has the free PV @-target.
// The count of nodes out of service takes in the whole cluster, so these tests don't run in parallel.
type moving struct {
	*fixture
	movers    *standInMovers
	operator  *operator
	a, b      object
	claim     *corev1.PersistentVolumeClaim
	pod       *corev1.Pod
	startedOn func() []string
}

func newMoving(t *testing.T) *moving {
	m := &moving{fixture: newFixture(t).install(), movers: &standInMovers{}}
	m.must(admin.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.expand("@-bell")}}))
	var earlier corev1.NodeList
	m.must(admin.List(t.Context(), &earlier))
	for _, node := range earlier.Items {
		m.patch(&node, `metadata: {labels: {`+disruption.ExcludeLabel+`: "true"}}`)
	}
	m.moves = move.Settings{Image: "operator:new", PerNode: 1, BytesPerSecond: 5 << 20, Commander: m.movers}
	m.a, m.b = m.node("a"), m.node("b")
	for _, node := range []object{m.a, m.b} {
		m.patchStatus(node, `{allocatable: {pods: "10"}}`)
	}
	m.startedOn = m.playNodes()
	m.create(classManifest("@", "kubernetes.io/no-provisioner"))
	m.blankPV("source", "a")
	m.create(manifest("apps/v1", "StatefulSet", "db", `
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: @, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`))
	m.pod, m.claim = m.awaitPodOn("a"), exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0")
	m.blankPV("target", "b")
	m.operator = m.start()
	t.Cleanup(m.mendDisks)
	return m
}

// mendDisks keeps the operators of later tests from warning this test's pod of its disk.
func (m *moving) mendDisks() {
	ctx := context.WithoutCancel(m.Context())
	var volumes corev1.PersistentVolumeList
	m.must(admin.List(ctx, &volumes, client.MatchingLabels{"test": m.ns}))
	for _, pv := range volumes.Items {
		m.must(client.IgnoreNotFound(admin.Patch(ctx, &pv, m.mergePatch("metadata: {annotations: {nodekit.dev/problem: null}}"))))
	}
}

func (m *moving) blankPV(name, host string) object {
	m.Helper()
	pv := m.pv(name, host, "@", "Delete", nil)
	m.patch(pv, `metadata: {labels: {test: @}, annotations: {nodekit.dev/contents: blank}}`)
	return pv
}

func (m *moving) awaitPodOn(node string) *corev1.Pod {
	m.Helper()
	return await(m.fixture, "db-0", func(p *corev1.Pod) string { return p.Spec.NodeName + " " + string(p.Status.Phase) }, m.expand("@-"+node+".example Running"))
}

func (m *moving) move(name, spec string) object {
	m.Helper()
	return m.create(manifest("nodekit.dev/v1alpha1", "VolumeMove", name, "spec: {"+spec+"}"))
}

func (m *moving) awaitMove(name string, phase movev1alpha1.Phase, text string) (found *movev1alpha1.VolumeMove) {
	m.Helper()
	m.eventually(func() string {
		found = exists[movev1alpha1.VolumeMove](m.fixture, name)
		if s := found.Status; s.Phase != phase || !strings.Contains(s.Message, m.expand(text)) {
			return fmt.Sprintf("want %s with %q, got %s: %s", phase, text, s.Phase, s.Message)
		}
		return ""
	})
	return found
}

// awaitPV waits for a PV's phase and policy, and for whether it has a move's mark.
func (m *moving) awaitPV(name, want string) {
	m.Helper()
	await(m.fixture, "@-"+name, func(pv *corev1.PersistentVolume) string {
		state := fmt.Sprint(pv.Status.Phase, " ", pv.Spec.PersistentVolumeReclaimPolicy)
		if pv.Labels[volumekeys.MoveLabel] != "" {
			state += " marked"
		}
		return state
	}, want)
}

// awaitTidy waits until the move's pods, claim and slot are gone.
func (m *moving) awaitTidy() {
	m.Helper()
	m.eventually(func() string {
		var pods corev1.PodList
		var claims corev1.PersistentVolumeClaimList
		var slots coordinationv1.LeaseList
		m.must(admin.List(m.Context(), &pods, client.InNamespace(m.ns), client.HasLabels{volumekeys.MoveLabel}))
		m.must(admin.List(m.Context(), &claims, client.InNamespace(m.ns), client.HasLabels{volumekeys.MoveLabel}))
		m.must(admin.List(m.Context(), &slots, client.InNamespace(m.ns), client.HasLabels{disruption.SlotLabel}))
		if len(pods.Items)+len(claims.Items)+len(slots.Items) > 0 {
			return fmt.Sprintf("%d pods, %d claims and %d slots are left", len(pods.Items), len(claims.Items), len(slots.Items))
		}
		return ""
	})
}

func (m *moving) pass(span time.Duration) { m.clock.SetTime(m.clock.Now().Add(span)) }

func TestAMoveWaitsForItsTurnAndOutlivesTheOperator(t *testing.T) {
	m := newMoving(t)
	owner := m.create(manifest("v1", "ConfigMap", "owner", ""))
	m.patch(m.claim, fmt.Sprintf("metadata: {labels: {tier: gold}, annotations: {serial: '7'}, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]}", owner.GetUID()))
	budget := m.create(manifest("policy/v1", "PodDisruptionBudget", "db", "spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}"))
	m.patchStatus(budget, "{observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}")
	other := m.node("c")
	m.patch(other, "spec: {unschedulable: true}")
	m.movers.set(func() { m.movers.stuckAt = mover.Finish })

	m.move("m", "claimName: data-db-0, keepSourceFor: 1h")
	m.awaitMove("m", movev1alpha1.Copying, "disruption budget")
	m.awaitPV("target", "Bound Retain marked")
	m.move("second", "claimName: data-db-0")
	m.awaitMove("second", movev1alpha1.Pending, "the VolumeMove m, which is moving the same claim")
	m.delete(exists[movev1alpha1.VolumeMove](m.fixture, "second"))
	m.delete(budget)
	m.awaitMove("m", movev1alpha1.Copying, "@-c.example is cordoned")
	m.alive(m.pod, m.claim)

	m.patch(other, "spec: {unschedulable: false}")
	m.awaitMove("m", movev1alpha1.Syncing, "")
	m.gone(m.pod)
	m.awaitPV("source", "Bound Retain marked")
	m.eventually(func() string {
		rival := m.parse(manifest("v1", "PersistentVolumeClaim", "data-db-0", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 9Gi}}}"))[0]
		if err := admin.Create(m.Context(), rival, client.DryRunAll); !strings.Contains(fmt.Sprint(err), "is replacing this claim") {
			return fmt.Sprint("another claim of the name got ", err)
		}
		return ""
	})
	m.operator.stop()
	m.blankPV("decoy", "b")
	m.movers.set(func() { m.movers.key, m.movers.stuckAt = 1, "" })
	m.start()

	m.awaitMove("m", movev1alpha1.Completed, "@-source on @-a.example keeps the earlier data until")
	m.awaitPodOn("b")
	equal(m.fixture, "the pod's volumes", m.startedOn(), []string{m.expand("@-source"), m.expand("@-target")})
	now := exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0")
	equal(m.fixture, "labels", now.Labels, m.claim.Labels)
	equal(m.fixture, "owners", now.OwnerReferences, m.claim.OwnerReferences)
	equal(m.fixture, "annotation", now.Annotations["serial"], "7")
	m.awaitEvent(now, "MoveCompleted", "@-target")
	m.movers.set(func() {
		limited := func(o mover.Order) bool { return o.BytesPerSecond == 5<<20 }
		if slices.ContainsFunc(m.movers.orders, func(o mover.Order) bool { return limited(o) != (o.Task == mover.Copy) }) {
			t.Errorf("only the live passes have a limit, but the orders were %+v", m.movers.orders)
		}
	})
	m.awaitTidy()
	m.awaitPV("target", "Bound Delete")

	m.delete(exists[movev1alpha1.VolumeMove](m.fixture, "m"))
	m.awaitPV("source", "Released Retain marked")
	m.pass(time.Hour)
	m.patch(exists[corev1.PersistentVolume](m.fixture, "@-source"), "metadata: {labels: {looked: again}}")
	m.awaitPV("source", "Released Delete")
}

func TestAMoveThatEndsEarlyLeavesThePodWhereItWas(t *testing.T) {
	m := newMoving(t)
	m.movers.set(func() {
		m.movers.stuckAt, m.movers.failure = mover.Copy, &mover.Failure{Reason: mover.Unreadable, Message: "base/1 can't be read at offset 4096"}
	})
	m.move("bad-sector", "claimName: data-db-0")
	m.awaitMove("bad-sector", movev1alpha1.Failed, "base/1 can't be read at offset 4096")
	m.awaitPV("target", "Released Delete")
	m.alive(m.pod, m.claim)

	m.blankPV("next", "b")
	m.movers.set(func() { m.movers.stuckAt, m.movers.failure = mover.Finish, nil })
	cancelled := m.move("cancelled", "claimName: data-db-0")
	m.awaitMove("cancelled", movev1alpha1.Syncing, "")
	m.gone(m.pod)
	m.delete(cancelled)
	m.gone(cancelled)
	m.awaitPodOn("a")
	equal(m.fixture, "the pod's volumes", m.startedOn(), []string{m.expand("@-source"), m.expand("@-source")})
	m.awaitPV("source", "Bound Delete")
	m.awaitPV("next", "Released Delete")
	m.awaitTidy()

	m.blankPV("last", "b")
	forced := m.move("forced", "claimName: data-db-0")
	m.awaitMove("forced", movev1alpha1.Syncing, "")
	m.patch(forced, "metadata: {finalizers: null}")
	m.delete(forced)
	m.awaitPodOn("a")
	equal(m.fixture, "the pod's volumes", slices.Compact(m.startedOn()), []string{m.expand("@-source")})
	m.awaitPV("last", "Released Delete")
	m.awaitTidy()
}

func TestDeletingAClaimThatAMoveHoldsIsRefused(t *testing.T) {
	m := newMoving(t)
	m.movers.set(func() { m.movers.stuckAt = mover.Finish })
	cancelled := m.move("m", "claimName: data-db-0")
	m.awaitMove("m", movev1alpha1.Syncing, "")
	m.eventually(func() string {
		if err := admin.Delete(m.Context(), m.claim); !strings.Contains(fmt.Sprint(err), "cancel the move") {
			return fmt.Sprint("deleting the claim gave ", err)
		}
		return ""
	})

	for _, user := range []string{
		"system:serviceaccount:kube-system:generic-garbage-collector", "system:serviceaccount:kube-system:namespace-controller",
		"system:kube-controller-manager", "system:serviceaccount:another-release:local-storage-operator",
	} {
		config := rest.CopyConfig(adminConfig)
		config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
		as, err := client.New(config, client.Options{})
		m.must(err)
		m.must(as.Delete(m.Context(), m.claim))
	}

	m.delete(cancelled)
	m.gone(cancelled)
	m.awaitPodOn("a")
	m.awaitTidy()
	m.must(admin.Delete(m.Context(), exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0"), client.DryRunAll))
}

func TestAPodWithNoGracePeriodIsSeenToStop(t *testing.T) {
	m := newMoving(t)
	set := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}, ObjectMeta: metav1.ObjectMeta{Namespace: m.ns, Name: "db"}}
	m.patch(set, "spec: {template: {spec: {terminationGracePeriodSeconds: 0}}}")
	m.gone(m.pod)
	pod := m.awaitPodOn("a")
	m.move("m", "claimName: data-db-0")
	m.awaitMove("m", movev1alpha1.Completed, "")
	if _, stopped := m.stopped.Load(pod.UID); !stopped {
		t.Error("the last pass did not wait for kubelet to stop the pod")
	}
}

func TestAMoveGoesBackIfThePodNoLongerFitsTheTarget(t *testing.T) {
	m := newMoving(t)
	m.patch(m.a, `metadata: {annotations: {nodekit.dev/retiring: "true"}}`)
	m.movers.set(func() { m.movers.stuckAt = mover.Finish })
	m.move("m", "claimName: data-db-0")
	m.awaitMove("m", movev1alpha1.Syncing, "")
	m.patch(m.b, "spec: {taints: [{key: reserved, effect: NoSchedule}]}")
	m.movers.set(func() { m.movers.stuckAt = "" })
	ended := await(m.fixture, "m", func(m *movev1alpha1.VolumeMove) bool { return m.Status.Phase.Ended() }, true)
	if !strings.Contains(ended.Status.Message, "does not tolerate the taint") {
		t.Fatal(ended.Status.Message)
	}
	m.awaitPodOn("a")
}

func TestAnAutomaticMoveIsRepeatedIfItsPodCannotReturn(t *testing.T) {
	m := newMoving(t)
	class := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}, ObjectMeta: metav1.ObjectMeta{Name: m.ns}}
	m.patch(class, "metadata: {annotations: {nodekit.dev/move-when: NodeLeaving}}")
	m.movers.set(func() {
		m.movers.stuckAt, m.movers.failure = mover.Finish, &mover.Failure{Reason: mover.TargetFull, Message: "the target is full"}
	})
	m.patch(m.a, fmt.Sprintf(`{spec: {unschedulable: true}, metadata: {annotations: {nodekit.dev/leaving.v1: '{"id": "1", "deadline": %q, "losesDisks": true}'}}}`,
		m.clock.Now().Add(24*time.Hour).Format(time.RFC3339)))
	m.gone(m.claim)
	m.awaitEvent(exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0"), "MoveFailed", "the target is full")
	m.awaitPV("source", "Bound Delete")

	m.movers.set(func() { m.movers.stuckAt, m.movers.failure = "", nil })
	m.blankPV("next", "b")
	m.pass(time.Hour)
	m.operator.runPasses()
	m.awaitPodOn("b")
}

func TestTheSourceOfADamagedCopyIsNeverCleaned(t *testing.T) {
	m := newMoving(t)
	m.movers.set(func() { m.movers.skipped = []string{"base/1 at offset 4096"} })
	m.move("m", "claimName: data-db-0, skipUnreadable: true, keepSourceFor: 0s")
	equal(m.fixture, "the skipped places", m.awaitMove("m", movev1alpha1.Completed, "are now zeros").Status.Copy.Skipped, []string{"base/1 at offset 4096"})
	m.awaitPV("source", "Released Retain")
}

func TestAMoveThatCannotWorkIsRefusedBeforeAnyChange(t *testing.T) {
	m := newMoving(t)
	bare, foreign := m.bind(m.blankPV("bare", "a")), m.blankPV("foreign", "a")
	m.create(manifest("v1", "Pod", "bare", "spec: {containers: [{name: a, image: a}], volumes: [{name: a, persistentVolumeClaim: {claimName: "+bare.GetName()+"}}]}"))
	m.patch(foreign, "metadata: {annotations: {pv.kubernetes.io/provisioned-by: null}}")
	m.bind(foreign)
	m.patch(m.b, "spec: {taints: [{key: reserved, effect: NoSchedule}]}")
	for spec, want := range map[string]string{
		"claimName: missing":   "there is no claim missing",
		"claimName: @-bare":    "has no controller that would create it again",
		"claimName: @-foreign": "not a local volume of nodekit's",
	} {
		name := m.expand(strings.TrimPrefix(spec, "claimName: "))
		m.move(name, spec)
		m.awaitMove(name, movev1alpha1.Failed, want)
	}
	m.move("tainted", "claimName: data-db-0")
	m.awaitMove("tainted", movev1alpha1.Pending, "Looking for a target")
	m.pass(time.Minute)
	m.awaitMove("tainted", movev1alpha1.Failed, "does not tolerate the taint reserved:NoSchedule")
	m.awaitPV("target", "Available Delete")
	m.alive(m.pod, m.claim)
}

func TestAClassCanAskForMoves(t *testing.T) {
	m := newMoving(t)
	moves := func() (all []string) {
		var list movev1alpha1.VolumeMoveList
		m.must(admin.List(m.Context(), &list, client.InNamespace(m.ns)))
		for _, one := range list.Items {
			all = append(all, one.Spec.ClaimName+" "+one.Labels["nodekit.dev/move-cause"]+" "+string(one.Status.Phase))
		}
		slices.Sort(all)
		return all
	}
	awaitMoves := func(want ...string) {
		t.Helper()
		m.eventually(func() string {
			if got := moves(); !slices.Equal(got, want) {
				return fmt.Sprintf("the moves are %q, and not %q", got, want)
			}
			return ""
		})
	}
	leave := func(node object, within time.Duration, losesDisks bool) {
		m.patch(node, fmt.Sprintf(`metadata: {annotations: {nodekit.dev/leaving.v1: '{"id": "1", "deadline": %q, "losesDisks": %t}'}}`, m.clock.Now().Add(within).Format(time.RFC3339), losesDisks))
	}
	m.patch(exists[corev1.PersistentVolume](m.fixture, "@-source"), "metadata: {annotations: {nodekit.dev/problem: 'DiskFailing: it has run out of spares'}}")
	m.operator.runPasses()
	equal(m.fixture, "the moves of a class that has not asked", moves(), nil)

	class := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}, ObjectMeta: metav1.ObjectMeta{Name: m.ns}}
	m.patch(class, "metadata: {annotations: {nodekit.dev/move-when: 'DiskFailing, NodeLeaving'}}")
	awaitMoves("data-db-0 DiskFailing Completed")
	m.awaitPodOn("b")

	m.blankPV("refuge", "a")
	leave(m.b, 24*time.Hour, false)
	m.operator.runPasses()
	leave(m.b, 2*time.Minute, true)
	m.awaitEvent(exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0"), "NoTimeToMove", "a move may take 8m24s")
	equal(m.fixture, "the moves after a reboot's notice and a short one", len(moves()), 1)

	// The termination handler cordons such a node, and leaves its pods until just before the deadline.
	m.patch(m.b, "spec: {unschedulable: true}")
	leave(m.b, 24*time.Hour, true)
	awaitMoves("data-db-0 DiskFailing Completed", "data-db-0 NodeLeaving Completed")
	m.awaitPodOn("a")
}
