package pv

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
)

// WatchHandMade stands in for the operator until the view's end. It watches the PVs that have no hostname label, and keeps only this node's.
//
// Those may be most of the cluster's PVs. So each is looked at as it arrives, and none reaches the stream, which would gather a whole list in memory.
func (v *View) WatchHandMade() {
	unlabelled, _ := labels.Parse("!" + corev1.LabelHostname)
	all := kube.Source[*corev1.PersistentVolume](v.client, &corev1.PersistentVolumeList{}, nil, client.MatchingLabelsSelector{Selector: unlabelled}).Client
	sifted := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			object, err := all.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			page := object.(*corev1.PersistentVolumeList)
			for i := range page.Items {
				if err := v.sift(ctx, watch.Added, &page.Items[i]); err != nil {
					return nil, err
				}
			}
			return &corev1.PersistentVolumeList{ListMeta: page.ListMeta}, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := all.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return v.siftWatch(ctx, changes), nil
		},
	}
	ignore := func(*corev1.PersistentVolume) {}
	cache.Source[*corev1.PersistentVolume]{Client: sifted}.Stream(v.lifetime, cache.Handler[*corev1.PersistentVolume]{
		Put: ignore, Remove: ignore, Reset: func([]*corev1.PersistentVolume, string) {},
	})
}

// siftWatch passes on only bookmarks and errors. Unlike watch.Filter, it leaves no goroutine behind if it is stopped with one of them unread.
func (v *View) siftWatch(ctx context.Context, changes watch.Interface) watch.Interface {
	rest := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(rest)
	go func() {
		<-proxy.StopChan()
		changes.Stop()
	}()
	go func() {
		defer close(rest)
		for change := range changes.ResultChan() {
			if o, ok := change.Object.(*corev1.PersistentVolume); ok && change.Type != watch.Bookmark {
				err := v.sift(ctx, change.Type, o)
				if err == nil {
					continue
				}
				change = watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
			}
			select {
			case rest <- change:
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}

// sift takes in one change from a watch of the whole cluster.
func (v *View) sift(ctx context.Context, change watch.EventType, o *corev1.PersistentVolume) error {
	// A PV of this node has a watch to itself, which tells of its end.
	if change != watch.Added && change != watch.Modified {
		return nil
	}
	if v.needsNode(o) && v.node.Load() == nil {
		if err := v.readNode(ctx); err != nil {
			return err
		}
	}
	v.observeHosted(o)
	return nil
}
