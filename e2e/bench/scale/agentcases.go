package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/sim/nodes"
)

func (c *cluster) bystander(ctx context.Context) ([]sample, error) {
	name := c.newName("bystander")
	a, err := c.newAgent(ctx, name, name)
	if err != nil {
		return nil, err
	}
	samples, err := c.perChange(ctx, a.program, 1, func(i int) error { return c.addSparePV(ctx, i) })
	return without(samples, serverCPU), err
}

// firstStart lasts from the start of a new node's agent until it has published the node's disk, and reported.
func (c *cluster) firstStart(ctx context.Context) ([]sample, error) {
	operator, err := c.operatorUp(ctx)
	if err != nil {
		return nil, err
	}
	idle, err := c.measureIdling(ctx, operator)
	if err != nil {
		return nil, err
	}
	return c.repeat(func(int) (sample, error) {
		name := c.newName("first")
		if _, err := c.addBareNode(ctx, name, name); err != nil {
			return nil, err
		}
		before := c.readServers()
		a, err := c.startAgent(ctx, name, 1)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(a.awaitVolumes(ctx, 1), c.settle(ctx, a.program, operator)); err != nil {
			return nil, err
		}
		defer c.stop(a.program)
		return c.read(a.program).since(before, idling{serverCPU: idle.serverCPU}, 1), nil
	})
}

// newDisk has an agent search the other nodes' records and PVs for a disk, and write its own.
func (c *cluster) newDisk(ctx context.Context) ([]sample, error) {
	name := c.newName("growing")
	a, err := c.newAgent(ctx, name, name)
	if err != nil {
		return nil, err
	}
	return c.perChange(ctx, a.program, 1, func(int) error {
		made := a.volumesMade()
		return errors.Join(c.addDisk(a), a.awaitVolumes(ctx, made+1))
	})
}

func (c *cluster) admitPlain(ctx context.Context) ([]sample, error) {
	name := c.newName("plain")
	return c.admit(ctx, name, name)
}

func (c *cluster) admitRenamed(ctx context.Context) ([]sample, error) {
	name := c.newName("renamed")
	return c.admit(ctx, name, hostPrefix+name)
}

// admit repeats, as dry runs, the request with which a real agent has made a PV. That leaves out the agent's other requests.
func (c *cluster) admit(ctx context.Context, node, hostname string) ([]sample, error) {
	// The batch ends early where the policy is dear, and one request is then precise enough.
	const batch, batchTime = 50, time.Second
	a, err := c.newAgent(ctx, node, hostname)
	if err != nil {
		return nil, err
	}
	made, err := c.volumesOf(ctx, hostname)
	if err != nil || len(made) == 0 {
		return nil, errors.Join(errors.New("the agent's PV was not made"), err)
	}
	pv := copyOf(&made[0], nil)
	pv.Name = c.newName("local-pv")
	asAgent, err := nodes.Client(a.account)
	if err != nil {
		return nil, err
	}
	idle, err := c.measureIdling(ctx, a.program)
	if err != nil {
		return nil, err
	}
	return c.repeat(func(int) (sample, error) {
		before, count := c.readServers(), 0
		for ; count < batch && time.Since(before.at) < batchTime; count++ {
			if _, err := asAgent.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
				return nil, err
			}
		}
		return sample{serverCPU: c.readServers().since(before, idle, count)[serverCPU]}, nil
	})
}

func (c *cluster) volumesOf(ctx context.Context, hostname string) ([]corev1.PersistentVolume, error) {
	var list corev1.PersistentVolumeList
	err := c.api.List(ctx, &list, client.MatchingLabels{corev1.LabelHostname: hostname})
	return list.Items, err
}
