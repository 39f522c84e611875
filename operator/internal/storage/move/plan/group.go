package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// A pod with several local volumes changes node by a group of moves: a leader, and a companion for each other claim. They make a two-phase commit.
//
//  1. All copy. The leader stops the pod once every companion is Queued in the phase Copying, and the companions follow it.
//  2. All verify. A companion then enters Switching, in which only the loss of its target or its claim can cancel it, and waits there.
//  3. The leader switches once every companion is waiting. Its phase Starting tells them to switch, and its failure tells them to cancel.
//
// Until the last claim has switched, one of the pod's claims is held, so the pod can't write to some volumes and not to others.

// companionName is unlike that of any earlier move's companion.
func companionName(leader *move.VolumeMove, claim string) string {
	return derivedName(claim, string(leader.UID)+claim)
}

func derivedName(claim, seed string) string {
	return fmt.Sprintf("%s-%.4x", strings.TrimRight(claim[:min(len(claim), 200)], ".-"), sha256.Sum256([]byte(seed)))
}

// Place returns a leader's entry for a move, if the leader is waiting for that move to join it.
func Place(leader, m *move.VolumeMove) (move.Companion, bool) {
	for _, c := range leader.Status.Companions {
		if leader.Namespace == m.Namespace && leader.Status.Phase == move.Copying && c.Name == m.Name && c.ClaimName == m.Spec.ClaimName && (c.UID == "" || c.UID == m.UID) {
			return c, true
		}
	}
	return move.Companion{}, false
}

// Group names the moves that wait for this one: its leader, or its companions.
func Group(m *move.VolumeMove) (names []string) {
	if m.Status.Leader.Name != "" {
		return []string{m.Status.Leader.Name}
	}
	for _, c := range m.Status.Companions {
		names = append(names, c.Name)
	}
	return names
}

// Claims names all the claims that move with a leader, its own included. It is empty for a move with no companions, and for nil.
func Claims(leader *move.VolumeMove) (names []string) {
	if leader == nil || len(leader.Status.Companions) == 0 {
		return nil
	}
	for _, c := range leader.Status.Companions {
		names = append(names, c.ClaimName)
	}
	return append(names, leader.Spec.ClaimName)
}

// Claims names all the claims of the move's group, if it has one.
func (w *World) Claims() []string { return append(Claims(w.Move), Claims(w.Leader)...) }

// Follows tells whether the move is a companion.
func (w *World) Follows() bool { return w.Move.Status.Leader.Name != "" }

func (w *World) leaderIn(phases ...move.Phase) bool {
	return w.Leader != nil && slices.Contains(phases, w.Leader.Status.Phase)
}

// groupFault says which other move of the group can no longer switch, or gives "".
func (w *World) groupFault() string {
	fault := func(name string, m *move.VolumeMove) string {
		switch subject := "it moves together with the VolumeMove " + name; {
		case m == nil:
			return subject + ", which is gone"
		case m.Status.Failure != nil:
			return subject + ", which has failed: " + m.Status.Failure.Message
		}
		return ""
	}
	if w.Follows() {
		return fault(w.Move.Status.Leader.Name, w.Leader)
	}
	for i, c := range w.Move.Status.Companions {
		if text := fault(c.Name, w.Companions[i]); text != "" && c.UID != "" {
			return text
		}
	}
	return ""
}

// recruit creates the companions, and tells whether all of them have begun. So nothing is copied if one of them is refused.
func (p *planner) recruit() bool {
	for i, m := range p.Companions {
		c := &p.Status.Companions[i]
		if m != nil {
			c.UID = m.UID
			continue
		}
		p.do(Action{Verb: Create, Object: &move.VolumeMove{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Move.Namespace, Name: c.Name, OwnerReferences: []metav1.OwnerReference{
				{APIVersion: move.GroupVersion.String(), Kind: move.Kind, Name: p.Move.Name, UID: p.Move.UID},
			}},
			// Whoever has accepted damage to one claim has not accepted it for the others, so skipUnreadable is not passed on.
			Spec: move.VolumeMoveSpec{ClaimName: c.ClaimName, TargetNode: p.Status.Target.Node, TargetVolume: c.TargetVolume, KeepSourceFor: p.Move.Spec.KeepSourceFor},
		}})
	}
	return !p.awaitCompanions(func(s *move.VolumeMoveStatus) bool { return s.Leader.UID == p.Move.UID })
}

