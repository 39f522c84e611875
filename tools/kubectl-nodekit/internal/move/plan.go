// Package move plans a VolumeMove, starts it, and follows it.
package move

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/operator/api/move/fit"
	api "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// ErrNoCRD means that the cluster can have no VolumeMove.
var ErrNoCRD = errors.New("the cluster has no VolumeMove CRD, so the storage operator is not installed or is too old. Upgrade nodekit, and apply its CRDs")

// Step is where one claim would go, or why it can't.
type Step struct {
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
	Source    End    `json:"source,omitzero"`
	Target    End    `json:"target,omitzero"`
	// Move names the VolumeMove that is under way already, if there is one.
	Move    string `json:"move,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Companions are the pod's other claims, which must go to the target's node too.
	Companions []Step `json:"companions,omitempty"`
}

// End is a PV and its node.
type End struct {
	Volume string `json:"volume"`
	Node   string `json:"node"`
}

func (e End) String() string { return e.Volume + " on " + e.Node }

func endOf(v api.Volume) End { return End{v.Name, v.Node} }

// StepOf describes a move that is under way.
func StepOf(m *api.VolumeMove) Step {
	step := Step{Namespace: m.Namespace, Claim: m.Spec.ClaimName, Source: endOf(m.Status.Source), Target: endOf(m.Status.Target), Move: m.Name}
	for _, c := range m.Status.Companions {
		step.Companions = append(step.Companions, Step{Namespace: m.Namespace, Claim: c.ClaimName, Target: End{c.TargetVolume, step.Target.Node}, Move: c.Name})
	}
	return step
}

// Flatten returns the step and its companions, as one step for each claim.
func (s Step) Flatten() []Step {
	companions := s.Companions
	s.Companions = nil
	return append([]Step{s}, companions...)
}

func (s Step) printCompanions(to screen.Screen) {
	for _, c := range s.Companions {
		to.Say(screen.Plain, "The pod's claim "+c.Claim+" moves with it, to "+c.Target.String()+".")
	}
}

// Plan is the output of `volume move --dry-run`.
type Plan struct {
	screen.Header
	Step
}

// Print writes the plan.
func (p Plan) Print(s screen.Screen, _ bool) {
	claim := "The claim " + p.Namespace + "/" + p.Claim
	switch {
	case p.Refusal != "":
		s.Say(screen.Bad, claim+" can't be moved, because "+phrase.Sentence(p.Refusal))
	case p.Move != "":
		s.Say(screen.Plain, claim+" is being moved already, by VolumeMove "+p.Move+".")
	default:
		s.Say(screen.Plain, claim+" would move from "+p.Source.String()+" to "+p.Target.String()+".")
	}
	p.printCompanions(s)
}

// Planner chooses targets as the operator does. Each choice takes the earlier ones as made.
type Planner struct{ cluster fit.Cluster }

// NewPlanner reads every Node, since a pod's affinities may be about any. volumes has the PVs that may be targets.
func NewPlanner(ctx context.Context, c *cluster.Cluster, volumes []corev1.PersistentVolume) (*Planner, error) {
	var nodes cluster.List[corev1.Node]
	c.Load(ctx, nodes.Want())
	if !nodes.Known() {
		return nil, nodes.Gap
	}
	return &Planner{fit.Cluster{Reader: c.Client, Nodes: cluster.Pointers(nodes.Items), Volumes: cluster.Pointers(volumes)}}, nil
}

// Plan finds a target for a claim.
func (p *Planner) Plan(ctx context.Context, claim *corev1.PersistentVolumeClaim, spec api.VolumeMoveSpec) (Step, error) {
	w, err := fit.Read(ctx, p.cluster.Reader, claim)
	if err != nil {
		return Step{}, err
	}
	step := Step{Namespace: claim.Namespace, Claim: claim.Name, Refusal: w.Refusal()}
	if step.Refusal != "" {
		return step, nil
	}
	home := p.cluster.NodeOf(w.Source)
	if home == nil {
		step.Refusal = "the Node of the PV " + w.Source.Name + " is gone"
		return step, nil
	}
	choice, err := p.cluster.Choose(ctx, w, spec)
	step.SizeBytes, step.Source, step.Refusal = w.Source.Spec.Capacity.Storage().Value(), End{w.Source.Name, home.Name}, choice.Refusal
	if choice.Volume != nil {
		step.Target = End{choice.Volume.Name, choice.Node}
		p.cluster.Assume(w, choice)
	}
	for _, c := range choice.Companions {
		companion := Step{Namespace: claim.Namespace, Claim: c.Claim.Name, SizeBytes: c.Source.Spec.Capacity.Storage().Value(), Target: End{c.Volume.Name, choice.Node}}
		if node := p.cluster.NodeOf(c.Source); node != nil {
			companion.Source = End{c.Source.Name, node.Name}
		}
		step.Companions = append(step.Companions, companion)
	}
	return step, err
}
