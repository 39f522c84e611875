package jobstate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/node/placement"
)

// provisionerTaint is the static provisioner's by default. It stays until the gate's jobs are done.
const provisionerTaint = "sig-storage-local-static-provisioner/agent-not-ready"

// Placement is a job's choice of nodes.
type Placement struct {
	// Spec is the template's, with the tolerations that the job gets by itself.
	Spec *corev1.PodSpec
	// Gates says that the job runs on nodes that are behind the join gate.
	Gates bool

	affinity nodeaffinity.RequiredNodeAffinity
}

// Place reads a job's template. named says that the administrator has named its namespace.
// The error is for the job's author.
func Place(job *djv1.DaemonJob, named bool) (*Placement, error) {
	spec, err := job.Spec.Template.PodSpec()
	if err != nil {
		return nil, fmt.Errorf("spec.template.spec: %w", err)
	}
	at := field.NewPath("spec", "template", "spec")
	errs := metavalidation.ValidateLabels(spec.NodeSelector, at.Child("nodeSelector"))
	errs = append(errs, placement.Validate(at, nil, spec.Tolerations)...)
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		errs = append(errs, placement.Validate(at.Child("affinity", "nodeAffinity"), required, nil)...)
	}
	if err := FirstFault(errs); err != nil {
		return nil, err
	}
	p := &Placement{Spec: spec, Gates: named && lifecycle.Gates(job) && job.Spec.Triggers.OnJoin}
	p.affinity = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	// Every DaemonSet's pods get these.
	p.tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	p.tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		p.tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	if p.Gates {
		p.tolerate("", lifecycle.PreparingTaint, provisionerTaint)
	}
	if job.Spec.Triggers.OnTermination != "" {
		p.tolerate("", lifecycle.PreparingTaint)
		p.tolerate("", placement.LeavingTaints...)
	}
	return p, nil
}

// FirstFault returns the fault that sorts first. Labels are checked in map order,
// and a message that varies would be written again and again.
func FirstFault(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return slices.MinFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
}

func (p *Placement) tolerate(effect corev1.TaintEffect, keys ...string) {
	for _, key := range keys {
		wanted := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
		if !slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&wanted) }) {
			p.Spec.Tolerations = append(p.Spec.Tolerations, wanted)
		}
	}
}

func (p *Placement) tolerates(taint *corev1.Taint) bool {
	return scheduling.TolerationsTolerateTaint(logr.Discard(), p.Spec.Tolerations, taint, false)
}

// Excludes says why no pod may start on a node, by a DaemonSet's rules: Pending
// if that will pass, NotApplicable if not. It is zero for a node where one may.
func (p *Placement) Excludes(node *corev1.Node) Verdict {
	// Match can't fail, because Place has refused any malformed affinity.
	if matches, _ := p.affinity.Match(node); !matches || p.Spec.NodeName != "" && p.Spec.NodeName != node.Name {
		if i := slices.IndexFunc(node.Spec.Taints, lifecycle.AwaitsLabels); i >= 0 {
			return Verdict{Pending, v1alpha1.ReasonNotSelected, fmt.Sprintf(
				"The node does not match the template, but may get more labels while it has the taint %s.", node.Spec.Taints[i].Key)}
		}
		return Verdict{NotApplicable, v1alpha1.ReasonNotSelected, "The node does not match the template's nodeSelector, node affinity or nodeName."}
	}
	var v Verdict
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || p.tolerates(taint) {
			continue
		}
		v = Verdict{Pending, v1alpha1.ReasonTainted, fmt.Sprintf("The template has no toleration for the taint %s.", taint.ToString())}
		if !placement.Transient(*taint) {
			v.State = NotApplicable
			break
		}
	}
	switch {
	case v.State == NotApplicable:
	case !p.DownSince(node).IsZero():
		return Verdict{Pending, v1alpha1.ReasonNodeDown, "The node is not ready."}
	case v.State == "" && p.Gates && !lifecycle.JobsMayRun(node):
		return Verdict{Pending, v1alpha1.ReasonConfiguring, "The node is joining, and its configuration comes first."}
	}
	return v
}

// DownSince is zero for a node that can do the work. A node that is not ready
// but reports so can, if the template tolerates that: the job may be what installs its network.
func (p *Placement) DownSince(node *corev1.Node) time.Time {
	c, found := lifecycle.ReadyCondition(node)
	switch {
	case !found || c.Status == corev1.ConditionTrue:
		return time.Time{}
	case c.Status == corev1.ConditionFalse && p.tolerates(&corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}):
		return time.Time{}
	case c.LastTransitionTime.IsZero():
		return node.CreationTimestamp.Time
	}
	return c.LastTransitionTime.Time
}