// RepairName is that of the move that brings a Stranded move's claim together with the pod's other claims again.
func RepairName(m *move.VolumeMove) string {
	return derivedName(m.Spec.ClaimName, string(m.UID)+"/repair")
}

// Stranded tells whether a companion has lost its target after its leader has switched. The pod can then start on neither node.
func (w *World) Stranded() bool {
	s := &w.Move.Status
	return s.Phase == move.Cancelling && s.Failure.Reason == move.ReasonTargetLost && w.leaderIn(move.Starting, move.Completed) &&
		w.Move.DeletionTimestamp == nil && !w.NamespaceEnding
}

// repair names no target, so the claim goes to the others' node if that has room, and otherwise they all go to one that has.
func (p *planner) repair() {
	p.do(Action{Verb: Create, Object: &move.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Move.Namespace, Name: RepairName(p.Move)},
		Spec:       move.VolumeMoveSpec{ClaimName: p.Move.Spec.ClaimName, KeepSourceFor: p.Move.Spec.KeepSourceFor},
	}})
}

// createdByLeader tells whether a move exists only to be a companion.
func createdByLeader(m *move.VolumeMove) bool {
	return slices.ContainsFunc(m.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == move.Kind })
}

func copied(s *move.VolumeMoveStatus) bool   { return s.Phase == move.Copying && s.Queued }
func verified(s *move.VolumeMoveStatus) bool { return s.Phase == move.Switching }

// lagging returns the index of a companion that has not come far enough, or -1.
func (w *World) lagging(farEnough func(*move.VolumeMoveStatus) bool) int {
	return slices.IndexFunc(w.Companions, func(m *move.VolumeMove) bool { return m == nil || !farEnough(&m.Status) })
}

// CompanionsCopied tells whether every companion is ready for the pod to stop.
func (w *World) CompanionsCopied() bool { return w.lagging(copied) < 0 }

// CompanionsVerified tells whether every companion is ready to switch.
func (w *World) CompanionsVerified() bool { return w.lagging(verified) < 0 }

// awaitCompanions tells whether there is a companion to wait for, and if so says that in the status.
func (p *planner) awaitCompanions(farEnough func(*move.VolumeMoveStatus) bool) bool {
	i := p.lagging(farEnough)
	if i < 0 {
		return false
	}
	c, news := p.Status.Companions[i], ""
	if m := p.Companions[i]; m != nil && m.Status.Message != "" {
		news = " It says: " + m.Status.Message
	}
	p.Status.Queued = true
	p.say("Waiting for the VolumeMove %s, which moves the pod's claim %s.%s", c.Name, c.ClaimName, news)
	return true
}

func (p *planner) awaitLeader(done string) {
	p.Status.Queued, p.Status.BlockedSince = true, metav1.MicroTime{}
	p.say("%s. Waiting for the VolumeMove %s, which leads the moves of the pod's claims.", done, p.Status.Leader.Name)
}

// stale tells whether a copy should be refreshed. A companion refreshes only along with its leader, or there might never be a moment when all are ready.
func (w *World) stale() bool {
	now := w.Now
	if w.Follows() {
		if w.Leader.Status.Copy.Task == "" {
			return false
		}
		now = w.Leader.Status.Copy.StartedAt.Time
	}
	return now.Sub(w.Move.Status.Copy.ProgressedAt.Time) > refreshAfter
}
