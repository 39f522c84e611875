package gate

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	nodecfgv1alpha1 "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
	"nodekit.dev/nodekit/operator/internal/optional"
)

var (
	configKind = optional.Kind{CRD: "nodeconfigs.nodekit.dev", Object: &nodecfgv1alpha1.NodeConfig{}}
	stateKind  = optional.Kind{CRD: "nodeconfigstates.nodekit.dev", Object: &nodecfgv1alpha1.NodeConfigState{}}
	resultKind = optional.Kind{CRD: "daemonjobresults.nodekit.dev", Object: &djv1alpha1.DaemonJobResult{}}
	reportKind = optional.Kind{CRD: "nodestorages.nodekit.dev", Object: &reportv1alpha1.NodeStorage{}}

	gating = client.MatchingLabels{lifecycle.GateLabel: "true"}
)

// observer reads either the caches or the API server.
type observer struct {
	*Options
	// gates reads the objects that have the gate label, in all namespaces. facts reads the other kinds, in Options.Namespaces.
	gates, facts optional.View
	core         client.Reader
}

// observe reads what bears on a node that has just been read. A label that a NodeConfig
// adds meanwhile goes unseen, and fails the write, which names the Node's version.
func (o observer) observe(ctx context.Context, node *corev1.Node) (*world, error) {
	w := &world{
		node: node, results: map[types.UID]*djv1alpha1.DaemonJobResult{},
		reports: map[string]*reportv1alpha1.NodeStorage{}, volumes: map[string]*corev1.PersistentVolume{},
	}
	var err error
	w.configs, err = o.configs(ctx)
	if err != nil {
		return nil, err
	}
	if len(w.configs) > 0 {
		if err := o.facts.Get(ctx, stateKind, client.ObjectKey{Name: node.Name}, &w.state); err != nil {
			return nil, err
		}
	}
	for _, namespace := range o.Namespaces {
		if err := o.observeJobs(ctx, w, namespace); err != nil {
			return nil, err
		}
		if err := o.observeVolumes(ctx, w, namespace); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (o observer) configs(ctx context.Context) ([]config, error) {
	var list nodecfgv1alpha1.NodeConfigList
	err := o.facts.List(ctx, configKind, &list)
	return list.Items, err
}

func (o observer) jobs(ctx context.Context, namespace string) ([]djv1.DaemonJob, error) {
	var list djv1.DaemonJobList
	kind := optional.Kind{CRD: "daemonjobs." + o.DaemonJobs.Group, Object: &djv1.DaemonJob{}}
	err := o.gates.List(ctx, kind, &list, gating, client.InNamespace(namespace))
	return list.Items, err
}

func (o observer) owners(ctx context.Context, namespace string) (owners []volumeowner.Owner, _ error) {
	if !o.Storage {
		return nil, nil
	}
	for _, gvk := range volumeowner.Kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		if err := o.gates.List(ctx, ownerKind(gvk), &list, gating, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for i := range list.Items {
			owners = append(owners, volumeowner.Parse(&list.Items[i]))
		}
	}
	return owners, nil
}

func ownerKind(gvk schema.GroupVersionKind) optional.Kind {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	return optional.Kind{CRD: strings.ToLower(gvk.Kind) + "s." + gvk.Group, Object: object}
}

func (o observer) observeJobs(ctx context.Context, w *world, namespace string) error {
	jobs, err := o.jobs(ctx, namespace)
	if err != nil {
		return err
	}
	w.jobs = append(w.jobs, jobs...)
	for _, job := range jobs {
		w.results[job.UID] = &djv1alpha1.DaemonJobResult{}
		key := client.ObjectKey{Namespace: namespace, Name: djv1alpha1.ResultName(job.Name, job.UID, w.node.UID)}
		if err := o.facts.Get(ctx, resultKind, key, w.results[job.UID]); err != nil {
			return err
		}
	}
	return nil
}

func (o observer) observeVolumes(ctx context.Context, w *world, namespace string) error {
	owners, err := o.owners(ctx, namespace)
	if err != nil || len(owners) == 0 {
		return err
	}
	w.owners, w.reports[namespace] = append(w.owners, owners...), &reportv1alpha1.NodeStorage{}
	if err := o.facts.Get(ctx, reportKind, client.ObjectKey{Namespace: namespace, Name: w.node.Name}, w.reports[namespace]); err != nil {
		return err
	}
	for _, owner := range owners {
		_, healthyVolumes := w.reportOn(owner)
		for i, lacking := 0, needed(owner); i < len(healthyVolumes) && lacking > 0; i++ {
			pv := &corev1.PersistentVolume{}
			if err := o.core.Get(ctx, client.ObjectKey{Name: healthyVolumes[i].Name}, pv); err == nil {
				w.volumes[pv.Name] = pv
			} else if client.IgnoreNotFound(err) != nil {
				return &optional.Error{Resource: "persistentvolumes", Cause: err}
			}
			if w.usable(healthyVolumes[i]) {
				lacking--
			}
		}
	}
	return nil
}
