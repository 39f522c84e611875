// Package survey tells when a node's agent can find by their labels all the PVs that it must know of, and so needn't list every PV.
//
// Those are the PVs on its node, which package handmade labels, and other nodes' PVs of a disk that it sees, which are labelled here.
package survey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/internal/inventory"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumes,verbs=patch

// Survey keeps only the PVs that some agent might not find. The zero value has seen none.
type Survey struct {
	// keyless has those that lack their disk's label. An earlier release made them.
	keyless sets.Set[string]
	// unsure has those that lack a host's label, or for which that depends on the Nodes.
	unsure map[string]reaching
}

type reaching struct {
	labels map[string]string
	placement.Reach
	selects func(*corev1.Node) bool
}

// Note takes in a PV, or nil for one that is gone. It reports whether Covers may now be true of more nodes.
func (s *Survey) Note(name string, pv *corev1.PersistentVolume) bool {
	if s.unsure == nil {
		s.keyless, s.unsure = sets.New[string](), map[string]reaching{}
	}
	before, wasUnsure := s.unsure[name]
	_, wasKeyless := s.keyless[name]
	delete(s.unsure, name)
	delete(s.keyless, name)
	if pv != nil {
		if inventory.MissingDiskKey(pv) != "" {
			s.keyless.Insert(name)
		}
		r := reaching{labels: pv.Labels, Reach: placement.ReachOf(pv)}
		if len(r.Nodes)+len(r.Terms) > 0 || slices.ContainsFunc(r.Hostnames, r.hiddenFrom) {
			r.selects = placement.Selects(&corev1.NodeSelector{NodeSelectorTerms: r.Terms})
			s.unsure[name] = r
		}
	}
	after, isUnsure := s.unsure[name]
	same := isUnsure && maps.Equal(before.labels, after.labels) && reflect.DeepEqual(before.Reach, after.Reach)
	return wasUnsure && !same || wasKeyless && len(s.keyless) == 0
}

func (r reaching) hiddenFrom(hostname string) bool {
	return r.labels[corev1.LabelHostname] != hostname && r.labels[volumekeys.HostLabel(hostname)] == "" && r.labels[volumekeys.ManyHostsLabel] == ""
}

// Covers reports whether every PV that a node's agent must know of has its label.
func (s *Survey) Covers(node *corev1.Node) bool {
	hostname := node.Labels[corev1.LabelHostname]
	if hostname == "" || len(s.keyless) > 0 {
		return false
	}
	for _, r := range s.unsure {
		if (slices.Contains(r.Hostnames, hostname) || slices.Contains(r.Nodes, node.Name) || r.selects(node)) && r.hiddenFrom(hostname) {
			return false
		}
	}
	return true
}

// LabelDisks gives some of the PVs their disk's label. Each change brings the caller's next pass, which goes on with the rest.
func (s *Survey) LabelDisks(ctx context.Context, w client.Writer, x *inventory.Index) error {
	const most = 200
	var errs []error
	for name := range s.keyless {
		pv := x.Volume(name)
		if pv == nil || inventory.MissingDiskKey(pv) == "" {
			continue
		}
		// The lock keeps the label off a PV that has since got another disk.
		metadata := map[string]any{"resourceVersion": pv.ResourceVersion, "labels": map[string]string{volumekeys.DiskLabel: inventory.MissingDiskKey(pv)}}
		err := client.IgnoreNotFound(w.Patch(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}, kube.MetadataPatch(metadata)))
		if err != nil {
			err = fmt.Errorf("labelling PV %s with its disk: %w", name, err)
		}
		errs = append(errs, err)
		if len(errs) == most {
			break
		}
	}
	return errors.Join(errs...)
}
