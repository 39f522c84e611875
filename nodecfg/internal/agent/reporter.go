package agent

import (
	"context"
	"encoding/json"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// +kubebuilder:rbac:roleName=nodecfg-agent,groups=nodekit.dev,resources=nodeconfigstates,verbs=list;watch
// +kubebuilder:rbac:roleName=nodecfg-agent,groups=nodekit.dev,resources=nodeconfigstates/status,verbs=patch

const (
	resource = "nodeconfigstates"
	// writeTimeout keeps an unreachable API server from holding up work on the node.
	writeTimeout = 5 * time.Second
	// dialTimeout is short because a new node's agent races kube-proxy, and a connection that wins never completes.
	dialTimeout = 3 * time.Second
)

// reporter follows the node's NodeConfigState and writes its status. It is on a bare REST client, because
// controller-runtime and the full scheme would double the agent's memory.
type reporter struct {
	client  *rest.RESTClient
	watched atomic.Pointer[v1alpha1.NodeConfigState]
	// written is the answer to the last write, which counts until the watch has caught up.
	written *v1alpha1.NodeConfigState
}

func newReporter(ctx context.Context, config *rest.Config, node string, nudge func()) (*reporter, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	r := &reporter{client: client}
	set := func(object *v1alpha1.NodeConfigState) {
		r.watched.Store(object)
		nudge()
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, "", fields.OneTermEqualSelector("metadata.name", node)),
		ObjectType:    &v1alpha1.NodeConfigState{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { set(object.(*v1alpha1.NodeConfigState)) },
			UpdateFunc: func(_, object any) { set(object.(*v1alpha1.NodeConfigState)) },
			DeleteFunc: func(any) { set(nil) },
		},
	})
	go informer.RunWithContext(ctx)
	return r, nil
}

// latest gives the newest version known, or nil.
func (r *reporter) latest() *v1alpha1.NodeConfigState {
	watched := r.watched.Load()
	if watched != nil && r.written != nil && r.written.UID == watched.UID {
		if order, err := resourceversion.CompareResourceVersion(watched.ResourceVersion, r.written.ResourceVersion); err == nil && order < 0 {
			return r.written
		}
	}
	r.written = nil
	return watched
}

// publish writes a report, unless the object has it.
func (r *reporter) publish(ctx context.Context, object *v1alpha1.NodeConfigState, report v1alpha1.Report) error {
	if object == nil {
		return nil
	}
	if report.Target != nil {
		target, was := *report.Target, object.Status.Target
		if target.Since = metav1.Now(); was != nil && was.Revision == target.Revision && was.Result == target.Result && was.Reason == target.Reason {
			target.Since = was.Since
		}
		report.Target = &target
	}
	// The comparison is of what the API server would store, in which text is valid UTF-8.
	status, err := json.Marshal(report)
	var stored v1alpha1.Report
	if err == nil {
		err = json.Unmarshal(status, &stored)
	}
	if err != nil || equality.Semantic.DeepEqual(stored, object.Status) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	patch := `[{"op":"add","path":"/status","value":` + string(status) + `}]`
	written := &v1alpha1.NodeConfigState{}
	err = r.client.Patch(types.JSONPatchType).Resource(resource).Name(object.Name).SubResource("status").Body([]byte(patch)).Do(ctx).Into(written)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		r.written = written
	}
	return err
}
