// Package inventory shows the storage controllers the cluster's owners, classes, PVs, Nodes and node reports, and tells them which have changed.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reportv1alpha1 "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
	"nodekit.dev/nodekit/operator/internal/informers"
)

// +kubebuilder:rbac:groups="",resources=nodes;persistentvolumes,verbs=list;watch
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=list;watch
// +kubebuilder:rbac:groups=local.storage.openshift.io,namespace=system,resources=localvolumes;localvolumesets,verbs=list;watch
// +kubebuilder:rbac:groups=nodekit.dev,namespace=system,resources=nodestorages,verbs=list;watch

// View is what one pass knows. Its lists are in order of name.
type View struct {
	Namespace string
	Owners    []volumeowner.Owner
	Classes   []storagev1.StorageClass
	*Index
}

// Class returns the named StorageClass, or nil.
func (v *View) Class(name string) *storagev1.StorageClass {
	for i := range v.Classes {
		if v.Classes[i].Name == name {
			return &v.Classes[i]
		}
	}
	return nil
}

// Report is a node's account of its storage.
type Report struct {
	Node *corev1.Node
	reportv1alpha1.NodeStorageStatus
}

// Current reports whether it describes the node's present boot.
func (r Report) Current() bool { return r.BootID == r.Node.Status.NodeInfo.BootID }

// Find returns what the node says about an owner, and not about an earlier one of its name, or nil.
func (r Report) Find(o volumeowner.Owner) *reportv1alpha1.OwnerSummary {
	for i, e := range r.Owners {
		if e.Kind == o.GetKind() && e.Name == o.GetName() && (e.UID == "" || e.UID == o.GetUID()) {
			return &r.Owners[i]
		}
	}
	return nil
}

// Source makes views. Those of a pass cost no request, and may be behind.
type Source struct {
	Cache     *informers.Cache
	Live      client.Reader
	Namespace string
	// Reports is false where NodeStorage can't be read.
	Reports bool

	agents  bool
	index   *Index
	feeding *feeding
}

// feeding is the start of the index, which the first controller to run makes for all.
type feeding struct {
	once sync.Once
	err  error
}

// NewSource returns a source for the controllers of one manager.
func NewSource(cache *informers.Cache, live client.Reader, namespace string, reports bool) Source {
	return Source{Cache: cache, Live: live, Namespace: namespace, Reports: reports, index: NewIndex(), feeding: &feeding{}}
}

// NodeOf is Index.NodeOf for a controller that has no passes. It may find no Node until the others have started.
func (s Source) NodeOf(pv *corev1.PersistentVolume) *corev1.Node { return s.index.NodeOf(pv) }

// Kinds lists what a view is made from.
func (s Source) Kinds() []client.Object {
	kinds := append(s.indexedKinds(), &storagev1.StorageClass{})
	for _, kind := range volumeowner.Kinds {
		owner := &unstructured.Unstructured{}
		owner.SetGroupVersionKind(kind)
		kinds = append(kinds, owner)
	}
	return kinds
}

// indexedKinds has Nodes last, so that a node that joins while the kinds are read isn't taken for gone.
func (s Source) indexedKinds() []client.Object {
	if s.Reports {
		return []client.Object{&reportv1alpha1.NodeStorage{}, &corev1.PersistentVolume{}, &corev1.Node{}}
	}
	return []client.Object{&corev1.PersistentVolume{}, &corev1.Node{}}
}

func (s Source) view(ctx context.Context, from client.Reader, index *Index) (_ *View, err error) {
	v := &View{Namespace: s.Namespace, Index: index}
	for _, kind := range volumeowner.Kinds {
		var owners unstructured.UnstructuredList
		owners.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := from.List(ctx, &owners, client.InNamespace(s.Namespace)); err != nil {
			return nil, fmt.Errorf("listing %ss: %w", kind.Kind, err)
		}
		slices.SortFunc(owners.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
		for i := range owners.Items {
			v.Owners = append(v.Owners, volumeowner.Parse(&owners.Items[i]))
		}
	}
	v.Classes, err = classes(ctx, from)
	return v, err
}

func classes(ctx context.Context, from client.Reader, options ...client.ListOption) ([]storagev1.StorageClass, error) {
	var list storagev1.StorageClassList
	if err := from.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, fmt.Errorf("listing StorageClasses: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b storagev1.StorageClass) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, nil
}
