package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/internal/testapi"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	storage "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

const (
	namespace = "nodekit"
	poolLabel = "example.test/pool"
	// Each pool has a Set and a class of its name. Only spotPool's lost volumes are released.
	mainPool, spotPool = "pool-main", "pool-spot"
	// waitTimeout bounds every wait.
	waitTimeout = 3 * time.Minute
)

const manifests = `
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: pool-main, labels: {nodekit.dev/gate: "true"}}
spec:
  storageClassName: pool-main
  volumeMode: Block
  minDeviceAge: 0s
  deviceInclusionSpec: {deviceTypes: [loop]}
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: example.test/pool, operator: In, values: [pool-main]}]}]}
---
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata: {name: pool-spot}
spec:
  storageClassName: pool-spot
  volumeMode: Block
  releaseLostAfter: 1s
  deviceInclusionSpec: {deviceTypes: [loop]}
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: example.test/pool, operator: In, values: [pool-spot]}]}]}
---
apiVersion: nodekit.dev/v1alpha1
kind: NodeConfig
metadata: {name: tuning}
spec:
  nodeSelector: {}
  soakSeconds: 0
  sysctls: {vm.max_map_count: "262144"}
`

// cluster is the API server, what is in it, and the programs that run against it.
type cluster struct {
	bench.Cluster
	options
	dir   string
	began time.Time
	// fail ends the run.
	fail context.CancelCauseFunc

	// api is an administrator's client. It speaks protobuf where the server does.
	api client.WithWatch
	// servers are kube-apiserver and etcd.
	servers []bench.Process
	// restarted is the kube-apiserver that has taken the first one's place, if any.
	restarted *bench.Program
	model     model

	// size is how many numbered nodes exist. There are volumes for as many, and for the departed nodes that follow them.
	size    int
	volumes []volumes
	// named counts the names that newName has given.
	named int

	running         []*program
	operatorProgram *program
	disks           []*disk
}

func (c *cluster) install() error {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, localv1.AddToScheme, localv1alpha1.AddToScheme, storage.AddToScheme, nodecfg.AddToScheme)
	servers, serversErr := bench.Servers()
	c.servers = servers
	if err := errors.Join(kinds.AddToScheme(scheme), serversErr, os.Mkdir(c.linkDirectory(), 0o755)); err != nil {
		return err
	}
	config := rest.CopyConfig(c.Server.Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	api, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	c.api = api
	if err := testapi.Install(api, namespace, "--set=nodecfg.enabled=true", "--set-literal=diskmaker.linkDirectory="+c.linkDirectory()); err != nil {
		return err
	}
	return testapi.Create(api, namespace, []byte(manifests))
}

func (c *cluster) linkDirectory() string { return filepath.Join(c.dir, "links") }

func (c *cluster) close() {
	for _, p := range slices.Clone(c.running) {
		c.stop(p)
	}
	for _, d := range c.disks {
		d.detach()
	}
	if c.restarted != nil {
		c.restarted.Stop()
	}
}

// newName names a node, or another object, that one case adds.
func (c *cluster) newName(kind string) string {
	c.named++
	return fmt.Sprintf("%s-%05d", kind, c.named)
}

func inNamespace(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: name}
}

func (c *cluster) patch(ctx context.Context, object client.Object, format string, values ...any) error {
	return c.api.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, values...)))
}

// await reads an object until it exists and passes the test.
func (c *cluster) await(ctx context.Context, what string, key client.ObjectKey, into client.Object, test func() bool) error {
	return poll(ctx, what, func(ctx context.Context) (bool, error) {
		err := c.api.Get(ctx, key, into)
		return err == nil && test(), client.IgnoreNotFound(err)
	})
}

func poll(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, waitTimeout, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, context.Cause(ctx)))
	}
	return nil
}
