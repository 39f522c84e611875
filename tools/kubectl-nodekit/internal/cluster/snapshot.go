package cluster

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	nth "nodekit.dev/nodekit/nth/api/v1alpha1"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
)

// Snapshot is what a command has read. Each loads only the lists that it needs.
type Snapshot struct {
	Now time.Time
	// JobKinds are the Cluster's, for a command that suggests commands about jobs.
	JobKinds []schema.GroupVersionKind

	Nodes       List[corev1.Node]
	Volumes     List[corev1.PersistentVolume]
	Claims      List[corev1.PersistentVolumeClaim]
	Classes     List[storagev1.StorageClass]
	Pods        List[corev1.Pod]
	Events      List[corev1.Event]
	Deployments List[appsv1.Deployment]
	DaemonSets  List[appsv1.DaemonSet]
	// VolumeEvents matter for few volumes, so Gaps leaves this list out. Code that needs an event reports the gap itself.
	VolumeEvents List[corev1.Event]
	// Moves are left out of Gaps too, since most commands can do without them.
	Moves List[move.VolumeMove]

	// AgentsGap is set if the storage agents' pods could not be read, so that any report may be stale.
	AgentsGap *Gap

	Reports      List[report.NodeStorage]
	Records      List[report.VolumeRecord]
	Discoveries  List[localv1alpha1.LocalVolumeDiscoveryResult]
	Owners       List[volumeowner.Owner]
	Jobs         List[jobs.DaemonJob]
	Results      List[results.DaemonJobResult]
	Configs      List[nodecfg.NodeConfig]
	ConfigStates List[nodecfg.NodeConfigState]
	Terminations List[nth.InstanceTermination]

	Slots             List[coordinationv1.Lease]
	Maintenances      List[nodecfg.Maintenance]
	MaintenanceStates List[nodecfg.MaintenanceState]

	// agents tells, for each agent that was looked for, whether its pod is Ready.
	agents map[agent]bool
}

// NewSnapshot returns an empty snapshot of the present.
func NewSnapshot() *Snapshot { return &Snapshot{Now: time.Now()} }

// Gaps lists what could not be read.
func (s *Snapshot) Gaps() []Gap {
	gaps := []Gap{}
	for _, g := range []*Gap{
		s.Nodes.Gap, s.Volumes.Gap, s.Claims.Gap, s.Classes.Gap, s.Pods.Gap, s.Events.Gap, s.Deployments.Gap, s.DaemonSets.Gap,
		s.Reports.Gap, s.Records.Gap, s.Discoveries.Gap, s.Owners.Gap, s.Jobs.Gap, s.Results.Gap, s.Configs.Gap, s.ConfigStates.Gap, s.Terminations.Gap,
		s.Slots.Gap, s.Maintenances.Gap, s.MaintenanceStates.Gap, s.AgentsGap,
	} {
		if g != nil {
			gaps = append(gaps, *g)
		}
	}
	return gaps
}

// WantOwners asks for the LocalVolumes and Sets.
func (s *Snapshot) WantOwners() Query {
	parse := func(o *unstructured.Unstructured) (volumeowner.Owner, error) { return volumeowner.Parse(o), nil }
	return func(ctx context.Context, c *Cluster) {
		s.Owners.wantUnstructured(ctx, c, volumeowner.Kinds, parse, nil)
	}
}

// WantJobs asks for the DaemonJobs of every API group.
func (s *Snapshot) WantJobs(options ...client.ListOption) Query {
	return func(ctx context.Context, c *Cluster) { s.Jobs.wantUnstructured(ctx, c, c.JobKinds, ParseJob, options) }
}

// ParseJob reads a DaemonJob of any API group.
func ParseJob(o *unstructured.Unstructured) (job jobs.DaemonJob, _ error) {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &job); err != nil {
		return job, fmt.Errorf("%s/%s is malformed: %w", o.GetNamespace(), o.GetName(), err)
	}
	return job, nil
}

// JobArgument is how a command names a DaemonJob. Where several API groups serve the kind, the name alone may fit a job in each.
func JobArgument(kinds []schema.GroupVersionKind, name, group string) string {
	if len(kinds) > 1 && group != "" {
		return name + "@" + group
	}
	return name
}
