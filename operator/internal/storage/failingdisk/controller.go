// Package failingdisk warns the pods whose disks are failing or missing, or have another problem. The node agents can't, as they may not read pods.
package failingdisk

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

// remindEvery reaches the pods that start later, and outlasts the hour for which Kubernetes keeps an event.
const remindEvery = 15 * time.Minute

// Controller follows the problem that an agent notes on a PV.
type Controller struct {
	Source inventory.Source
	Events events.EventRecorder
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	failing := predicate.NewPredicateFuncs(func(o client.Object) bool { return fit.Problem(o.(*corev1.PersistentVolume)) != "" })
	return builder.ControllerManagedBy(mgr).Named("failingdisk").
		For(&corev1.PersistentVolume{}, builder.WithPredicates(failing)).Complete(c)
}

// Reconcile implements reconcile.Reconciler.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pv := &corev1.PersistentVolume{}
	if err := c.Source.Cache.Get(ctx, request.NamespacedName, pv); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	_, message, _ := strings.Cut(pv.Annotations[volumekeys.ProblemAnnotation], ": ")
	code, claim := fit.Problem(pv), pv.Spec.ClaimRef
	if code == "" || claim == nil || pv.Status.Phase != corev1.VolumeBound {
		return reconcile.Result{}, nil
	}
	pods, err := c.podsOf(ctx, pv)
	if err != nil {
		return reconcile.Result{}, err
	}
	for i := range pods {
		c.Events.Eventf(&pods[i], pv, corev1.EventTypeWarning, "Volume"+string(code), "CheckHealth", "%s", wording.Clip("Claim "+claim.Name+": "+message))
	}
	return reconcile.Result{RequeueAfter: remindEvery}, nil
}

// podsOf reads the pods of other nodes only if it can't tell which node has the PV.
func (c *Controller) podsOf(ctx context.Context, pv *corev1.PersistentVolume) ([]corev1.Pod, error) {
	if node := c.Source.NodeOf(pv); node != nil && len(inventory.Hosts(pv)) == 1 {
		return inventory.PodsUsingOn(ctx, c.Source.Live, pv.Spec.ClaimRef, []string{node.Name})
	}
	return inventory.PodsUsing(ctx, c.Source.Live, pv.Spec.ClaimRef)
}
