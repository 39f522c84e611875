// Package localvolume selects volumes for the engine from LocalVolumes and LocalVolumeSets.
package localvolume

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/timeout"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
)

// Source follows the objects that say what a node should publish.
type Source struct {
	Agent    pv.Agent
	Host     disk.Host
	LinkRoot string
	// Hints returns what the LocalVolumeDeviceLinks say.
	Hints func() map[string]plan.Hint
	// MountPoints returns the host's.
	MountPoints func() []string

	lookups timeout.Calls
	node    *cache.Cache[*corev1.Node]
	classes pv.Classes
	owners  owners
	// notice has the operator's ConfigMap, and noticed is told when that or the Node changes.
	notice  *cache.Cache[*corev1.ConfigMap]
	noticed loop.Trigger

	csiHistory csiHistory
	// csiMounts has the CSI volume at each of kubelet's mount points.
	csiMounts map[string]string
}

// Start returns once everything has been read. It calls changed whenever Select may give a new answer.
func (s *Source) Start(ctx context.Context, c client.WithWatch, changed func()) error {
	s.noticed = loop.NewTrigger()
	s.node = cache.New(kube.Source(c, &corev1.NodeList{}, stripNode, kube.Named(s.Agent.Node)))
	s.node.Changed = func(_, _ *corev1.Node) {
		s.noticed.Notify()
		changed()
	}
	// Some disks wait while the Node's watch is down.
	s.node.Reached = changed
	s.node.Start(ctx)
	s.classes = pv.NewClasses(c, changed)
	s.classes.Start(ctx)
	s.owners.connect(c, s.Agent.Namespace, changed)
	notices := kube.Source(c, &corev1.ConfigMapList{}, stripNotice, client.InNamespace(s.Agent.Namespace), kube.Named(volumekeys.AgentsConfigMap))
	s.notice = cache.Start(ctx, notices, func() {
		s.noticed.Notify()
		s.owners.compare.Notify()
	})
	go s.owners.follow(ctx, func() string { return s.operatorAnnotation(volumekeys.OwnersAnnotation) })
	// The agent can do without the ConfigMap.
	return cache.Await(ctx, append(s.owners.listed(), s.node.Listed(), s.classes.Listed(), s.notice.Answered())...)
}

// stripNode leaves out most of the status, which changes with each heartbeat.
func stripNode(node *corev1.Node) {
	gate := lifecycle.Gate(node)
	node.Status = corev1.NodeStatus{
		Conditions:   []corev1.NodeCondition{{Type: gate.Type, Reason: gate.Reason}},
		VolumesInUse: node.Status.VolumesInUse, VolumesAttached: node.Status.VolumesAttached,
	}
}

// Node returns the Node, or nil if it doesn't exist.
func (s *Source) Node() *corev1.Node { return s.node.Get("", s.Agent.Node) }

// Owner returns a volume's owner, if it exists.
func (s *Source) Owner(ref ledger.Owner) (volumeowner.Owner, bool) { return s.owners.get(ref) }

// Agents estimates how many agents the cluster has. It counts one for each owner of a node, and none before the first Reread.
func (s *Source) Agents() int64 { return s.owners.nodes.Load() }

// Revision implements engine.Owners.
func (s *Source) Revision() string { return s.owners.revision() }

// Reread implements engine.Owners.
func (s *Source) Reread(ctx context.Context, since time.Time) error {
	return s.owners.reread(ctx, since)
}

// Select implements engine.Source.
func (s *Source) Select() (plan.Selection, map[string]string, error) {
	node := s.Node()
	if node == nil {
		return plan.Selection{}, nil, fmt.Errorf("the Node %s does not exist", s.Agent.Node)
	}
	if now := node.Labels[corev1.LabelHostname]; now != s.Agent.Hostname {
		return plan.Selection{}, nil, fmt.Errorf("the Node's %s label changed from %q to %q; change it back, or restart this pod", corev1.LabelHostname, s.Agent.Hostname, now)
	}
	owners := s.owners.all()
	slices.SortFunc(owners, func(a, b volumeowner.Owner) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.String(), b.String()))
	})
	selection := plan.Selection{Mode: plan.Managed, LinkRoot: s.LinkRoot, Classes: map[string]plan.ClassSettings{}, Hints: s.Hints(), NodeUID: node.UID, NodeStage: pv.NodeStage(node)}
	selection.CSI = s.csi(node)
	for name := range s.classes.ByName() {
		if class, exists := s.classes.Class(name); exists {
			selection.Classes[name] = class.Settings()
		}
	}
	for _, o := range owners {
		selection.Selectors = append(selection.Selectors, selectors(o, node, s.classes.Class)...)
	}
	return selection, pv.Decisions(node), nil
}

// NewPV implements engine.Source.
func (s *Source) NewPV(v *plan.Volume) (*corev1.PersistentVolume, error) {
	owner, _ := s.Owner(v.Owner)
	asked, wanted := owner.Class(v.Class)
	class, exists := s.classes.Class(v.Class)
	if !wanted || !exists || owner.Deleting() || asked.Refuses(class.Policy) {
		return nil, fmt.Errorf("%w: its owner or class has changed", pv.ErrChanged)
	}
	o := s.Agent.New(v, class, asked.FSType)
	o.Labels[volumekeys.OwnerKindLabel] = v.Owner.Kind
	o.Labels[volumekeys.OwnerNameLabel] = v.Owner.Name
	o.Labels[volumekeys.OwnerNamespaceLabel] = s.Agent.Namespace
	if v.Owner.Kind == localv1.LocalVolumeKind {
		o.Labels[volumekeys.LocalVolumeNameLabel] = v.Owner.Name
		o.Labels[volumekeys.LocalVolumeNamespaceLabel] = s.Agent.Namespace
	}
	if key := s.operatorAnnotation(volumekeys.HostnamesAnnotation); key != "" && s.Agent.Hostname != s.Agent.Node {
		o.Labels[key] = volumekeys.HostnameTable(s.Agent.Hostname)
	}
	o.Annotations[volumekeys.DeviceNameAnnotation] = v.Disk.Name
	if filepath.Dir(v.Link) == s.Host.ByID() {
		o.Annotations[volumekeys.DeviceIDAnnotation] = filepath.Base(v.Link)
	}
	return o, nil
}
