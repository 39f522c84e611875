package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
)

const pageSize = 1000

// Gap is something that could not be read.
type Gap struct {
	// Resource is as RBAC names it, such as nodestorages.nodekit.dev.
	Resource string `json:"resource"`
	// Forbidden is set if RBAC refused the request, and not if the request failed in another way.
	Forbidden bool   `json:"forbidden"`
	Message   string `json:"message"`
}

func (g *Gap) Error() string { return g.Message }

// List is the objects of one kind.
type List[T any] struct {
	Items []T
	// Absent means that the kind's CRD is not installed.
	Absent bool
	// Gap is set if there may be objects that Items lacks.
	Gap *Gap
}

// Known tells whether an object that is not in the list does not exist.
func (l *List[T]) Known() bool { return l.Gap == nil }

// Find returns the first item that passes the test, or nil.
func (l *List[T]) Find(test func(*T) bool) *T {
	for i := range l.Items {
		if test(&l.Items[i]) {
			return &l.Items[i]
		}
	}
	return nil
}

// Named returns the first item that has the name, or nil.
func (l *List[T]) Named(name string) *T {
	return l.Find(func(item *T) bool { return nameOf(item) == name })
}

// Names lists the items' names, in the list's order.
func (l *List[T]) Names() (names []string) {
	for i := range l.Items {
		names = append(names, nameOf(&l.Items[i]))
	}
	return names
}

// ByName indexes the items, for a caller that looks up many.
func (l *List[T]) ByName() map[string]*T {
	index := make(map[string]*T, len(l.Items))
	for i := range l.Items {
		index[nameOf(&l.Items[i])] = &l.Items[i]
	}
	return index
}

// Pointers gives the address of each item, for code that was written for a cache.
func Pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}

func nameOf[T any](item *T) string { return any(item).(metav1.Object).GetName() }

// Query fills one list.
type Query func(context.Context, *Cluster)

// Load runs queries side by side. What fails is left as a list's Gap.
func (c *Cluster) Load(ctx context.Context, queries ...Query) {
	var group sync.WaitGroup
	for _, query := range queries {
		group.Go(func() { query(ctx, c) })
	}
	group.Wait()
}

// Named narrows a query to one name.
func Named(name string) client.ListOption { return client.MatchingFields{"metadata.name": name} }

// Want asks for a list of API objects, by default from every namespace.
func (l *List[T]) Want(options ...client.ListOption) Query {
	return func(ctx context.Context, c *Cluster) {
		kind, kindErr := c.Client.GroupVersionKindFor(any(new(T)).(runtime.Object))
		empty, err := c.Client.Scheme().New(listOf(kind))
		if err := cmp.Or(kindErr, err); err != nil {
			l.Gap = Refusal(kind, "list", "", err)
			return
		}
		l.read(ctx, c, kind, empty, func(o runtime.Object) (T, error) { return *any(o).(*T), nil }, options)
	}
}

// wantUnstructured reads, as unstructured objects, kinds that have no fixed group, or whose stored objects may not decode.
func (l *List[T]) wantUnstructured(ctx context.Context, c *Cluster, kinds []schema.GroupVersionKind, parse func(*unstructured.Unstructured) (T, error), options []client.ListOption) {
	l.Absent = true
	for _, kind := range kinds {
		var part List[T]
		part.read(ctx, c, kind, UnstructuredList(kind),
			func(o runtime.Object) (T, error) { return parse(o.(*unstructured.Unstructured)) }, options)
		l.Items, l.Absent = append(l.Items, part.Items...), l.Absent && part.Absent
		l.Gap = cmp.Or(l.Gap, part.Gap)
	}
}

// UnstructuredList is an empty list of a kind.
func UnstructuredList(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(listOf(kind))
	return list
}

func listOf(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}

func (l *List[T]) read(ctx context.Context, c *Cluster, kind schema.GroupVersionKind, empty runtime.Object, parse func(runtime.Object) (T, error), options []client.ListOption) {
	l.Absent = !c.Serves(kind)
	if l.Absent {
		return
	}
	if err := c.unknown[kind.GroupVersion()]; err != nil {
		l.Gap = Refusal(kind, "list", "", err)
		return
	}
	keep := func(o runtime.Object) error {
		// These are large, and never shown.
		o.(client.Object).SetManagedFields(nil)
		if node, ok := o.(*corev1.Node); ok {
			node.Status.Images = nil
		}
		if item, err := parse(o); err != nil {
			l.Gap = Refusal(kind, "list", "", err)
		} else {
			l.Items = append(l.Items, item)
		}
		return nil
	}
	scope := (&client.ListOptions{Limit: pageSize}).ApplyOptions(options)
	_, err := eachItem(ctx, c.Client, empty, scope, keep)
	if err == nil {
		return
	}
	l.Gap = Refusal(kind, "list", scope.Namespace, err)
	if l.Gap.Forbidden && c.served[kind].Namespaced && scope.Namespace == "" {
		l.Gap.Message += " in all namespaces"
		scope.Namespace = c.Namespace
		if _, err := eachItem(ctx, c.Client, empty, scope, keep); err == nil {
			l.Gap.Message += ", so only those in " + c.Namespace + " were read"
		}
	}
}

func eachItem(ctx context.Context, from client.WithWatch, empty runtime.Object, scope *client.ListOptions, visit func(runtime.Object) error) (version string, _ error) {
	return cache.EachItem(ctx, kube.Source[client.Object](from, empty.(client.ObjectList), nil, scope).Client, visit)
}

// Get reads one object. It returns false with no error only if the server answers NotFound.
func (c *Cluster) Get(ctx context.Context, key client.ObjectKey, into client.Object) (bool, error) {
	kind, err := c.Client.GroupVersionKindFor(into)
	if err != nil {
		return false, err
	}
	switch err := c.Client.Get(ctx, key, into); {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, Refusal(kind, "get", key.Namespace, err)
	}
	return true, nil
}

// Resource names a kind as RBAC and CRDs do.
func Resource(kind schema.GroupVersionKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.GroupResource().String()
}

// Refusal puts a failed request into plain words.
func Refusal(kind schema.GroupVersionKind, verb, namespace string, err error) *Gap {
	// An admission policy also answers 403. Only RBAC's answer says "cannot VERB", and any other is shown in full.
	g := &Gap{Resource: Resource(kind), Forbidden: apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot "+verb)}
	what := verb + " " + g.Resource
	if namespace != "" {
		what += " in namespace " + namespace
	}
	g.Message = fmt.Sprintf("could not %s: %v", what, err)
	if g.Forbidden {
		g.Message = "you may not " + what
	}
	return g
}
