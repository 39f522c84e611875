package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodekit.dev/nodekit/daemonjob/api/jobstate"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/nodecfg/internal/maintenance/window"
)

// maintenance is a Maintenance in the course of one plan.
type maintenance struct {
	*v1alpha1.Maintenance
	// gone marks a stand-in for one that has been deleted.
	gone     bool
	fault    string
	selector labels.Selector
	names    sets.Set[string]
	// opens is when the window next opens. It is zero while that is open.
	opens time.Time
	halt  *v1alpha1.MaintenanceHalt
	// missingJob is why its jobs can't be relied on yet.
	missingJob string
	// hooks are the jobs that hook into it.
	hooks []hook
	limit *disruption.Limit
	// limitReached is set once a limit has refused a node that is in service.
	limitReached bool
	tally        tally
}

func (p *planner) readMaintenances() {
	for _, object := range p.Maintenances {
		if object.DeletionTimestamp != nil {
			continue
		}
		m := &maintenance{Maintenance: object, names: sets.New(object.Spec.NodeNames...), selector: labels.Nothing()}
		if err := p.parse(m); err != nil {
			m.fault = wording.Clip(err.Error())
		}
		if halt := object.Status.Halt; halt != nil && halt.Retry == object.Spec.Retry {
			m.halt = halt
		}
		m.hooks = p.hooksOf(m)
		m.missingJob = p.missingJob(m)
		p.all, p.byUID[m.UID] = append(p.all, m), m
	}
	slices.SortFunc(p.all, func(a, b *maintenance) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// parse finds what the API server's validation can't.
func (p *planner) parse(m *maintenance) error {
	spec := &m.Spec
	chosen := spec.NodeSelector
	if chosen == nil && len(spec.NodeNames) > 0 {
		chosen = &metav1.LabelSelector{}
	}
	selector, err := metav1.LabelSelectorAsSelector(chosen)
	if err != nil {
		return fmt.Errorf("spec.nodeSelector: %w", err)
	}
	m.selector = selector
	if spec.Window != nil {
		w, err := window.Parse(*spec.Window)
		if err != nil {
			return fmt.Errorf("spec.window.%w", err)
		}
		open, change := w.At(p.Now)
		p.reached(change)
		if !open {
			m.opens = change
		}
	}
	for _, text := range spec.Blockers.PodSelectors {
		if selector, err := labels.Parse(text); err != nil || selector.Empty() {
			return fmt.Errorf("spec.blockers.podSelectors: %q is not a label selector, such as app=backup", text)
		}
	}
	if alerts := spec.Blockers.Alerts; alerts != nil {
		for _, pattern := range []string{alerts.Ignore, alerts.Only} {
			if _, err := regexp.Compile(pattern); err != nil {
				return fmt.Errorf("spec.blockers.alerts: %w", err)
			}
		}
	}
	if _, err := labels.Parse(spec.Drain.PodSelector); err != nil {
		return fmt.Errorf("spec.drain.podSelector: %w", err)
	}
	errs := metavalidation.ValidateLabels(spec.LabelsBefore, field.NewPath("spec", "labelsBefore"))
	errs = append(errs, metavalidation.ValidateLabels(spec.LabelsAfter, field.NewPath("spec", "labelsAfter"))...)
	if _, found := spec.LabelsBefore[disruption.ExcludeLabel]; found {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "labelsBefore"), disruption.ExcludeLabel+" would take the node out of the count"))
	}
	return jobstate.FirstFault(errs)
}

// of returns a run's Maintenance. One that has been deleted gets a stand-in, so that its nodes are given back.
func (p *planner) of(run *v1alpha1.Run) *maintenance {
	if m := p.byUID[run.MaintenanceUID]; m != nil {
		return m
	}
	return &maintenance{Maintenance: &v1alpha1.Maintenance{ObjectMeta: metav1.ObjectMeta{Name: run.Maintenance, UID: run.MaintenanceUID}}, gone: true}
}

func (m *maintenance) holder() disruption.Holder {
	return disruption.Holder{Kind: v1alpha1.MaintenanceKind, Name: m.Name}
}

// standsStill tells whether no node may start, whatever the state of the nodes.
func (m *maintenance) standsStill() bool {
	return m.fault != "" || m.halt != nil || m.Spec.Paused || !m.opens.IsZero() && !m.Spec.DryRun
}

// allows tells whether spec.nodeNames leaves the node in.
func (m *maintenance) allows(node string) bool { return len(m.names) == 0 || m.names.Has(node) }

// matches tells whether the node counts against maxUnavailable.
func (m *maintenance) matches(node *corev1.Node) bool {
	return m.allows(node.Name) && m.selector.Matches(labels.Set(node.Labels))
}

// selects leaves out of a single run the Nodes that are newer than it. One that registers again after its reboot is thus not rebooted twice.
func (m *maintenance) selects(node *corev1.Node) bool {
	return m.matches(node) && (m.Spec.Sentinel != nil || !m.CreationTimestamp.Before(&node.CreationTimestamp))
}

func (m *maintenance) sizesLimit(node *corev1.Node) bool {
	return m.matches(node) && !disruption.Excluded(node) && !lifecycle.Preparing(node)
}

func (p *planner) limitOf(m *maintenance) *disruption.Limit {
	if m.limit == nil {
		nodes, i := 0, slices.Index(p.all, m)
		for _, e := range p.memo.entries {
			if e.resting && len(e.standings) > 0 && e.standings[i].sizesLimit || !e.resting && m.sizesLimit(p.Nodes[e.name]) {
				nodes++
			}
		}
		// The labels of a run may have taken its node out of the selector.
		selects := func(node *corev1.Node) bool {
			state := p.States[node.Name]
			return m.matches(node) || state != nil && state.Spec.Run != nil && state.Spec.Run.MaintenanceUID == m.UID
		}
		m.limit = &disruption.Limit{Name: "the maxUnavailable of " + m.holder().String(), Max: disruption.MaxUnavailable(m.Spec.MaxUnavailable, nodes), Selects: selects}
	}
	return m.limit
}
