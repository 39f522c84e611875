package pv

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// Refresh reads the node's PVs uncached, hand-made ones too, and returns them all.
func (v *View) Refresh(ctx context.Context) ([]plan.PV, error) {
	if _, err := v.list(ctx, v.byLabel(), v.observe); err != nil {
		return nil, err
	}
	if err := v.refreshHandMade(ctx); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	var all []plan.PV
	for _, e := range v.entries {
		if e.pv.Exists() && !e.pv.Elsewhere {
			all = append(all, e.pv)
		}
	}
	return all, nil
}

// Survey searches the whole cluster, a page at a time, for this node's PVs that lack its hostname label.
func (v *View) Survey(ctx context.Context) error {
	_, err := v.survey(ctx)
	return err
}

// survey returns the options for a watch that goes on from where its list ended.
func (v *View) survey(ctx context.Context) (*client.ListOptions, error) {
	unlabelled, err := labels.Parse(corev1.LabelHostname + "!=" + v.Hostname)
	if err != nil {
		return nil, err
	}
	version, err := v.list(ctx, client.MatchingLabelsSelector{Selector: unlabelled}, v.observeHosted)
	return &client.ListOptions{LabelSelector: unlabelled, Raw: &metav1.ListOptions{ResourceVersion: version}}, err
}

// keepSurveyed surveys, unless a watch has kept the last survey current. The watch is not
// renewed when the API server ends it, so a node that has no work to do costs nothing.
func (v *View) keepSurveyed(ctx context.Context) error {
	v.surveying.Lock()
	defer v.surveying.Unlock()
	if v.following.Load() {
		return nil
	}
	onward, err := v.survey(ctx)
	if err != nil {
		return err
	}
	changes, err := v.client.Watch(v.lifetime, &corev1.PersistentVolumeList{}, onward)
	if err != nil {
		return fmt.Errorf("watching PVs: %w", err)
	}
	v.following.Store(true)
	go func() {
		defer v.following.Store(false)
		v.follow(changes)
	}()
	return nil
}

// follow takes in a watch of the whole cluster, until it ends or fails.
func (v *View) follow(changes watch.Interface) {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		o, ok := change.Object.(*corev1.PersistentVolume)
		if !ok || v.sift(v.lifetime, change.Type, o) != nil {
			return
		}
	}
}

// Count returns how many PVs the cluster has. It reads only one, since the API server counts the rest of a list that has no selector.
func (v *View) Count(ctx context.Context) (int64, error) {
	var page corev1.PersistentVolumeList
	if err := v.client.List(ctx, &page, client.Limit(1)); err != nil {
		return 0, fmt.Errorf("counting PVs: %w", err)
	}
	return int64(len(page.Items)) + ptr.Deref(page.RemainingItemCount, 0), nil
}

// observeHosted keeps other nodes' PVs out of the view.
func (v *View) observeHosted(o *corev1.PersistentVolume) {
	if v.hosts(o) {
		v.observe(o)
	} else {
		v.noteUnfindable(o)
	}
}

func (v *View) list(ctx context.Context, filter client.ListOption, each func(*corev1.PersistentVolume)) (version string, _ error) {
	const pageSize = 200
	readNode := sync.OnceValue(func() error { return v.readNode(ctx) })
	for token := ""; ; {
		var page corev1.PersistentVolumeList
		if err := v.client.List(ctx, &page, filter, client.Limit(pageSize), client.Continue(token)); err != nil {
			return "", fmt.Errorf("listing PVs: %w", err)
		}
		for i := range page.Items {
			if v.needsNode(&page.Items[i]) {
				if err := readNode(); err != nil {
					return "", err
				}
			}
			each(&page.Items[i])
		}
		token = page.Continue
		if token == "" {
			return page.ResourceVersion, nil
		}
	}
}

// refreshHandMade reads the node's PVs that lack its hostname label.
func (v *View) refreshHandMade(ctx context.Context) error {
	if v.Namespace == "" {
		// The static provisioner has no operator to label them.
		return v.keepSurveyed(ctx)
	}
	if _, err := v.list(ctx, v.byMark(), v.observe); err != nil {
		return err
	}
	_, err := v.list(ctx, client.HasLabels{volumekeys.ManyHostsLabel}, v.observeHosted)
	return err
}

// Unlabelled names the PVs that only a Survey or a Lookup would find again.
func (v *View) Unlabelled() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	var names []string
	for name, e := range v.entries {
		if e.stopWatch != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
