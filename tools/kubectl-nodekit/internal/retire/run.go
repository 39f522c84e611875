package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	api "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/move"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

var errCalledOff = errors.New("someone has undone the retirement, or uncordoned the node")

// Run is one run of the command.
type Run struct {
	// Follower has the connection, and the screen for each step.
	move.Follower
	Node          string
	KeepSourceFor time.Duration

	moved   []move.Step
	drained bool
	// said has the waits that were last shown.
	said []string
}

func (r *Run) look(ctx context.Context) (*survey, plan, error) {
	s, err := read(ctx, r.Cluster, r.Node, nil)
	if err != nil {
		return nil, plan{}, err
	}
	p, err := makePlan(ctx, r.Cluster, s)
	return s, p, err
}

// Retire returns once the node may be switched off, or needs a person.
func (r *Run) Retire(ctx context.Context) (Retirement, error) {
	s, p, err := r.look(ctx)
	if err != nil {
		return Retirement{}, err
	}
	if p.obstacles != nil {
		return r.refuse(s, p), nil
	}
	if err := r.begin(ctx, s); err != nil {
		return Retirement{}, err
	}
	r.Out.Say(screen.Strong, fmt.Sprintf("Node %s is retiring, and offers no more volumes. It has %s to move.", r.Node, phrase.Count(len(p.moves), "claim")))
	printMoves(r.Out, p.moves)
	for {
		result, err := r.step(ctx)
		if err != nil && !errors.Is(err, errCalledOff) {
			r.Err.Say(screen.Strong, "Node "+r.Node+" is still retiring. To go on, or to put it back in service:")
			again := phrase.Nodekit("node", "retire", r.Node)
			r.Err.Verbatim(screen.Accent, "    ", again+"\n"+again+" --undo")
		}
		if err != nil || result.Outcome != "" {
			return result, err
		}
	}
}

// step does the next thing. Its result has no outcome if there is more to do.
func (r *Run) step(ctx context.Context) (Retirement, error) {
	s, p, err := r.look(ctx)
	switch {
	case err != nil:
		return Retirement{}, err
	case r.calledOff(s):
		return Retirement{}, errCalledOff
	case p.obstacles != nil:
		return r.unfinished(p.obstacles), nil
	case len(p.moves) > 0 || len(moving.On(s.Snapshot, r.Node)) > 0:
		return r.moveNext(ctx, s, p)
	}
	remains := s.remains()
	switch stranded := s.stranded(); {
	case stranded != nil:
		kept := finding.New(finding.Problem, "NotDrained", "The node is not drained, as these pods could run nowhere else: %s.", phrase.Some(stranded))
		return r.unfinished(append(remains, kept)), nil
	case !r.drained && s.offering() && s.silentAgents() != nil:
		return r.unfinished(remains), nil
	case !r.drained && s.offering():
		return Retirement{}, r.await(ctx, s, func(s *survey) bool { return !s.offering() || s.silentAgents() != nil })
	case !r.drained:
		return Retirement{}, r.drain(ctx, s)
	case waits(remains):
		return Retirement{}, r.await(ctx, s, func(s *survey) bool { return !waits(s.remains()) })
	case remains != nil:
		return r.unfinished(remains), nil
	}
	next := finding.New(finding.OK, string(Retired), "It is drained, and its volumes are clean.").
		Do("Once it is off, delete its Node. Until then it counts as out of service, and may hold up moves and other planned work.", phrase.Kubectl("delete", "node", r.Node))
	return conclude(r.Node, Retired, "Node "+r.Node+" may be switched off.", r.moved, []finding.Finding{next}), nil
}

// waits tells whether to go on waiting. A problem ends the wait, since cleans go on without this command.
func waits(remains []finding.Finding) bool {
	return finding.Has(remains, finding.Waiting) && !finding.Has(remains, finding.Problem)
}

func (r *Run) calledOff(s *survey) bool {
	return !lifecycle.Retiring(s.node) || r.drained && !s.node.Spec.Unschedulable
}

func (r *Run) unfinished(found []finding.Finding) Retirement {
	summary := "Do not switch " + r.Node + " off yet. Deal with the following, and run this command again."
	return conclude(r.Node, Unfinished, summary, r.moved, found)
}

// moveNext sees one move to its end: one that is under way, or else the first of the plan.
func (r *Run) moveNext(ctx context.Context, s *survey, p plan) (Retirement, error) {
	var underWay *api.VolumeMove
	for _, step := range p.moves {
		underWay = cmp.Or(underWay, moving.UnderWay(s.Snapshot, step.Namespace, step.Claim))
	}
	if begun := moving.On(s.Snapshot, r.Node); begun != nil {
		// A leader's messages tell of its companions too.
		underWay = begun[max(slices.IndexFunc(begun, func(m *api.VolumeMove) bool { return m.Status.Leader.Name == "" }), 0)]
	}
	var last move.Progress
	var err error
	if underWay != nil {
		last, err = r.Join(ctx, underWay)
	} else {
		last, err = r.start(ctx, p.moves[0])
	}
	switch {
	case err != nil:
		return Retirement{}, err
	// A move to this node that is being cancelled has only to get out of the way.
	case last.Phase == api.Failed && last.Target.Node == r.Node:
	case last.Phase == api.Failed:
		return r.unfinished([]finding.Finding{finding.New(finding.Problem, "MoveFailed", "The move of the claim %s/%s has failed.", last.Namespace, last.Claim).With(last.Message)}), nil
	default:
		r.moved = withSteps(r.moved, last.Step)
	}
	return Retirement{}, nil
}

func (r *Run) start(ctx context.Context, step move.Step) (move.Progress, error) {
	if slices.ContainsFunc(r.moved, func(earlier move.Step) bool { return earlier.Source == step.Source }) {
		return move.Progress{}, fmt.Errorf("the claim %s/%s was moved, and has the PV %s again", step.Namespace, step.Claim, step.Source.Volume)
	}
	// Naming the node keeps the plan, on which the later claims' targets rest.
	return r.Start(ctx, step.Namespace, api.VolumeMoveSpec{ClaimName: step.Claim, TargetNode: step.Target.Node, KeepSourceFor: &metav1.Duration{Duration: r.KeepSourceFor}})
}

// await shows what is waited for until done, or until there is something else to do.
func (r *Run) await(ctx context.Context, s *survey, done func(*survey) bool) error {
	err := r.Cluster.Watch(ctx, func(ctx context.Context, c *cluster.Cluster) (bool, error) {
		now, err := read(ctx, c, r.Node, s)
		if err != nil || done(now) || r.calledOff(now) || now.movable() != nil {
			return true, err
		}
		r.showWaits(slices.DeleteFunc(now.remains(), func(f finding.Finding) bool { return f.Severity != finding.Waiting })...)
		return false, nil
	})
	return cmp.Or(err, ctx.Err())
}

func (r *Run) waitFor(what string) { r.showWaits(finding.Finding{Message: phrase.Sentence(what)}) }

// showWaits writes those that are new.
func (r *Run) showWaits(waits ...finding.Finding) {
	var lines []string
	for _, f := range waits {
		line := strings.Join(append([]string{f.Message}, f.Details...), " ")
		if lines = append(lines, line); slices.Contains(r.said, line) {
			continue
		}
		r.Out.Item(screen.Warning, "Waiting: ", line+strings.TrimRight(" "+f.Advice, " "))
		r.Out.Verbatim(screen.Accent, "    ", strings.Join(f.Commands, "\n"))
	}
	r.said = lines
}
