package retire

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/node/disruption"
	api "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/move"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// plan is the moves that are left, and what keeps the retirement from going on.
type plan struct {
	moves     []move.Step
	obstacles []finding.Finding
}

func makePlan(ctx context.Context, c *cluster.Cluster, s *survey) (p plan, _ error) {
	p.obstacles = s.obstacles()
	claims := s.movable()
	if len(claims) == 0 {
		return p, nil
	}
	if s.Moves.Absent {
		return p, move.ErrNoCRD
	}
	if s.installed.NotRunning(install.Operator) {
		stopped := finding.New(finding.Problem, "NotRunning", "The operator moves volumes, and it is not running.")
		p.obstacles = append(p.obstacles, s.installed.AdviseStart(stopped, install.Operator))
	}
	planner, err := move.NewPlanner(ctx, c, s.elsewhere)
	if err != nil {
		return p, err
	}
	for _, claim := range claims {
		if m := moving.UnderWay(s.Snapshot, claim.Namespace, claim.Name); m != nil && m.Status.Target.Name != "" {
			p.moves = withSteps(p.moves, move.StepOf(m))
		}
	}
	for _, claim := range claims {
		if hasStep(p.moves, claim.Namespace, claim.Name) {
			continue
		}
		step, err := planner.Plan(ctx, claim, api.VolumeMoveSpec{})
		if err != nil {
			return p, err
		}
		p.moves = withSteps(p.moves, step)
		if step.Refusal != "" {
			p.obstacles = append(p.obstacles, finding.New(finding.Problem, "DoesNotFit", "The claim %s/%s can't be moved to another node, because %s", claim.Namespace, claim.Name, phrase.Sentence(step.Refusal)))
		}
	}
	return p, nil
}

func hasStep(steps []move.Step, namespace, claim string) bool {
	return slices.ContainsFunc(steps, func(s move.Step) bool { return s.Namespace == namespace && s.Claim == claim })
}

// withSteps adds a step and its companions, apart from those whose claims have a step already.
func withSteps(steps []move.Step, step move.Step) []move.Step {
	return append(steps, slices.DeleteFunc(step.Flatten(), func(s move.Step) bool { return hasStep(steps, s.Namespace, s.Claim) })...)
}

// obstacles are those that have nothing to do with the claims' targets.
func (s *survey) obstacles() (found []finding.Finding) {
	name := s.node.Name
	if why, down := cluster.NotReady(s.node); down {
		found = append(found, finding.New(finding.Problem, "NodeNotReady", "The node is not Ready, so its disks can't be read or cleaned: %s", phrase.Sentence(why)).
			Do("Bring it back. If it is switched off for good, delete its Node.", phrase.Nodekit("explain", "node", name)))
	}
	if disruption.Excluded(s.node) {
		found = append(found, finding.New(finding.Problem, "Excluded", "The node is excluded from planned work, so no pod may be stopped on it.").
			Do("Remove the label.", phrase.Kubectl("label", "node", name, disruption.ExcludeLabel+"-")))
	}
	for _, m := range moving.On(s.Snapshot, name) {
		if m.Status.Target.Node == name && m.Status.Phase == api.Copying && m.DeletionTimestamp == nil {
			found = append(found, finding.New(finding.Problem, "MovingHere", "VolumeMove %s/%s is copying the claim %s to this node.", m.Namespace, m.Name, m.Spec.ClaimName).
				Do("Cancel it.", moving.Cancel(m)))
		}
	}
	for _, pod := range s.evictable() {
		if metav1.GetControllerOf(&pod) == nil && pod.DeletionTimestamp == nil {
			found = append(found, finding.New(finding.Problem, "BarePod", "The pod %s/%s has no controller that would create it again on another node.", pod.Namespace, pod.Name).
				Do("Delete it, if it can go.", phrase.Kubectl("-n", pod.Namespace, "delete", "pod", pod.Name)))
		}
	}
	return found
}

// caveats are the findings that do not keep a retirement from starting: the data that it would leave.
func (s *survey) caveats() []finding.Finding {
	return slices.DeleteFunc(s.remains(), func(f finding.Finding) bool { return f.Severity == finding.Waiting })
}

// Plan is a dry run.
func (r *Run) Plan(ctx context.Context) (Retirement, error) {
	s, p, err := r.look(ctx)
	if err != nil {
		return Retirement{}, err
	}
	if p.obstacles != nil {
		return r.refuse(s, p), nil
	}
	summary := fmt.Sprintf("Node %s would be drained after %s.", r.Node, phrase.Count(len(p.moves), "move"))
	if s.stranded() != nil {
		summary = fmt.Sprintf("Node %s would not be drained after %s, as some pods use volumes that can't be moved.", r.Node, phrase.Count(len(p.moves), "move"))
	}
	return conclude(r.Node, Planned, summary, p.moves, s.caveats()), nil
}

func (r *Run) refuse(s *survey, p plan) Retirement {
	return conclude(r.Node, Refused, "Node "+r.Node+" can't be retired as things are, so nothing was changed.", p.moves, append(p.obstacles, s.caveats()...))
}
