package scaledown

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/volumekeys"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/tally"
)

// keep knows the nodes that have a local volume with a claim's data, whose class has not opted out.
// It takes every such PV, whoever made it, so that the operators of several namespaces agree.
type keep struct {
	expendable sets.Set[string]
	nodes      tally.Tally
}

// update takes in changes to PVs and classes, and returns the nodes that may have come in or left.
func (k *keep) update(v *inventory.View, volumes sets.Set[string]) (changed []string) {
	expendable := sets.New[string]()
	for i := range v.Classes {
		if volumekeys.AllowsScaleDown(v.Classes[i].Annotations) {
			expendable.Insert(v.Classes[i].Name)
		}
	}
	if !expendable.Equal(k.expendable) {
		all := v.Everything()
		k.expendable, volumes, changed = expendable, volumes.Union(all.Volumes), all.Nodes.UnsortedList()
	}
	for name := range volumes {
		changed = append(changed, k.nodes.Set(name, k.keptBy(v.Index, v.Volume(name))...)...)
	}
	return changed
}

func (k *keep) keptBy(x *inventory.Index, pv *corev1.PersistentVolume) []string {
	if pv == nil || !hasData(pv) || k.expendable.Has(pv.Spec.StorageClassName) {
		return nil
	}
	reach := placement.ReachOf(pv)
	nodes := reach.Nodes
	for _, hostname := range reach.Hostnames {
		nodes = append(nodes, x.WithHostname(hostname)...)
	}
	// A disk that several nodes reach by their labels outlasts any one of them.
	if selected := x.Selected(reach.Terms, 2); len(selected) == 1 {
		nodes = append(nodes, selected[0].Name)
	}
	return nodes
}

// holds reports whether the node's agent holds a volume whose disk is there. Such a volume may have no PV.
func (k *keep) holds(v *inventory.View, node string) bool {
	report, _ := v.Report(node)
	return slices.ContainsFunc(report.Volumes, func(volume reportv1alpha1.Volume) bool {
		return volume.State == reportv1alpha1.VolumeHeld && volume.Device != "" && !k.expendable.Has(volume.StorageClass)
	})
}

// hasData counts a Released PV too: under Retain or cleanAfter its data is still wanted, and otherwise it soon goes.
func hasData(pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeBound || pv.Status.Phase == corev1.VolumeReleased
}

// edits returns the changes to a Node's annotations, where nil removes one.
func edits(annotations map[string]string, hasPVs bool, holders string) map[string]*string {
	keep := hasPVs || holders != ""
	changes, record := map[string]*string{}, annotations[volumekeys.BlocksScaleDownAnnotation]
	var own []string
	for _, key := range []string{volumekeys.KarpenterAnnotation, volumekeys.ClusterAutoscalerAnnotation} {
		value, found := annotations[key]
		// An annotation whose value someone has changed is theirs from then on.
		switch ours := value == "true" && slices.Contains(strings.Fields(record), key); {
		case keep && !found:
			changes[key], own = new("true"), append(own, key)
		case keep && ours:
			own = append(own, key)
		case ours:
			changes[key] = nil
		}
	}
	for key, want := range map[string]string{volumekeys.BlocksScaleDownAnnotation: strings.Join(own, " "), volumekeys.HeldByAnnotation: holders} {
		switch want {
		case annotations[key]:
		case "":
			changes[key] = nil
		default:
			changes[key] = &want
		}
	}
	return changes
}
