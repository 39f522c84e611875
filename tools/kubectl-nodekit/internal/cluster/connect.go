// Package cluster reads the cluster into plain values, and keeps what could not be read apart from what is not there.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	nth "nodekit.dev/nodekit/nth/api/v1alpha1"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

var errNoCluster = errors.New("no cluster is configured. Set KUBECONFIG or --kubeconfig, or choose a context with `kubectl config use-context`")

// Cluster is a connection, and what the server offers.
type Cluster struct {
	Client client.WithWatch
	// Config is for the requests that Client can't make, such as for a pod's log.
	Config *rest.Config
	// Namespace is that of --namespace or of the context.
	Namespace string
	// JobKinds has DaemonJob once for each API group that serves it, since the group is a setting.
	JobKinds []schema.GroupVersionKind

	served map[schema.GroupVersionKind]metav1.APIResource
	// unknown has the error of each API group whose discovery failed.
	unknown map[schema.GroupVersion]error
}

// restConfig resolves kubectl's flags, but does not fall back on localhost:8080 as kubectl does.
func restConfig(flags *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := flags.ToRESTConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errNoCluster
	case err != nil:
		return nil, fmt.Errorf("the kubeconfig can't be used: %w", err)
	case config.Host != "http://localhost:8080" || *flags.APIServer != "":
		return config, nil
	}
	raw, err := flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, err
	}
	name := *flags.ClusterName
	if chosen := raw.Contexts[cmp.Or(*flags.Context, raw.CurrentContext)]; chosen != nil {
		name = cmp.Or(name, chosen.Cluster)
	}
	if named := raw.Clusters[name]; named == nil || named.Server == "" {
		return nil, errNoCluster
	}
	return config, nil
}

// Connect finds the server that kubectl's flags name, and asks which kinds it serves.
func Connect(flags *genericclioptions.ConfigFlags) (*Cluster, error) {
	config, err := restConfig(flags)
	if err != nil {
		return nil, err
	}
	namespace, _, err := flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig can't be used: %w", err)
	}
	c := &Cluster{Config: config, Namespace: namespace, served: map[schema.GroupVersionKind]metav1.APIResource{}}
	_, lists, err := discoverer.ServerGroupsAndResources()
	var partly bool
	c.unknown, partly = discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, unreachable(config.Host, err)
	}
	mapper := c.index(lists)
	if !c.Serves(corev1.SchemeGroupVersion.WithKind("Node")) {
		return nil, fmt.Errorf("%s does not answer as a Kubernetes API server", config.Host)
	}
	scheme := runtime.NewScheme()
	known := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, storagev1.AddToScheme, authorizationv1.AddToScheme, coordinationv1.AddToScheme,
		policyv1.AddToScheme, report.AddToScheme, results.AddToScheme, nodecfg.AddToScheme, nth.AddToScheme, localv1alpha1.AddToScheme, move.AddToScheme)
	if err := known.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c.Client, err = client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
	return c, err
}

func (c *Cluster) index(lists []*metav1.APIResourceList) meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			kind, scope := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind), meta.RESTScopeRoot
			if resource.Namespaced {
				scope = meta.RESTScopeNamespace
			}
			c.served[kind] = resource
			mapper.AddSpecific(kind, kind.GroupVersion().WithResource(resource.Name), kind.GroupVersion().WithResource(resource.SingularName), scope)
			sameGroup := func(other schema.GroupVersionKind) bool { return other.Group == kind.Group }
			if kind.Kind == jobs.Kind && !slices.ContainsFunc(c.JobKinds, sameGroup) {
				c.JobKinds = append(c.JobKinds, kind)
			}
		}
	}
	return mapper
}

// Serves tells whether the kind's CRD is installed, or may be.
func (c *Cluster) Serves(kind schema.GroupVersionKind) bool {
	_, served := c.served[kind]
	return served || c.unknown[kind.GroupVersion()] != nil
}

func unreachable(host string, err error) error {
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return fmt.Errorf("the cluster at %s did not accept your credentials. Log in again, or choose another --context", host)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return fmt.Errorf("can't reach the cluster at %s: %w", host, err)
}
