package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/nth/internal/record"
)

const (
	// perNode spaces out the lists of a large cluster's Nodes.
	perNode = 20 * time.Millisecond
	// longestPause is for a node that is far back in line.
	longestPause = 10 * time.Minute
)

// survey is the line as the API server has it now.
type survey struct {
	size     int
	waiting  []waiter
	blockers map[types.UID]string
}

// claimByCordon serves the line with no slot of its own. A node's cordon is its claim, and is judged again once it is written.
// Of two handlers that race for the last turn, the later thus always sees the earlier, and gives way.
func (t *term) claimByCordon(ctx context.Context) error {
	own, _ := line(t.Nodes.All(), t.Origin)
	t.forgetWording(own)
	if due, err := t.surveyDue(ctx, own); !due {
		return err
	}
	s, err := t.survey(ctx)
	if err != nil {
		return err
	}
	claimed := false
	for _, w := range s.waiting {
		if s.blockers[w.node.UID] == "" && t.Nodes.Latest(w.node) != nil {
			claimed, err = true, errors.Join(err, t.edit(ctx, w.node, record.Claim))
		}
	}
	if claimed {
		var surveyErr error
		s, surveyErr = t.survey(ctx)
		if surveyErr != nil {
			return errors.Join(err, surveyErr)
		}
	}
	return errors.Join(err, t.settle(ctx, s))
}

// settle admits the handler's own nodes whose claims stand, and tells the others why they wait.
func (t *term) settle(ctx context.Context, s survey) (err error) {
	mine := func(w waiter) bool { return t.Nodes.Latest(w.node) != nil }
	for _, w := range s.waiting {
		switch blocker := s.blockers[w.node.UID]; {
		case !mine(w):
		case blocker != "":
			err = errors.Join(err, t.block(ctx, w, blocker))
		case w.entry.Claimed:
			err = errors.Join(err, t.edit(ctx, w.node, record.Admit))
			t.admitted()
		}
	}
	// The further back a node is, the less often it looks, so a long line costs the API server little more than a short one.
	place := max(slices.IndexFunc(s.waiting, mine), 0)
	t.nextSurvey = t.Clock.Now().Add(min(time.Duration(place+1)*(interval/2+time.Duration(s.size)*perNode), longestPause))
	return err
}

func (t *term) surveyDue(ctx context.Context, own []waiter) (bool, error) {
	switch {
	case len(own) == 0:
		t.nextSurvey = time.Time{}
		return false, nil
	case !t.Nodes.Partial():
		unanswered := slices.ContainsFunc(own, func(w waiter) bool { return w.entry.Reason == "" })
		return unanswered || !t.Clock.Now().Before(t.nextSurvey), nil
	case t.nextSurvey.IsZero():
		// One event may reach every node's handler in the same second.
		size, err := t.Nodes.ClusterSize(ctx)
		if err != nil {
			return false, err
		}
		t.nextSurvey = t.Clock.Now().Add(rand.N(time.Duration(size+1) * perNode).Truncate(interval))
	}
	return !t.Clock.Now().Before(t.nextSurvey), nil
}

func (t *term) survey(ctx context.Context) (survey, error) {
	all, err := t.Nodes.Survey(ctx)
	if err != nil {
		return survey{}, err
	}
	var leases []*coordinationv1.Lease
	if t.Access == ReadSlots {
		list, err := t.Client.CoordinationV1().Leases(t.Namespace).List(ctx, metav1.ListOptions{LabelSelector: disruption.SlotLabel})
		if err != nil {
			return survey{}, fmt.Errorf("listing slots: %w", err)
		}
		for i := range list.Items {
			leases = append(leases, &list.Items[i])
		}
	}
	waiting, _ := line(all, t.Origin)
	check := disruption.NewReplicaCheck(t.Client, all, !t.ReadsWorkloads)
	replicas := func(w waiter, count *disruption.Count) string { return t.replicaBlocker(ctx, w, check, count) }
	return survey{len(all), waiting, blockers(all, disruption.SlotsOf(leases), waiting, t.MaxUnavailable, replicas)}, nil
}

// replicaBlocker reads the workloads of the handler's own nodes. For any other, it goes by what that node's handler last found.
func (t *term) replicaBlocker(ctx context.Context, w waiter, check disruption.ReplicaCheck, count *disruption.Count) string {
	mine := t.Nodes.Latest(w.node) != nil
	if !mine && disruption.AboutReplicas(w.entry.Reason) {
		return w.entry.Reason
	}
	if !mine {
		return ""
	}
	b, err := check.Blocker(ctx, w.node, count)
	if err != nil {
		return "the other replicas of its pods can't be checked: " + err.Error()
	}
	return b.Message
}
