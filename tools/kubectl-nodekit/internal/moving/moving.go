// Package moving says which claims and volumes a VolumeMove is at work on, and which moves need a person.
package moving

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// Kind is that of a VolumeMove.
var Kind = move.GroupVersion.WithKind(move.Kind)

// UnderWay returns the claim's move that has not ended, or nil. Of several, one has begun and the others wait for it.
func UnderWay(s *cluster.Snapshot, namespace, claim string) *move.VolumeMove {
	ofClaim := func(m *move.VolumeMove) bool {
		return m.Namespace == namespace && m.Spec.ClaimName == claim && !m.Status.Phase.Ended()
	}
	return cmp.Or(s.Moves.Find(func(m *move.VolumeMove) bool { return ofClaim(m) && m.Status.Target.Name != "" }), s.Moves.Find(ofClaim))
}

// On lists the moves under way that have their source or their target on a node.
func On(s *cluster.Snapshot, node string) (all []*move.VolumeMove) {
	for i := range s.Moves.Items {
		if m := &s.Moves.Items[i]; !m.Status.Phase.Ended() && (m.Status.Source.Node == node || m.Status.Target.Node == node) {
			all = append(all, m)
		}
	}
	return all
}

// Staging tells whether a claim is the one by which a move holds its target.
func Staging(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Labels[volumekeys.MoveLabel] != ""
}

// Holds tells whether a move's finalizer is on the claim, which may be nil.
func Holds(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && slices.Contains(claim.Finalizers, move.Finalizer)
}

// Cancellable tells whether deleting a move in this phase gives the claim its source back.
func Cancellable(phase move.Phase) bool {
	return slices.Contains([]move.Phase{"", move.Pending, move.Copying, move.Stopping, move.Syncing}, phase)
}

// Cancel is the command that cancels a move.
func Cancel(m *move.VolumeMove) string {
	return phrase.Kubectl("-n", m.Namespace, "delete", "volumemove", m.Name)
}

// Follow is the command that shows a move's progress.
func Follow(m *move.VolumeMove) string {
	return phrase.Nodekit("volume", "move", "-n", m.Namespace, m.Spec.ClaimName)
}

// Describe is the finding for a move that is under way. It is a problem if the move is stuck.
func Describe(m *move.VolumeMove, now time.Time) finding.Finding {
	route := ""
	if m.Status.Target.Name != "" {
		route = " from " + m.Status.Source.Node + " to " + m.Status.Target.Node
	}
	f := finding.New(finding.Waiting, "Moving", "VolumeMove %s/%s is moving the claim %s%s.", m.Namespace, m.Name, m.Spec.ClaimName, route).
		With(phrase.Cause(string(m.Status.Phase), m.Status.Message))
	why := stuck(m, now)
	if why == "" {
		return f.Do("To follow it:", Follow(m))
	}
	f = f.With(why)
	f.Severity, f.Code = finding.Problem, "MoveStuck"
	const advice = "Remove what it waits for, and check that the operator runs."
	if Cancellable(m.Status.Phase) && m.DeletionTimestamp == nil {
		return f.Do(advice+" Or cancel the move:", Cancel(m))
	}
	return f.Do(advice, phrase.Kubectl("-n", m.Namespace, "describe", "volumemove", m.Name))
}

const (
	// answerTime is long enough for an operator to take over from another.
	answerTime = time.Minute
	// switchTime is for the phases that take seconds, and in which the pod is down.
	switchTime = 5 * time.Minute
)

// stuck says why a move needs a person, or gives "". A move may rightly wait for hours for other moves.
func stuck(m *move.VolumeMove, now time.Time) string {
	s := &m.Status
	if s.Queued {
		return ""
	}
	since, allowed := s.Since.Time, disruption.StalledAfter
	switch s.Phase {
	case "":
		if now.Sub(m.CreationTimestamp.Time) > answerTime {
			return "No operator has taken it up."
		}
		return ""
	case move.Copying, move.Syncing:
		if s.Phase == move.Copying && !s.BlockedSince.IsZero() && now.Sub(s.BlockedSince.Time) > allowed {
			return "It has long been waiting to stop the claim's pods."
		}
		since = cmp.Or(s.Copy.ProgressedAt.Time, since)
	case move.Switching, move.Cancelling:
		allowed = switchTime
	}
	if now.Sub(since) > allowed {
		return "It last got further " + phrase.When(since, now) + "."
	}
	return ""
}
