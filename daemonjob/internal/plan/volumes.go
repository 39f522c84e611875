package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/daemonjob/internal/workload"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// volumesPoll is how often a job looks again while the volumes can't be read.
const volumesPoll = 5 * time.Second

// Volumes is what is known of the cluster's volumes.
type Volumes struct {
	// Known is false if they can't be read, or their watch is down.
	Known bool
	All   []*corev1.PersistentVolume
	// Records and Reports are the storage agents', by the name of their node. They show data that has no PersistentVolume.
	Records map[string][]*report.VolumeRecord
	Reports map[string][]*report.NodeStorage
}

// guardVolumes keeps a job from a node whose data it might destroy, until an administrator has decided.
func (p *planner) guardVolumes(n *node) {
	if !p.spec.Triggers.OnJoin || n.Phase != v1alpha1.Waiting || n.excluded.Reason != "" {
		return
	}
	key := v1alpha1.DecisionAnnotation(p.Job.Name, p.Job.UID, n.uid)
	decision := n.object.Annotations[key]
	if decision == v1alpha1.DecisionSkip {
		n.absent, n.excluded = true, because(v1alpha1.ReasonDeclined, "The Node's annotation %s says to skip it.", key)
		n.skip(n.excluded)
		return
	}
	if decision == v1alpha1.DecisionRun || !p.takesForNew(n) && !p.overtaken(n) {
		return
	}
	p.plan.NeedsVolumes = true
	command := fmt.Sprintf("kubectl annotate --overwrite node %s %s=%s", n.name, key, v1alpha1.DecisionRun)
	howTo := fmt.Sprintf("To run it: %s (or =%s to go on without it). If the job harms no data, set its spec.leavesVolumesAlone.", command, v1alpha1.DecisionSkip)
	var cause workload.Cause
	if p.overtaken(n) {
		cause = because(v1alpha1.ReasonAwaitingDecision, "The job can reach the disks, and the node was opened before the job had finished, so they may be given to claims. %s", howTo)
	} else if p.Volumes == nil || !p.Volumes.Known {
		p.reached(p.Now.Add(volumesPoll))
		cause = because(v1alpha1.ReasonVolumesUnknown, "The job can reach the disks, and its controller can't list PersistentVolumes, VolumeRecords or NodeStorages to see whether they hold data. %s", howTo)
	} else if names := p.volumesAtRisk(n); len(names) > 0 {
		cause = because(v1alpha1.ReasonAwaitingDecision, "The job can reach the disks, and the node has volumes that may hold data. %s The volumes: %s.", howTo, wording.List(names, ", ", 3))
	} else {
		return
	}
	n.excluded = cause
	n.explain(cause)
	since := timing.Latest(n.object.CreationTimestamp.Time, p.Job.CreationTimestamp.Time)
	p.waits = append(p.waits, wait{disruption.Blocker{Message: n.name + " needs a decision", Since: since}, "its DaemonJobResult has the command"})
}

// takesForNew reports whether the job would come to the node as to a new one. A gate is written for new nodes wherever it runs.
// Another job's author knew the nodes that were there, and a job that has succeeded on a Node in service was asked to run again.
func (p *planner) takesForNew(n *node) bool {
	switch {
	case !p.work.MayHarmVolumes:
		return false
	case n.LastSuccessAt != nil:
		return p.behindGate(n)
	}
	return p.forNewNodes() || !n.object.CreationTimestamp.Before(&p.Job.CreationTimestamp)
}

// forNewNodes reports whether the job is or has been a gate. Taking the label off lets joining nodes through, but doesn't make the job harmless.
func (p *planner) forNewNodes() bool { return p.status.WasGate || lifecycle.Gates(p.Job) }

// volumesAtRisk names the node's volumes that the job does not expect, in order.
func (p *planner) volumesAtRisk(n *node) (names []string) {
	if p.volumes == nil {
		p.volumes = indexVolumes(p.Volumes.All)
	}
	for _, pv := range p.volumes.on(n.object) {
		if p.forNewNodes() || !madeOn(pv, n.object) {
			names = append(names, pv.Name)
		}
	}
	names = append(names, p.dataWithoutPV(n.object)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// madeOn reports whether a volume is from this Node's own time. The agent rewrites the Node's UID on a PV, so that alone proves nothing.
func madeOn(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	uid, noted := pv.Annotations[volumekeys.NodeUIDAnnotation]
	return node.CreationTimestamp.Before(&pv.CreationTimestamp) && (!noted || uid == string(node.UID))
}

// mayHoldData counts a retained volume even while it is Available, since removing its claimRef cleans nothing.
func mayHoldData(pv *corev1.PersistentVolume) bool {
	return pv.Spec.ClaimRef != nil || pv.Status.Phase != corev1.VolumeAvailable || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
}

// volumeIndex has the volumes that may hold data, so that a node's are found without a look at all.
type volumeIndex struct {
	// named has the local volumes by the hosts that they name, and others has the rest by every value in their affinity.
	named, others map[string][]*corev1.PersistentVolume
	// wide has the local volumes that select their nodes by other labels.
	wide []*corev1.PersistentVolume
	// exists has the name of every volume that may hold data.
	exists map[string]bool
}

func indexVolumes(all []*corev1.PersistentVolume) *volumeIndex {
	x := &volumeIndex{named: map[string][]*corev1.PersistentVolume{}, others: map[string][]*corev1.PersistentVolume{}, exists: map[string]bool{}}
	for _, pv := range all {
		if !mayHoldData(pv) || pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
			continue
		}
		x.exists[pv.Name] = true
		reach := placement.ReachOf(pv)
		for _, host := range slices.Concat(reach.Hostnames, reach.Nodes, provisionerNode(pv)) {
			x.named[host] = append(x.named[host], pv)
		}
		if len(reach.Terms) > 0 {
			x.wide = append(x.wide, pv)
		}
		if placement.VolumePath(pv) != "" {
			continue
		}
		for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
			for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				for _, value := range r.Values {
					x.others[value] = append(x.others[value], pv)
				}
			}
		}
	}
	return x
}

// provisionerNode reads the Node's name from the agent's, which still tells when the Node has come back with another hostname.
func provisionerNode(pv *corev1.PersistentVolume) []string {
	const uidSuffix = len("-00000000-0000-0000-0000-000000000000")
	name, found := strings.CutPrefix(pv.Annotations[volumekeys.ProvisionedByAnnotation], volumekeys.ProvisionerPrefix)
	switch {
	case !found:
		return nil
	case len(name) > uidSuffix && name[len(name)-uidSuffix] == '-':
		return []string{name, name[:len(name)-uidSuffix]}
	}
	return []string{name}
}

// on may return a volume twice. One that names the node counts even if the Node has lost a label that its affinity asks for too.
func (x *volumeIndex) on(node *corev1.Node) []*corev1.PersistentVolume {
	hostname := node.Labels[corev1.LabelHostname]
	found := slices.Concat(x.named[node.Name], x.named[hostname], x.others[node.Name], x.others[hostname])
	for _, pv := range x.wide {
		if placement.Selects(&corev1.NodeSelector{NodeSelectorTerms: placement.ReachOf(pv).Terms})(node) {
			found = append(found, pv)
		}
	}
	return found
}
