package localvolume

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/operator/api/volumeowner"
)

// rereadEvery is the least time between an idle agent's readings of the owners. The most is twice that.
const rereadEvery = 2 * time.Minute

// owners keeps the LocalVolumes and Sets. Their status changes with every node's volumes, and no watch can
// leave that out, so they are watched only while they differ from the digest that the operator has published.
//
// An operator that is down publishes nothing. So the owners are read again before any disk is taken or cleaned, and now and then besides.
type owners struct {
	client    client.WithWatch
	namespace string
	// caches has one for each of volumeowner.Kinds.
	caches []*cache.Cache[*unstructured.Unstructured]
	// compare is told when either digest may have changed.
	compare loop.Trigger
	// nodes adds up the nodes that report on each owner, as of the last rereading.
	nodes atomic.Int64

	mu sync.Mutex
	// parsed spares the parsing of an owner in each pass.
	parsed map[ledger.Owner]volumeowner.Owner
	digest string

	// reading lets a burst of steps share a request. It guards readAt.
	reading sync.Mutex
	readAt  time.Time
}

// connect makes no request.
func (o *owners) connect(c client.WithWatch, namespace string, changed func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.client, o.namespace, o.compare = c, namespace, loop.NewTrigger()
	o.parsed, o.digest = map[ledger.Owner]volumeowner.Owner{}, volumeowner.Digest()
	for _, kind := range volumeowner.Kinds {
		stored := cache.New(kube.Source(c, listOf(kind), stripOwner, client.InNamespace(namespace)))
		stored.Changed = func(before, after *unstructured.Unstructured) {
			o.note(kind.Kind, before, after)
			o.compare.Notify()
			changed()
		}
		o.caches = append(o.caches, stored)
	}
}

func listOf(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

func stripOwner(o *unstructured.Unstructured) { delete(o.Object, "status") }

func (o *owners) note(kind string, before, after *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if after == nil {
		delete(o.parsed, ledger.Owner{Kind: kind, Name: before.GetName()})
	} else {
		o.parsed[ledger.Owner{Kind: kind, Name: after.GetName()}] = volumeowner.Parse(after)
	}
	o.digest = volumeowner.Digest(slices.Collect(maps.Values(o.parsed))...)
}

func (o *owners) listed() (all []<-chan struct{}) {
	for _, stored := range o.caches {
		all = append(all, stored.Listed())
	}
	return all
}

// follow starts and stops the watches until ctx ends.
func (o *owners) follow(ctx context.Context, published func() string) {
	go o.keepRereading(ctx)
	await := func(agreement bool) {
		for (o.revision() == published()) != agreement {
			if cache.Await(ctx, o.compare) != nil {
				return
			}
		}
	}
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		for _, stored := range o.caches {
			stored.Start(watching)
		}
		_ = cache.Await(ctx, o.listed()...) // The loop ends with ctx.
		await(true)
		stop()
		await(false)
	}
}

// keepRereading bounds how long a deleted owner's PVs stay on offer while the operator is down.
func (o *owners) keepRereading(ctx context.Context) {
	for timing.Sleep(ctx, wait.Jitter(rereadEvery, 1)) == nil {
		reading, cancel := context.WithTimeout(ctx, 30*time.Second)
		_ = o.reread(reading, time.Now().Add(-time.Minute)) // The next round tries again.
		cancel()
	}
}

func (o *owners) revision() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.digest
}

func (o *owners) get(ref ledger.Owner) (volumeowner.Owner, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	owner, exists := o.parsed[ref]
	return owner, exists
}

func (o *owners) all() []volumeowner.Owner {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.parsed))
}

// reread takes in every owner, since one that has come to name a disk keeps the others off it.
func (o *owners) reread(ctx context.Context, since time.Time) error {
	o.reading.Lock()
	defer o.reading.Unlock()
	if o.readAt.After(since) {
		return nil
	}
	began := time.Now()
	digest, err := o.digestOnServer(ctx)
	if err != nil {
		return err
	}
	if digest != o.revision() {
		for _, stored := range o.caches {
			if err := stored.Relist(ctx); err != nil {
				return fmt.Errorf("reading the LocalVolumes and Sets again: %w", err)
			}
		}
	}
	o.readAt = began
	return nil
}

// digestOnServer asks the API server's cache, which answers at once, and is what a watch would be fed from.
func (o *owners) digestOnServer(ctx context.Context) (string, error) {
	var all []volumeowner.Owner
	var nodes int64
	for _, kind := range volumeowner.Kinds {
		list := listOf(kind)
		if err := o.client.List(ctx, list, &client.ListOptions{Namespace: o.namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
			return "", fmt.Errorf("looking for changes to the %ss: %w", kind.Kind, err)
		}
		for i := range list.Items {
			all = append(all, volumeowner.Owner{Unstructured: &list.Items[i]})
			reporting, _, _ := unstructured.NestedInt64(list.Items[i].Object, "status", "summary", "nodes") // A new owner has none.
			nodes += reporting
		}
	}
	o.nodes.Store(nodes)
	return volumeowner.Digest(all...), nil
}
