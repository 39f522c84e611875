package scenario_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	movev1alpha1 "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/move"
)

// addLogs gives the pod a second claim, @-logs, on its node.
func (m *moving) addLogs() {
	m.Helper()
	m.bind(m.blankPV("logs", "a"))
	set := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}, ObjectMeta: metav1.ObjectMeta{Namespace: m.ns, Name: "db"}}
	m.patch(set, "spec: {template: {spec: {volumes: [{name: logs, persistentVolumeClaim: {claimName: @-logs}}]}}}")
	m.gone(m.pod)
	m.pod = m.awaitPodOn("a")
}

func (m *moving) volumesOfPod() (names []string) {
	for _, claim := range []string{"data-db-0", "@-logs"} {
		names = append(names, strings.TrimPrefix(exists[corev1.PersistentVolumeClaim](m.fixture, claim).Spec.VolumeName, m.ns+"-"))
	}
	return names
}

func TestAPodsClaimsChangeNodeTogetherOrNotAtAll(t *testing.T) {
	m := newMoving(t)
	m.addLogs()
	m.blankPV("target2", "b")
	m.movers.set(func() { m.movers.stuckAt = mover.Finish })
	m.move("first", "claimName: data-db-0")
	m.awaitMove("first", movev1alpha1.Pending, "Looking for moves of the pod's other claims")
	m.pass(3 * time.Second)
	companion := m.awaitMove("first", movev1alpha1.Syncing, "").Status.Companions[0]
	m.delete(m.awaitMove(companion.Name, movev1alpha1.Syncing, ""))
	m.awaitMove("first", movev1alpha1.Failed, "it moves together with the VolumeMove "+companion.Name)
	m.awaitPodOn("a")
	equal(m.fixture, "the volumes after a cancellation", m.volumesOfPod(), []string{"source", "logs"})
	m.awaitTidy()

	// A user who asks for both claims gets one pause, and each claim the volume that was named.
	m.blankPV("next1", "b")
	m.blankPV("next2", "b")
	m.movers.set(func() { m.movers.stuckAt, m.movers.orders = "", nil })
	starts := len(m.startedOn())
	m.move("data", "claimName: data-db-0, targetVolume: @-next2")
	m.awaitMove("data", movev1alpha1.Pending, "Looking for moves of the pod's other claims")
	m.move("logs", "claimName: @-logs, targetVolume: @-next1")
	m.awaitMove("data", movev1alpha1.Completed, "keeps the earlier data until")
	m.awaitMove("logs", movev1alpha1.Completed, "keeps the earlier data until")
	m.awaitPodOn("b")
	equal(m.fixture, "the volumes after the move", m.volumesOfPod(), []string{"next2", "next1"})
	equal(m.fixture, "the pod's starts", len(m.startedOn())-starts, 1)
	var moves movev1alpha1.VolumeMoveList
	m.must(admin.List(m.Context(), &moves, client.InNamespace(m.ns)))
	equal(m.fixture, "the number of moves", len(moves.Items), 3)
	m.movers.set(func() {
		if slices.ContainsFunc(m.movers.orders, func(o mover.Order) bool { return o.Task == mover.Copy && o.BytesPerSecond != 5<<19 }) {
			t.Errorf("the moves do not share the limit: %+v", m.movers.orders)
		}
	})
	m.awaitTidy()
}

func TestAClaimWhoseTargetFailsAfterItsLeadersSwitchIsMovedAgain(t *testing.T) {
	m := newMoving(t)
	m.addLogs()
	doomed := m.blankPV("target2", "b")
	// This keeps the companion from switching, once the leader has.
	m.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: @}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumes], resourceNames: [@-target2]}]},
  validations: [{expression: "object.spec.?claimRef.?name.orValue('') != '@-logs'", message: not yet}]}}`)
	m.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: @}, spec: {policyName: @, validationActions: [Deny]}}`)
	m.eventually(func() string {
		if err := admin.Patch(m.Context(), doomed, m.mergePatch("spec: {claimRef: {name: @-logs}}"), client.DryRunAll); err == nil {
			return "the policy is not in force"
		}
		return ""
	})
	m.move("m", "claimName: data-db-0")
	m.awaitMove("m", movev1alpha1.Pending, "Looking for moves")
	m.pass(3 * time.Second)
	leader := m.awaitMove("m", movev1alpha1.Starting, "other claims")
	m.blankPV("spare", "b")
	m.patch(doomed, "metadata: {annotations: {nodekit.dev/problem: 'DiskMissing: it is gone'}}")
	m.awaitMove(leader.Status.Companions[0].Name, movev1alpha1.Failed, "it is gone")
	m.awaitPodOn("b")
	equal(m.fixture, "the volumes", m.volumesOfPod(), []string{"target", "spare"})
}

