// Package manager sets up the one controller-runtime manager that the storage controllers and the gate share.
package manager

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	nthv1alpha1 "nodekit.dev/nodekit/nth/api/v1alpha1"
	movev1alpha1 "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/informers"
	"nodekit.dev/nodekit/operator/internal/inventory"
	"nodekit.dev/nodekit/operator/internal/storage/agents"
)

// resync is how often a pass runs without an event, in case a watch has missed something. It reads only the cache.
const resync = 30 * time.Minute

// AddToScheme registers the kinds that the operator reads.
var AddToScheme = new(runtime.NewSchemeBuilder(
	corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, storagev1.AddToScheme, authenticationv1.AddToScheme,
	localv1.AddToScheme, localv1alpha1.AddToScheme, reportv1alpha1.AddToScheme, nthv1alpha1.AddToScheme,
	movev1alpha1.AddToScheme, policyv1.AddToScheme,
)).AddToScheme

// Configure fills in the scheme, cache and client of an operator that serves a namespace.
func Configure(options *manager.Options, namespace string) error {
	options.Scheme = runtime.NewScheme()
	options.Client.Cache = &client.CacheOptions{Unstructured: true}
	options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		return informers.New(config, options, new(inventory.Stripper).Strip)
	}
	options.Cache = cache.Options{
		SyncPeriod:        new(resync),
		DefaultNamespaces: map[string]cache.Config{namespace: {}},
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", agents.ConfigMapName)},
			&corev1.Pod{}:       {Label: agents.Manager.Selector()},
		},
	}
	return AddToScheme(options.Scheme)
}
