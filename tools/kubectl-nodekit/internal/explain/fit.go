package explain

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// mismatch is a way in which a PV is not what a claim asks for.
type mismatch string

const (
	tooSmall        mismatch = "TooSmall"
	wrongMode       mismatch = "WrongVolumeMode"
	wrongAccess     mismatch = "WrongAccessMode"
	wrongLabels     mismatch = "SelectorMismatch"
	wrongClass      mismatch = "WrongClass"
	wrongAttributes mismatch = "WrongAttributesClass"
)

// mismatches lists every test of volume.FindMatchingVolume that the PV fails, since that gives no reasons.
func (q claimInquiry) mismatches(pv *corev1.PersistentVolume) (faults []mismatch) {
	spec := &q.claim.Spec
	selected := spec.Selector == nil || pv.Spec.ClaimRef != nil || fit.Selects(spec.Selector, pv.Labels)
	for m, fails := range map[mismatch]bool{
		tooSmall:        pv.Spec.Capacity.Storage().Cmp(*spec.Resources.Requests.Storage()) < 0,
		wrongMode:       volume.CheckVolumeModeMismatches(spec, &pv.Spec),
		wrongAccess:     !volume.CheckAccessModes(q.claim, pv),
		wrongLabels:     !selected,
		wrongClass:      volume.GetPersistentVolumeClass(pv) != q.class,
		wrongAttributes: ptr.Deref(spec.VolumeAttributesClassName, "") != ptr.Deref(pv.Spec.VolumeAttributesClassName, ""),
	} {
		if fails {
			faults = append(faults, m)
		}
	}
	slices.Sort(faults)
	return faults
}

func (q claimInquiry) misfit(m mismatch, pvs []*corev1.PersistentVolume) finding.Finding {
	const again = "Create the claim again "
	spec, first := &q.claim.Spec, pvs[0]
	say := func(format string, args ...any) finding.Finding {
		return finding.New(finding.Problem, string(m), "It does not fit %s: "+format, append([]any{phrase.Count(len(pvs), "free PV")}, args...)...)
	}
	switch m {
	case tooSmall:
		largest := slices.MaxFunc(pvs, func(a, b *corev1.PersistentVolume) int {
			return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
		}).Spec.Capacity.Storage()
		return say("it asks for %s, and the largest has %s.", spec.Resources.Requests.Storage(), largest).
			Do(again + "with a request of at most " + largest.String() + ", or add a larger disk. A claim gets one whole disk.")
	case wrongMode:
		return say("it asks for volumeMode %s, not %s.", modeOf(spec.VolumeMode), modeOf(first.Spec.VolumeMode)).
			Do(again + "with volumeMode: " + modeOf(first.Spec.VolumeMode) + ", or use another class.")
	case wrongAccess:
		return say("it asks for %s, and only %s is offered.", accessOf(spec.AccessModes), accessOf(first.Spec.AccessModes)).
			Do(again + "with accessModes: [" + accessOf(first.Spec.AccessModes) + "].")
	case wrongLabels:
		return say("its selector, %s, does not match.", metav1.FormatLabelSelector(spec.Selector)).
			With("The labels of " + first.Name + " are " + labels.FormatLabels(first.Labels)).
			Do("Label a PV to match, or create the claim again with another selector.")
	case wrongClass:
		return say("the PV's class is %q.", volume.GetPersistentVolumeClass(first)).Do(again + "with that storageClassName.")
	default:
		return say("its volumeAttributesClassName differs.").Do(again + "without one.")
	}
}

func modeOf(mode *corev1.PersistentVolumeMode) string {
	return string(ptr.Deref(mode, corev1.PersistentVolumeFilesystem))
}

func accessOf(modes []corev1.PersistentVolumeAccessMode) string {
	var names []string
	for _, mode := range modes {
		names = append(names, string(mode))
	}
	return strings.Join(names, ", ")
}