func TestCancellingEveryMoveBringsThePodBack(t *testing.T) {
	m := newMoving(t)
	m.movers.set(func() { m.movers.stuckAt = mover.Finish })
	m.endanger()
	m.gone(m.pod)
	m.blankPV("next", "b")

	m.must(move.CancelAll(m.Context(), admin, m.ns, time.Hour))
	equal(m.fixture, "the target's policy", exists[corev1.PersistentVolume](m.fixture, "@-target").Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	m.operator.runPasses()
	var moves movev1alpha1.VolumeMoveList
	m.must(admin.List(m.Context(), &moves, client.InNamespace(m.ns)))
	equal(m.fixture, "the number of moves", len(moves.Items), 0)
	m.pod = m.awaitPodOn("a")

	m.move("m", "claimName: data-db-0")
	m.awaitMove("m", movev1alpha1.Syncing, "")
	m.operator.stop()
	if err := move.CancelAll(m.Context(), admin, m.ns, 3*time.Second); err == nil {
		t.Error("the cancellation succeeded with no operator, though the pod is down")
	}
	m.start()
	m.awaitPodOn("a")
	m.awaitTidy()
}

// endanger has the claim's disk fail, in a class that asks for a move.
func (m *moving) endanger() {
	m.Helper()
	class := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}, ObjectMeta: metav1.ObjectMeta{Name: m.ns}}
	m.patch(class, "metadata: {annotations: {nodekit.dev/move-when: DiskFailing}}")
	m.patch(exists[corev1.PersistentVolume](m.fixture, "@-source"), "metadata: {annotations: {nodekit.dev/problem: 'DiskFailing: it has run out of spares'}}")
}

func (m *moving) allMoves() []movev1alpha1.VolumeMove {
	m.Helper()
	var moves movev1alpha1.VolumeMoveList
	m.must(admin.List(m.Context(), &moves, client.InNamespace(m.ns)))
	return moves.Items
}

func (m *moving) awaitFirstMove() (name string) {
	m.Helper()
	m.eventually(func() string {
		for _, found := range m.allMoves() {
			name = found.Name
			return ""
		}
		return "there is no move"
	})
	return name
}

func TestAnAutomaticMoveLeavesAClaimThatIsOutOfDanger(t *testing.T) {
	m := newMoving(t)
	m.endanger()
	name := m.awaitFirstMove()
	done := m.awaitMove(name, movev1alpha1.Completed, "")
	m.awaitPodOn("b")
	m.delete(done)
	m.gone(done)

	// This is how a move stands that has waited while another took its claim along.
	m.blankPV("next", "b")
	m.must(admin.Create(m.Context(), &movev1alpha1.VolumeMove{ObjectMeta: metav1.ObjectMeta{Namespace: m.ns, Name: name, Labels: done.Labels}, Spec: done.Spec}))
	m.eventually(func() string {
		if s := exists[movev1alpha1.VolumeMove](m.fixture, name).Status; !s.Phase.Ended() {
			return "the move is " + string(s.Phase) + ": " + s.Message
		}
		return ""
	})
	equal(m.fixture, "the claim's volume", exists[corev1.PersistentVolumeClaim](m.fixture, "data-db-0").Spec.VolumeName, m.ns+"-target")
}

func TestALongAutomaticMoveStaysCancelled(t *testing.T) {
	m := newMoving(t)
	m.movers.set(func() { m.movers.stuckAt = mover.Copy })
	m.endanger()
	long := m.awaitMove(m.awaitFirstMove(), movev1alpha1.Copying, "Copying the data")
	m.pass(20 * time.Minute)
	m.operator.runPasses()
	m.delete(long)
	m.gone(long)
	m.operator.runPasses()
	equal(m.fixture, "the number of moves", len(m.allMoves()), 0)
}
