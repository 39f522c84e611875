package main

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/node/lifecycle"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

// smallBatch is for changes that cost so little that one alone would be noisy.
const smallBatch = 2

func (c *cluster) operatorStarts(ctx context.Context) ([]sample, error) {
	return c.repeat(func(int) (sample, error) {
		c.stop(c.operatorProgram)
		before := c.readServers()
		operator, err := c.operatorUp(ctx)
		if err != nil {
			return nil, err
		}
		s := c.read(operator).since(before, idling{}, 1)
		s[requested] = operator.requested
		return s, nil
	})
}

// perOperatorChange is perChange for the operator, which it starts if need be.
func (c *cluster) perOperatorChange(ctx context.Context, batch int, change func(i int) error) ([]sample, error) {
	operator, err := c.operatorUp(ctx)
	if err != nil {
		return nil, err
	}
	return c.perChange(ctx, operator, batch, change)
}

func (c *cluster) newPV(ctx context.Context) ([]sample, error) {
	return c.perOperatorChange(ctx, smallBatch, func(i int) error { return c.addSparePV(ctx, i) })
}

// addSparePV gives a numbered node one more Available PV.
func (c *cluster) addSparePV(ctx context.Context, node int) error {
	pv := copyOf(&c.model.volumes.Items[nodeVolumes-1], c.volumes[node].renames)
	pv.Name = c.newName("local-pv")
	return c.untilCounted(ctx, 1, func() error { return c.addPV(ctx, pv) })
}

// untilCounted adds volumes to the main pool, and waits until its Set counts them. The operator may put that
// write off for longer than it takes to seem quiet, and the write is part of the cost.
func (c *cluster) untilCounted(ctx context.Context, volumes int32, add func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	changes, err := c.api.Watch(ctx, &localv1alpha1.LocalVolumeSetList{}, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: mainPool})
	if err != nil {
		return err
	}
	defer changes.Stop()
	next := func() (int32, error) {
		set, ok := (<-changes.ResultChan()).Object.(*localv1alpha1.LocalVolumeSet)
		if !ok {
			return 0, errors.New("the Set's status did not come to count the new volumes")
		}
		return ptr.Deref(set.Status.TotalProvisionedDeviceCount, 0), nil
	}
	// A watch begins with the object as it is.
	before, err := next()
	err = errors.Join(err, add())
	for count := before; err == nil && count < before+volumes; {
		count, err = next()
	}
	return err
}

func (c *cluster) newPVBesideDeparted(ctx context.Context) ([]sample, error) {
	c.stop(c.operatorProgram)
	if err := c.addDeparted(ctx); err != nil {
		return nil, err
	}
	return c.newPV(ctx)
}

// nodeJoins lasts from a Node's creation with the gate's taint until the operator has lifted that.
func (c *cluster) nodeJoins(ctx context.Context) ([]sample, error) {
	samples, err := c.perOperatorChange(ctx, 1, func(int) error {
		name := c.newName("joining")
		r, err := c.addBareNode(ctx, name, hostPrefix+name, corev1.Taint{Key: lifecycle.PreparingTaint, Effect: corev1.TaintEffectNoSchedule})
		if err != nil {
			return err
		}
		err = c.untilCounted(ctx, nodeVolumes, func() error {
			_, err := c.addStorage(ctx, r)
			return err
		})
		if err != nil {
			return err
		}
		var node corev1.Node
		return c.await(ctx, "the gate to open", client.ObjectKey{Name: name}, &node, func() bool { return !lifecycle.Preparing(&node) })
	})
	return without(samples, serverCPU), err
}

// labelRemoved takes nodes out of the pool one by one, and puts them back at the end. Kubernetes restarts every pod
// of a DaemonSet whose template changes.
func (c *cluster) labelRemoved(ctx context.Context) ([]sample, error) {
	// The last nodes are new at each size, so the operator remembers nothing of them.
	setPool := func(i int, value string) error {
		return c.patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: numbered(c.size - 1 - i)}}, `{"metadata": {"labels": {%q: %s}}}`, poolLabel, value)
	}
	versions := make([]appsv1.DaemonSet, c.samples+1)
	samples, err := c.perOperatorChange(ctx, 1, func(i int) error {
		return errors.Join(c.api.Get(ctx, inNamespace(agentDaemonSet), &versions[i]), setPool(i, "null"))
	})
	err = errors.Join(err, c.api.Get(ctx, inNamespace(agentDaemonSet), &versions[c.samples]))
	for i, s := range samples {
		before, after := &versions[i], &versions[i+1]
		before.ManagedFields, after.ManagedFields = nil, nil
		s[restarts], s[growth] = 0, float64(after.Size()-before.Size())
		if before.Spec.Template.String() != after.Spec.Template.String() {
			s[restarts] = float64(c.size)
		}
		err = errors.Join(err, setPool(i, `"`+mainPool+`"`))
	}
	return samples, err
}

// nodeLost lasts from a Node's deletion until the operator has deleted its PVs.
func (c *cluster) nodeLost(ctx context.Context) ([]sample, error) {
	var names []string
	var doomed []volumes
	for range c.samples {
		name := c.newName("spot")
		made, err := c.addWholeNode(ctx, name, spotPool)
		if err != nil {
			return nil, err
		}
		names, doomed = append(names, name), append(doomed, made)
		if err := c.unprotect(ctx, made); err != nil {
			return nil, err
		}
	}
	samples, err := c.perOperatorChange(ctx, 1, func(i int) error {
		if err := c.api.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names[i]}}); err != nil {
			return err
		}
		left := doomed[i].names
		return poll(ctx, "the lost PVs to be deleted", func(ctx context.Context) (bool, error) {
			left = slices.DeleteFunc(left, func(name string) bool {
				return apierrors.IsNotFound(c.api.Get(ctx, client.ObjectKey{Name: name}, &corev1.PersistentVolume{}))
			})
			return len(left) == 0, nil
		})
	})
	return without(samples, serverCPU), err
}

// unprotect removes the finalizer that admission gives every PV, since no controller manager will.
func (c *cluster) unprotect(ctx context.Context, v volumes) error {
	for _, name := range v.names {
		var pv corev1.PersistentVolume
		if err := c.api.Get(ctx, client.ObjectKey{Name: name}, &pv); err != nil {
			return err
		}
		before := pv.DeepCopy()
		pv.Finalizers = slices.DeleteFunc(pv.Finalizers, func(f string) bool { return f == "kubernetes.io/pv-protection" })
		if err := c.api.Patch(ctx, &pv, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	return nil
}

// without drops a measure that the benchmark's own requests would spoil.
func without(samples []sample, m measure) []sample {
	for _, s := range samples {
		delete(s, m)
	}
	return samples
}
