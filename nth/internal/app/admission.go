package app

import (
	"context"
	"errors"

	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedcoordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	typedpolicy "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/utils/clock"

	"nodekit.dev/nodekit/internal/kube/rbac"
	"nodekit.dev/nodekit/nth/internal/admission"
)

// slotFeature is what the handler needs to take part in the shared count of nodes out of service.
func (a *app) slotFeature() rbac.Feature {
	const leases, without = "leases.coordination.k8s.io", "nodes out of service are counted from the Nodes alone"
	a.allowed.slots = a.Disruption.Namespace != "" && !a.Policy.DryRun
	if !a.cloud.ServesCluster() {
		return rbac.Needs(&a.allowed.slots, without, rbac.To("list", leases).In(a.Disruption.Namespace))
	}
	return rbac.Needs(&a.allowed.slots, without,
		rbac.To("list watch create update delete", leases).In(a.Disruption.Namespace), rbac.To("get", leases), rbac.To("watch", "nodes"),
		rbac.To("get", "persistentvolumeclaims"), rbac.To("get", "persistentvolumes"), rbac.To("get", "statefulsets.apps"), rbac.To("list", "poddisruptionbudgets.policy"))
}

// replicaFeature is what a handler needs to tell which pods are pinned, and how many of their replicas may be down.
func (a *app) replicaFeature() rbac.Feature {
	a.allowed.workloads = !a.Policy.DryRun
	return rbac.Needs(&a.allowed.workloads, "other replicas are checked from the pods alone",
		rbac.To("get", "persistentvolumeclaims"), rbac.To("get", "persistentvolumes"), rbac.To("get", "statefulsets.apps"), rbac.To("list", "poddisruptionbudgets.policy"))
}

// newAdmission returns nil for a dry run, which can record no line.
func (a *app) newAdmission() (*admission.Keeper, error) {
	if a.Policy.DryRun {
		return nil, nil
	}
	access := admission.NodesOnly
	if a.allowed.slots && a.cloud.ServesCluster() {
		access = admission.TakeSlots
	} else if a.allowed.slots {
		access = admission.ReadSlots
	}
	apps, appsErr := typedapps.NewForConfig(a.limited)
	policy, policyErr := typedpolicy.NewForConfig(a.limited)
	coordination, coordinationErr := typedcoordination.NewForConfig(a.limited)
	options := admission.Options{
		Nodes: a.nodes, Marker: a.cloud.Marker(), Origin: a.cloud.Origin(), MaxUnavailable: a.Disruption.MaxUnavailable, ReadsWorkloads: a.allowed.workloads,
		Access: access, Client: slotClient{a.core, apps, policy, coordination}, Namespace: a.Disruption.Namespace, Clock: clock.RealClock{},
		Abandoned: func(ctx context.Context, origin string) (bool, error) { return a.abandoned(ctx, coordination, origin) },
	}
	if a.allowed.lease {
		options.Leader.Namespace, options.Leader.Name = a.Rules.OwnNamespace, a.leaseName()
	}
	return admission.New(options), errors.Join(appsErr, policyErr, coordinationErr)
}

// slotClient implements disruption.Client.
type slotClient struct {
	core         typedcore.CoreV1Interface
	apps         typedapps.AppsV1Interface
	policy       typedpolicy.PolicyV1Interface
	coordination typedcoordination.CoordinationV1Interface
}

func (c slotClient) CoreV1() typedcore.CoreV1Interface       { return c.core }
func (c slotClient) AppsV1() typedapps.AppsV1Interface       { return c.apps }
func (c slotClient) PolicyV1() typedpolicy.PolicyV1Interface { return c.policy }

func (c slotClient) CoordinationV1() typedcoordination.CoordinationV1Interface { return c.coordination }
