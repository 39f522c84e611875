// Package monitor reports what no node's agent can: an agent that is missing, a claim whose node is gone, and a node that is out of service.
package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/agents"
)

// stranded is the stage of a lost claim that has no release under way.
const stranded = "stranded"

// Controller keeps its metrics up to date. Its only writes are events, one for each claim that is stranded and one for its PV.
type Controller struct {
	Source  inventory.Source
	Events  events.EventRecorder
	Metrics *Metrics
	// Releases means that the operator releases lost volumes, and records events of its own for the classes that opt in.
	Releases bool
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	return c.Source.AddLoop(mgr, "monitor", c.pass, nil, append(c.Source.Kinds(), &appsv1.DaemonSet{}, &corev1.Pod{})...)
}

func (c *Controller) pass(ctx context.Context, v *inventory.View, changed inventory.Changes) (time.Duration, error) {
	for name := range changed.Nodes {
		c.Metrics.silentNodes.set(name, 1, silentNode(v, name))
		c.Metrics.outages.set(name, 1, outage(v.Node(name)))
	}
	for name := range changed.Volumes {
		pv := v.Volume(name)
		stage := stageOf(v, pv)
		if stage == "" {
			c.Metrics.lostClaims.set(name, 1, nil)
			continue
		}
		claim, node := pv.Spec.ClaimRef, strings.Join(inventory.Hosts(pv), ", ")
		isNew := c.Metrics.lostClaims.set(name, 1, []string{node, name, claim.Namespace, claim.Name, stage})
		if isNew && stage == stranded && !c.willRelease(v, pv) {
			c.warn(pv, node)
		}
	}
	return 0, c.countMissingAgents(ctx)
}

// silentNode returns the labels for a node that has volumes and no agent, or nil. The DaemonSet doesn't miss an agent that a taint has evicted.
func silentNode(v *inventory.View, name string) []string {
	r, _ := v.Report(name)
	hasVolumes := r.Totals.Held+r.Totals.Cleaning > 0 || slices.ContainsFunc(r.Owners, func(o reportv1alpha1.OwnerSummary) bool { return o.Volumes > 0 })
	if hasVolumes && v.AgentDown(name) {
		return []string{name}
	}
	return nil
}

// outage returns the labels for a node that is out of service, or nil. The operator reads no slots, so it goes by the Node alone.
func outage(node *corev1.Node) []string {
	if node == nil {
		return nil
	}
	if o, out := disruption.OutageOf(node, nil); out {
		return []string{node.Name, o.Cause()}
	}
	return nil
}

// stageOf is empty unless a PV, which may be nil, is lost and still has its claim.
func stageOf(v *inventory.View, pv *corev1.PersistentVolume) string {
	if pv == nil || pv.Spec.Local == nil || pv.Spec.ClaimRef == nil || pv.Status.Phase != corev1.VolumeBound {
		return ""
	}
	if namespace := inventory.OwnerNamespace(pv); namespace != "" && namespace != v.Namespace {
		return ""
	}
	stage := pv.Labels[volumekeys.LostLabel]
	if stage == "" && v.Gone(pv) {
		return stranded
	}
	return stage
}

func (c *Controller) willRelease(v *inventory.View, pv *corev1.PersistentVolume) bool {
	class := v.Class(pv.Spec.StorageClassName)
	if !c.Releases || class == nil {
		return false
	}
	_, valid := volumekeys.GracePeriod(class.Annotations)
	return valid
}

func (c *Controller) warn(pv *corev1.PersistentVolume, node string) {
	const reason, action = "VolumeStranded", "CheckNode"
	claim := &corev1.PersistentVolumeClaim{}
	claim.Namespace, claim.Name, claim.UID = pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID
	message := wording.Clip(fmt.Sprintf("Node %s, which has the disk of PV %s, is gone. No pod can use claim %s/%s until the node returns. To start again with an empty volume, delete the claim.",
		node, pv.Name, claim.Namespace, claim.Name))
	c.Events.Eventf(pv, nil, corev1.EventTypeWarning, reason, action, "%s", message)
	c.Events.Eventf(claim, pv, corev1.EventTypeWarning, reason, action, "%s", message)
}

// countMissingAgents covers the chart's DaemonSets too, since Prometheus has no target for a pod that is gone.
func (c *Controller) countMissingAgents(ctx context.Context) error {
	var all appsv1.DaemonSetList
	if err := c.Source.Cache.List(ctx, &all, client.InNamespace(c.Source.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing DaemonSets: %w", err)
	}
	gauge := &c.Metrics.missingAgents
	gone := sets.KeySet(gauge.shown)
	for i := range all.Items {
		ds := &all.Items[i]
		if ds.Name == agents.Manager.Name || ds.Name == agents.Discovery.Name || ds.Labels["app.kubernetes.io/part-of"] == "nodekit" {
			gauge.set(ds.Name, float64(ds.Status.DesiredNumberScheduled-ds.Status.NumberReady), []string{ds.Name})
			gone.Delete(ds.Name)
		}
	}
	for name := range gone {
		gauge.set(name, 0, nil)
	}
	return nil
}
