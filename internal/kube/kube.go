// Package kube adapts packages cache and loop to controller-runtime's client and manager.
package kube

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube/cache"
)

// Source returns the objects that a client would list with these options. list is an empty list of their kind, and strip may be nil.
func Source[T cache.Object](c client.WithWatch, list client.ObjectList, strip func(T), options ...client.ListOption) cache.Source[T] {
	request := func(raw metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
		asked := &client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}
		return list.DeepCopyObject().(client.ObjectList), asked.ApplyOptions(options)
	}
	return cache.Source[T]{Strip: strip, Client: &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			page, asked := request(raw)
			return page, c.List(ctx, page, asked)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			page, asked := request(raw)
			return c.Watch(ctx, page, asked)
		},
	}}
}

// Named narrows a list to one object.
func Named(name string) client.ListOption {
	return client.MatchingFieldsSelector{Selector: fields.OneTermEqualSelector(metav1.ObjectNameField, name)}
}

// MetadataPatch is a merge patch of an object's metadata, in which nil removes a key. With a resourceVersion, it fails if the object has changed.
func MetadataPatch(metadata map[string]any) client.Patch {
	patch, _ := json.Marshal(map[string]any{"metadata": metadata}) // Strings always encode.
	return client.RawPatch(types.MergePatchType, patch)
}

// RequireCRDs fails if the cluster doesn't serve one of the kinds.
func RequireCRDs(c client.Client, kinds ...schema.GroupVersionKind) error {
	for _, kind := range kinds {
		if _, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
			return fmt.Errorf("looking for the chart's CRD of %s: %w", kind.Kind, err)
		}
	}
	return nil
}
