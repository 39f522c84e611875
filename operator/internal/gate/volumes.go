package gate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/wording"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

// provides reports whether an owner is to make volumes on the node. A taint that will pass only delays them.
func provides(o volumeowner.Owner, node *corev1.Node) bool {
	return !o.Deleting() && !o.DryRun() && placement.Selects(o.NodeSelector)(node) && !placement.Barred(node, o.Tolerations)
}

// needed is the owner's minDeviceCount.
func needed(o volumeowner.Owner) int {
	if o.Set != nil {
		return int(ptr.Deref(o.Set.Spec.MinDeviceCount, min(1, ptr.Deref(o.Set.Spec.MaxDeviceCount, 1))))
	}
	byClass, paths := map[string][]string{}, sets.New[string]()
	for _, devices := range o.LocalVolume.Spec.StorageClassDevices {
		byClass[devices.StorageClassName] = devices.DevicePaths
	}
	for _, listed := range byClass {
		for _, device := range listed {
			paths.Insert(path.Clean(strings.TrimSpace(device)))
		}
	}
	return int(ptr.Deref(o.LocalVolume.Spec.MinDeviceCount, int32(paths.Len())))
}

// reportOn returns what the node says of an owner as it stands, and the volumes that the node reports as healthy.
// A report that an earlier Node of this name or an earlier boot left behind says nothing, and the entry is then nil.
func (w *world) reportOn(o volumeowner.Owner) (entry *reportv1alpha1.OwnerSummary, healthyVolumes []reportv1alpha1.Volume) {
	stored := w.reports[o.GetNamespace()]
	if stored == nil || !slices.ContainsFunc(stored.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == w.node.UID }) {
		return nil, nil
	}
	report := inventory.Report{Node: w.node, NodeStorageStatus: stored.Status}
	entry = report.Find(o)
	if entry == nil || !report.Current() || entry.ObservedGeneration < o.GetGeneration() {
		return nil, nil
	}
	for _, v := range report.Volumes {
		healthy := v.Device != "" && (v.Problem == nil || !v.Problem.Code.Endangers())
		if v.Owner == entry.OwnerRef && healthy && (v.State == reportv1alpha1.VolumeAvailable || v.State == reportv1alpha1.VolumeInUse) {
			healthyVolumes = append(healthyVolumes, v)
		}
	}
	return entry, healthyVolumes
}

// usable checks the report against the PV. A bound one counts, or a node that is tainted again would never open.
// So does one whose clean is delayed, or that node would stay closed for the whole delay.
func (w *world) usable(v reportv1alpha1.Volume) bool {
	pv := w.volumes[v.Name]
	delayed := v.Problem != nil && v.Problem.Code == reportv1alpha1.ReasonCleanDelayed
	return pv != nil && pv.UID == v.UID && pv.DeletionTimestamp == nil &&
		(delayed || pv.Status.Phase != corev1.VolumeReleased) && pv.Status.Phase != corev1.VolumeFailed
}

func (w *world) missingVolumes() (obstacles []obstacle) {
	for _, o := range w.owners {
		// An invalid selector or toleration matches nothing, though it may have been meant for this node.
		unreadable := o.Invalid != nil && !o.Deleting() && !o.DryRun() && placement.Validate(nil, o.NodeSelector, o.Tolerations) != nil
		if !provides(o, w.node) && !unreadable {
			continue
		}
		entry, healthyVolumes := w.reportOn(o)
		have, want := len(slices.DeleteFunc(healthyVolumes, func(v reportv1alpha1.Volume) bool { return !w.usable(v) })), needed(o)
		why := fmt.Sprintf("It has %d of the %d volumes that it needs (minDeviceCount).", have, want)
		untolerated := placement.Untolerated(w.node, o.Tolerations)
		switch {
		case o.Invalid != nil:
			why = "It is invalid: " + o.Invalid.Error() + "."
		case have >= want:
			continue
		case len(untolerated) > 0:
			why += fmt.Sprintf(" It takes no disk until the taint %s goes, or spec.tolerations cover it.", untolerated[0].ToString())
		case entry == nil:
			why += " The node has not reported on it. If this lasts, check the diskmaker-manager pod."
		default:
			why += describeShortfall(*entry)
		}
		obstacles = append(obstacles, obstacle{o.GetKind() + " " + o.GetNamespace() + "/" + o.GetName(), why, o.Invalid != nil})
	}
	return obstacles
}

func describeShortfall(entry reportv1alpha1.OwnerSummary) (text string) {
	var problems, skipped []string
	for _, p := range entry.Problems {
		problems = append(problems, p.Message)
	}
	for _, s := range entry.Skipped {
		// NodePreparing is left from before this step, and is about to go.
		if s.Code != reportv1alpha1.ReasonNodePreparing {
			skipped = append(skipped, fmt.Sprintf("%s (%d)", s.Code, s.Disks))
		}
	}
	if len(problems) > 0 {
		text += " Problems: " + wording.List(problems, "; ", 2) + "."
	}
	if len(skipped) > 0 {
		text += " Disks passed over: " + strings.Join(skipped, ", ") + "."
	}
	return text
}
