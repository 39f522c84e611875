package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/timing"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const (
	// statusPeriod is kubelet's default nodeStatusReportFrequency.
	statusPeriod    = 5 * time.Minute
	heartbeatWindow = 3 * time.Second
)

// heartbeats has the nodes renew their Ready conditions at kubelet's rate. Its figures are for one second.
func (c *cluster) heartbeats(ctx context.Context) ([]sample, error) {
	controller, err := c.startController(ctx, c.nodecfg, nodecfgDeployment)
	if err != nil {
		return nil, err
	}
	gap := statusPeriod / time.Duration(c.size)
	beats := max(1, int(heartbeatWindow/gap))
	return c.repeat(func(i int) (sample, error) {
		before := c.read(controller)
		for beat := range beats {
			patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": %q}]}}`, time.Now().Format(time.RFC3339))
			_, err := c.Client.CoreV1().Nodes().Patch(ctx, numbered((i*beats+beat)%c.size), types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
			// In a very small cluster the wait is cut short, and the share still counts all of it.
			due := before.at.Add(time.Duration(beat+1) * min(gap, heartbeatWindow))
			if err := errors.Join(err, timing.Sleep(ctx, time.Until(due))); err != nil {
				return nil, err
			}
		}
		used, seconds := c.read(controller).since(before, idling{}, 1), (time.Duration(beats) * gap).Seconds()
		return sample{
			share: 100 * used[cpu] / seconds, requests: used[requests] / seconds, received: used[received] / seconds,
			peak: used[peak], requested: controller.requested,
		}, nil
	})
}

// oneSlot runs the least work that takes a slot and frees it: a Maintenance of one node, with no job and no reboot.
func (c *cluster) oneSlot(ctx context.Context) ([]sample, error) {
	controller, err := c.startController(ctx, c.nodecfg, nodecfgDeployment)
	if err != nil {
		return nil, err
	}
	samples, err := c.perChange(ctx, controller, 1, func(i int) error {
		m := &nodecfg.Maintenance{ObjectMeta: metav1.ObjectMeta{Name: c.newName("one")}, Spec: nodecfg.MaintenanceSpec{NodeNames: []string{numbered(i)}}}
		if err := c.api.Create(ctx, m); err != nil {
			return err
		}
		err := c.await(ctx, "the Maintenance to be complete", client.ObjectKeyFromObject(m), m, func() bool { return m.Status.CompletionTime != nil })
		return errors.Join(err, c.remove(ctx, m))
	})
	return without(samples, serverCPU), err
}

// maintenance measures from one node's end to the next one's, while all the others wait for their turn.
func (c *cluster) maintenance(ctx context.Context) (_ []sample, err error) {
	controller, err := c.startController(ctx, c.nodecfg, nodecfgDeployment)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	states, err := c.api.Watch(ctx, &nodecfg.MaintenanceStateList{})
	if err != nil {
		return nil, err
	}
	defer states.Stop()
	m := &nodecfg.Maintenance{ObjectMeta: metav1.ObjectMeta{Name: c.newName("all")}, Spec: nodecfg.MaintenanceSpec{NodeSelector: &metav1.LabelSelector{}}}
	if err := c.api.Create(ctx, m); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.remove(ctx, m), c.settle(ctx, controller)) }()
	finished := map[string]bool{}
	awaitNextEnd := func() error {
		for event := range states.ResultChan() {
			state, ok := event.Object.(*nodecfg.MaintenanceState)
			if ok && !finished[state.Name] && slices.ContainsFunc(state.Spec.Done, func(d nodecfg.FinishedRun) bool { return d.MaintenanceUID == m.UID }) {
				finished[state.Name] = true
				return nil
			}
		}
		return fmt.Errorf("the Maintenance finished only %d nodes", len(finished))
	}
	if err := awaitNextEnd(); err != nil {
		return nil, err
	}
	return c.repeat(func(int) (sample, error) {
		err := controller.ResetPeak()
		before := c.read(controller)
		err = errors.Join(err, awaitNextEnd())
		s := c.read(controller).since(before, idling{}, 1)
		s[elapsed] = time.Since(before.at).Seconds()
		return s, err
	})
}

// remove deletes a Maintenance, and waits until it has given its nodes back.
func (c *cluster) remove(ctx context.Context, m *nodecfg.Maintenance) error {
	if err := c.api.Delete(ctx, m); err != nil {
		return err
	}
	return poll(ctx, "the Maintenance to go", func(ctx context.Context) (bool, error) {
		err := c.api.Get(ctx, client.ObjectKeyFromObject(m), m)
		return err != nil, client.IgnoreNotFound(err)
	})
}
