package chaos_test

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	nodecfgv1alpha1 "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const (
	configName  = "chaos"
	baseMaxPods = 60
	configPause = 45 * time.Second
)

const configManifest = `
apiVersion: nodekit.dev/v1alpha1
kind: NodeConfig
metadata: {name: %s}
spec:
  nodeSelector:
    matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
  addConfigDir: true
  kubelet: {maxPods: %d}`

// configs rolls out one kubelet setting after another.
type configs struct {
	*run
	maxPods int64
	since   time.Time
}

func newConfigs(r *run) *configs {
	r.Apply(configManifest, configName, baseMaxPods)
	return &configs{run: r, maxPods: baseMaxPods, since: time.Now()}
}

func (c *configs) step(v *view) {
	config := named(v.configs.Items, configName)
	// Each edit adds one to both numbers.
	if config.Generation-1 < c.maxPods-baseMaxPods {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"kubelet": {"maxPods": %d}}}`, c.maxPods))
		c.try(func(ctx context.Context) error { return c.Client.Patch(ctx, config.DeepCopy(), patch) })
		return
	}
	// A fault in the middle of a change can roll it back, which halts the rollout until the next edit.
	halted := config.Status.Halt != nil && config.Status.ObservedGeneration == config.Generation
	outcome := "kubelet changes rolled out"
	switch err := c.pending(v); {
	case halted:
		c.note("the kubelet change is halted: " + config.Status.Halt.Message)
		outcome = "kubelet changes rolled back"
	case err != nil:
		c.mustProgress(c.since, err.Error())
		return
	case c.settling || time.Since(c.since) < configPause:
		return
	}
	c.counts[outcome]++
	c.maxPods, c.since = c.maxPods+1, time.Now()
}

func (c *configs) pending(v *view) error {
	config := named(v.configs.Items, configName)
	for _, w := range c.workers {
		if got := named(v.nodes.Items, w.Name).Status.Capacity.Pods().Value(); got != c.maxPods {
			return fmt.Errorf("%s to take %d pods, not %d", w.Name, c.maxPods, got)
		}
	}
	if config.Status.ObservedGeneration != config.Generation || !meta.IsStatusConditionTrue(config.Status.Conditions, nodecfgv1alpha1.ConditionReady) {
		return fmt.Errorf("the NodeConfig to be Ready: %+v", config.Status)
	}
	return nil
}
