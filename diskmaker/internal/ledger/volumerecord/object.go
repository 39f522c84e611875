// Package volumerecord keeps the cluster's copy of a node's ledger in a VolumeRecord, and searches other nodes' copies.
package volumerecord

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// room is for the packed ledger and its labels. etcd takes 1.5 MiB, and the managed fields repeat each label.
const room = 1 << 20

// Name is the name of a node's VolumeRecord. A namespace has no dot, so no two agents come by one name.
// The chart's admission policy checks both forms.
func Name(namespace, node string) string {
	name := namespace + "." + node
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	// With no dot, this can't be a name of the first form.
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", strings.ReplaceAll(name[:220], ".", "-"), sum[:16])
}

func (s *Store) name() string { return Name(s.Namespace, s.Node) }

// object returns nil for a ledger that knows of no disk.
func (s *Store) object(l ledger.Ledger) (*report.VolumeRecord, error) {
	if len(l.Volumes)+len(l.Former)+len(l.ForceWipes)+len(l.Spares)+len(l.Obeyed)+len(l.Failing) == 0 {
		return nil, nil
	}
	packed, err := ledger.Pack(l)
	if err != nil {
		return nil, err
	}
	o := s.around(l, packed)
	size := len(packed)
	for key := range o.Labels {
		size += len(key)
	}
	if size > room {
		return nil, fmt.Errorf("the record of %d volumes needs %d KiB, and VolumeRecord %s can take %d KiB; publish fewer volumes on this node",
			len(l.Volumes), size>>10, o.Name, room>>10)
	}
	return o, nil
}

func (s *Store) around(l ledger.Ledger, packed string) *report.VolumeRecord {
	labels := map[string]string{}
	label := func(id identity.Identity) {
		if key := id.Key(); key != "" {
			labels[report.DiskLabelPrefix+key] = ""
		}
	}
	for _, r := range l.Volumes {
		label(r.Identity)
	}
	for _, f := range l.Former {
		label(f.Identity)
	}
	for _, w := range l.ForceWipes {
		label(w.Identity)
	}
	return &report.VolumeRecord{
		ObjectMeta: metav1.ObjectMeta{Name: s.name(), Labels: labels},
		Spec:       report.VolumeRecordSpec{NodeName: s.Node, OperatorNamespace: s.Namespace, Record: packed, Totals: totals(l)},
	}
}

func totals(l ledger.Ledger) (sum report.RecordTotals) {
	for _, r := range l.Volumes {
		sum.Volumes++
		switch r.State {
		case ledger.Used, ledger.Cleaning:
			sum.Used++
		case ledger.Held:
			sum.Held++
		case ledger.Clean, ledger.Offered, ledger.Cleaned, ledger.Forgotten:
		}
	}
	for _, f := range l.Former {
		if f.Cleaned == "" {
			sum.Forgotten++
		}
	}
	return sum
}

// laidOver returns the stored object as it should be. Whatever others have put on it stays.
func laidOver(stored, wanted *report.VolumeRecord) *report.VolumeRecord {
	o := stored.DeepCopy()
	maps.DeleteFunc(o.Labels, func(key, _ string) bool { return strings.HasPrefix(key, report.DiskLabelPrefix) })
	if o.Labels == nil {
		o.Labels = map[string]string{}
	}
	maps.Copy(o.Labels, wanted.Labels)
	o.Spec, o.ManagedFields = wanted.Spec, nil
	return o
}

// agree reports whether the stored object needs no write. Either may be nil, for no object.
func agree(stored, wanted *report.VolumeRecord) bool {
	if stored == nil || wanted == nil {
		return stored == wanted
	}
	return stored.Spec == wanted.Spec && maps.Equal(stored.Labels, laidOver(stored, wanted).Labels)
}
