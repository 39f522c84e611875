package pv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// ErrChanged means that a PV was no longer as it had been observed, so nothing was done to it.
var ErrChanged = errors.New("the PV changed meanwhile")

// Lookup reads a PV uncached. The answer overrules whatever the view held.
func (v *View) Lookup(ctx context.Context, name string) (plan.PV, error) {
	for {
		v.mu.Lock()
		before, edits := v.entries[name], 0
		if before != nil {
			edits = before.edits
		}
		v.mu.Unlock()
		o := &corev1.PersistentVolume{}
		err := v.client.Get(ctx, client.ObjectKey{Name: name}, o)
		if err != nil && !absent(err, name) {
			return plan.PV{}, fmt.Errorf("reading PV %s: %w", name, err)
		}
		if err == nil && v.needsNode(o) {
			if err := v.readNode(ctx); err != nil {
				return plan.PV{}, err
			}
		}
		v.mu.Lock()
		if e := v.entries[name]; e != before || (e != nil && e.edits != edits) {
			v.mu.Unlock()
			continue
		}
		e := v.entry(name)
		e.doubted = false
		if err == nil {
			v.put(o)
		} else if e.pv.GoneAt.IsZero() {
			v.gone(e)
		}
		pv := e.pv
		v.mu.Unlock()
		return pv, nil
	}
}

// Recheck reads some PVs uncached, and stops at the first that is not as the view had it.
func (v *View) Recheck(ctx context.Context, names []string) (changed bool, _ error) {
	known := v.Snapshot(func(string) bool { return true })
	for _, name := range names {
		now, err := v.Lookup(ctx, name)
		if err != nil {
			return false, err
		}
		before := known[name]
		if now.Exists() != before.Exists() || (now.Exists() && (now.UID != before.UID || now.Version != before.Version)) {
			return true, nil
		}
	}
	return false, nil
}

// absent tells the API server's own "not found" from a 404 by a proxy in front of it.
func absent(err error, name string) bool {
	var status *apierrors.StatusError
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && errors.As(err, &status) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// Create makes a PV. After an error, refused says whether it is certain that none was made.
func (v *View) Create(ctx context.Context, o *corev1.PersistentVolume) (refused bool, err error) {
	name := o.Name
	err = v.client.Create(ctx, o)
	if refusedByTable(err) {
		// The operator may not have heard of this node yet. With no table named, the policy looks through the Nodes.
		maps.DeleteFunc(o.Labels, func(key, _ string) bool { return strings.HasPrefix(key, volumekeys.HostnameTablePrefix) })
		err = v.client.Create(ctx, o)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil {
		if e := v.entries[name]; e == nil || e.pv.UID != o.UID {
			v.put(o)
		}
		return false, nil
	}
	if e := v.entries[name]; e != nil && !e.pv.Exists() {
		delete(v.entries, name)
	}
	return neverStored(err), fmt.Errorf("creating PV %s: %w", name, err)
}

// refusedByTable goes by the policy's name, as the API server has words of its own for a missing table.
func refusedByTable(err error) bool {
	return (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)) && strings.Contains(err.Error(), "-listed-hostname-")
}

// neverStored reports whether a request failed before the API server could have stored its object.
func neverStored(err error) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) {
		return errors.Is(err, syscall.ECONNREFUSED)
	}
	// Only its message tells an admission webhook that is down from other internal errors, such as a timeout of etcd.
	return (status.ErrStatus.Code >= http.StatusBadRequest && status.ErrStatus.Code < http.StatusInternalServerError) ||
		strings.Contains(status.ErrStatus.Message, "failed calling webhook")
}

// Delete deletes a PV only if it is exactly as it was observed, so one that has just been bound is spared.
func (v *View) Delete(ctx context.Context, pv plan.PV) error {
	err := v.client.Delete(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pv.Name}},
		client.Preconditions{UID: &pv.UID, ResourceVersion: &pv.Version})
	if err != nil {
		return v.failed("deleting", pv.Name, err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if e := v.entries[pv.Name]; e != nil && e.pv.UID == pv.UID && !e.pv.Terminating {
		e.pv.Terminating = true
		e.edits++
	}
	return nil
}

// Stamp writes the volume's identity and problem, and the agent's label and finalizer, to its PV.
func (v *View) Stamp(ctx context.Context, volume *plan.Volume) error {
	return v.edit(ctx, volume.Seen, func(o *corev1.PersistentVolume) { v.stamp(o, volume) })
}

// Finalize lets a terminating PV go.
func (v *View) Finalize(ctx context.Context, pv plan.PV) error {
	return v.edit(ctx, pv, func(o *corev1.PersistentVolume) {
		o.Finalizers = slices.DeleteFunc(o.Finalizers, func(f string) bool { return f == volumekeys.PVFinalizer })
	})
}

// edit patches a PV, unless it has changed in a way that the decision depended on.
func (v *View) edit(ctx context.Context, pv plan.PV, change func(*corev1.PersistentVolume)) error {
	o := &corev1.PersistentVolume{}
	if err := v.client.Get(ctx, client.ObjectKey{Name: pv.Name}, o); err != nil {
		return v.failed("reading", pv.Name, err)
	}
	now := v.Summarise(o)
	now.Version = pv.Version
	if now != pv {
		v.observe(o)
		return ErrChanged
	}
	// A merge patch replaces the whole list of finalizers, so it needs the lock.
	patch := client.MergeFromWithOptions(o.DeepCopy(), client.MergeFromWithOptimisticLock{})
	change(o)
	if err := v.client.Patch(ctx, o, patch); err != nil {
		return v.failed("updating", pv.Name, err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if e := v.entries[o.Name]; o.DeletionTimestamp != nil && len(o.Finalizers) == 0 && e != nil && e.pv.UID == o.UID && e.pv.Exists() {
		v.doubt(o.Name)
	} else if v.news(o) {
		v.put(o)
	}
	return nil
}

func (v *View) failed(verb, name string, err error) error {
	if !apierrors.IsConflict(err) && !absent(err, name) {
		return fmt.Errorf("%s PV %s: %w", verb, name, err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.doubt(name)
	return ErrChanged
}
