package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// searchTime lets a volume that has only just become free reach the operator's cache, and so too a move that was created together with this one.
const searchTime = 2 * time.Second

// Candidate is what is known of a move that has yet to begin.
type Candidate struct {
	Now      time.Time
	Move     *move.VolumeMove
	Operator string
	// Workload is nil if there is no such claim.
	Workload *fit.Workload
	// Node has the source. It is empty if that Node is gone.
	Node string
	// Ahead names another move that must end first, and says why.
	Ahead string
	// Leader is the move that waits for this one to join it, or nil.
	Leader *move.VolumeMove
	// Pending has the namespace's other moves that have yet to begin, by their claim. One of those serves as the companion for its claim.
	Pending map[string]*move.VolumeMove
	// Forbidden is the API server's refusal to create the claim again.
	Forbidden string
	// Choice is set if WantsTarget.
	Choice fit.Choice
}

func (c *Candidate) refusal() string {
	switch {
	case c.Leader == nil && createdByLeader(c.Move):
		return "the VolumeMove that created this one has ended"
	case c.Workload == nil:
		return "there is no claim " + c.Move.Spec.ClaimName + " in this namespace"
	case c.Workload.Refusal() != "":
		return c.Workload.Refusal()
	case c.Leader == nil && c.outOfDanger():
		return "the claim no longer has the PV that was in danger"
	case c.Node == "":
		return "the Node of the PV " + c.Workload.Source.Name + " is gone"
	}
	return c.Forbidden
}

// AutomaticName is that of the move that the operator creates for a claim whose PV is in danger.
func AutomaticName(claim string, source types.UID) string { return derivedName(claim, string(source)) }

// outOfDanger tells whether an automatic move's claim has got another PV while the move waited.
func (c *Candidate) outOfDanger() bool {
	return c.Move.Labels[volumekeys.MoveCauseLabel] != "" && c.Move.Name != AutomaticName(c.Move.Spec.ClaimName, c.Workload.Source.UID)
}

func (c *Candidate) wait() string {
	switch source := c.Workload.Source; {
	case source.Labels[volumekeys.MoveLabel] != "":
		return "an earlier move to finish with the PV " + source.Name
	case !noted(source) || source.Status.Phase != corev1.VolumeBound:
		return "the storage agent on " + c.Node + " to record the claim on the PV " + source.Name
	}
	return ""
}

// WantsTarget tells whether only a target is missing.
func (c *Candidate) WantsTarget() bool { return c.Ahead == "" && c.refusal() == "" && c.wait() == "" }

// lacksCompanion tells whether a claim that must move too has no move of its own yet.
func (c *Candidate) lacksCompanion() bool {
	return slices.ContainsFunc(c.Choice.Companions, func(other fit.Companion) bool { return c.Pending[other.Claim.Name] == nil })
}

func (c *Candidate) companions() (all []move.Companion) {
	for _, chosen := range c.Choice.Companions {
		claim := chosen.Claim.Name
		reference := move.Reference{Name: companionName(c.Move, claim)}
		if m := c.Pending[claim]; m != nil {
			reference = move.Reference{Name: m.Name, UID: m.UID}
		}
		all = append(all, move.Companion{Reference: reference, ClaimName: claim, TargetVolume: chosen.Volume.Name})
	}
	return all
}

// Admit refuses a move, has it wait, or begins it.
func Admit(c *Candidate) move.VolumeMoveStatus {
	p := newPlanner(&World{Now: c.Now, Move: c.Move})
	if p.Status.Phase == "" {
		p.Status.Operator = c.Operator
		p.enter(move.Pending, "")
	}
	refuse := func(reason, message string) {
		p.Status.Failure = &move.Failure{Reason: reason, Message: message}
		p.enter(move.Failed, "Nothing was done, because %s.", message)
	}
	switch {
	case c.Ahead != "":
		p.Status.Queued = true
		p.say("Waiting for %s.", c.Ahead)
	case c.refusal() != "":
		refuse(move.ReasonUnmovable, c.refusal())
	case c.wait() != "":
		p.say("Waiting for %s.", c.wait())
	case c.Choice.Refusal != "" && c.Now.Sub(p.Status.Since.Time) < searchTime:
		p.say("Looking for a target.")
	case c.Choice.Refusal != "":
		refuse(move.ReasonNoTarget, c.Choice.Refusal)
	case c.Choice.Volume == nil:
		p.Status.Queued = true
		p.say("Waiting for other moves to finish on the best target's node.")
	case c.lacksCompanion() && c.Now.Sub(p.Status.Since.Time) < searchTime:
		// A move that came too late to join would stop the pod a second time.
		p.say("Looking for moves of the pod's other claims.")
	default:
		source, target := c.Workload.Source, c.Choice.Volume
		p.Status.ClaimUID, p.Status.InUse = c.Workload.Claim.UID, c.Workload.InUse
		p.Status.Source = move.Volume{Name: source.Name, UID: source.UID, Node: c.Node}
		p.Status.Target = move.Volume{Name: target.Name, UID: target.UID, Node: c.Choice.Node}
		p.Status.Copy.ProgressedAt, p.Status.Companions = micro(c.Now), c.companions()
		if c.Leader != nil {
			p.Status.Leader = move.Reference{Name: c.Leader.Name, UID: c.Leader.UID}
		}
		p.enter(move.Copying, "Reserving the PV %s.", target.Name)
	}
	return p.finish().Status
}
