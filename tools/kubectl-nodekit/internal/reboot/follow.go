package reboot

import (
	"context"
	"errors"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Progress is the output of `reboot`, once for each change.
type Progress struct {
	screen.Header
	Maintenance string          `json:"maintenance"`
	Outcome     cluster.Outcome `json:"outcome"`
	Reason      string          `json:"reason"`
	Message     string          `json:"message,omitempty"`

	Nodes int32              `json:"nodes"`
	Done  int32              `json:"done"`
	Order []nodecfg.NodeStep `json:"order,omitempty"`
	// Problem is set while the Maintenance needs a person.
	Problem *finding.Finding `json:"problem,omitempty"`
}

// progressOf reports false until the controller has answered the present spec.
func progressOf(m *nodecfg.Maintenance) (Progress, bool) {
	summary := outage.Summary(m)
	p := Progress{
		Header: screen.Document("RebootProgress"), Maintenance: m.Name, Outcome: cluster.Unfinished, Reason: summary.Reason, Message: summary.Message,
		Nodes: m.Status.Nodes, Done: m.Status.Done, Order: m.Status.Order,
	}
	if f, troubled := outage.Trouble(m); troubled {
		p.Problem = &f
	}
	switch {
	case p.Problem != nil && (p.Problem.Code == nodecfg.ReasonHalted || p.Problem.Code == nodecfg.ReasonInvalid):
		p.Outcome = cluster.Failed
	// Its nodes went, or lost their labels, before it could reboot them.
	case summary.Reason == nodecfg.ReasonNoNodes:
		p.Outcome = cluster.Failed
		p.Problem = new(finding.New(finding.Problem, summary.Reason, "Maintenance %s has no node to reboot.", m.Name).With(summary.Message).
			Do("Delete it, and choose other nodes.", phrase.Kubectl("delete", "maintenance", m.Name)))
	case summary.Status == metav1.ConditionTrue:
		p.Outcome = cluster.Complete
	}
	return p, summary.Type != ""
}

var (
	// ErrNoAnswer means that the Maintenance got no status in time.
	ErrNoAnswer = errors.New("nodecfg's controller did not answer")
	// ErrDeleted means that someone has ended it.
	ErrDeleted = errors.New("the Maintenance was deleted before it had finished")
)

// Follow calls show at each change until the Maintenance ends, or only once if first is set. The controller has startTimeout in which to give its first answer.
func Follow(ctx context.Context, c *cluster.Cluster, m *nodecfg.Maintenance, startTimeout time.Duration, first bool, show func(Progress) error) (last Progress, _ error) {
	err := cluster.Following[*nodecfg.Maintenance]{
		Object: m, List: &nodecfg.MaintenanceList{}, StartTimeout: startTimeout, NoAnswer: ErrNoAnswer, Deleted: ErrDeleted,
		See: func(stored *nodecfg.Maintenance) (answered, done bool, _ error) {
			now, answered := progressOf(stored)
			switch {
			case stored.DeletionTimestamp != nil && now.Outcome != cluster.Complete:
				return answered, true, ErrDeleted
			case !answered || reflect.DeepEqual(now, last):
				return answered, false, nil
			}
			last = now
			return true, first || now.Outcome != cluster.Unfinished, show(now)
		},
	}.Run(ctx, c)
	return last, err
}
