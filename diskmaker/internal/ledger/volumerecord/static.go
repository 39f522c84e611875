package volumerecord

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/internal/kube/loop"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// Extracts keeps a VolumeRecord for each of a static provisioner's directories that has a tenant's data. The provisioner never
// reads them. They warn DaemonJobs of that data when the Node has been deleted, and has taken the provisioner's own record with it.
type Extracts struct {
	client  client.Client
	node    string
	dirs    []string
	trigger loop.Trigger
	// wanted has only the directories in which this process has known a volume. A reinstalled node has lost its
	// ledger and its mounts, but may have kept its disks. The object is then all that shows their data, and has to stay.
	wanted  atomic.Pointer[map[string]ledger.Ledger]
	doubted atomic.Bool
	// written lacks a directory until its object is known.
	written map[string]report.RecordTotals
}

// StaticOwner names the static provisioner of a directory. Several may share a node and a namespace, but never a directory.
func StaticOwner(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("static-%x", sum[:5])
}

// NewExtracts returns Extracts that have made no request.
func NewExtracts(c client.Client, node string, dirs []string) *Extracts {
	return &Extracts{client: c, node: node, dirs: dirs, trigger: loop.NewTrigger(), written: map[string]report.RecordTotals{}}
}

// Set takes the latest ledger. It never blocks, and is for one goroutine at a time.
func (e *Extracts) Set(l ledger.Ledger) {
	byDir := map[string]ledger.Ledger{}
	if earlier := e.wanted.Load(); earlier != nil {
		for dir := range *earlier {
			byDir[dir] = ledger.Ledger{}
		}
	}
	for _, r := range l.Volumes {
		dir := filepath.Dir(r.Path)
		extract := byDir[dir]
		if r.State == ledger.Used || r.State == ledger.Cleaning || r.State == ledger.Held {
			extract.Volumes = append(extract.Volumes, r)
		}
		byDir[dir] = extract
	}
	e.wanted.Store(&byDir)
	e.trigger.Notify()
}

// Doubt follows a gap in which etcd may have been restored. It has the objects with held volumes written
// again. The other volumes have PVs, so a restore that matters to them changes the ledger.
func (e *Extracts) Doubt() {
	e.doubted.Store(true)
	e.trigger.Notify()
}

// Run writes the objects until ctx ends.
func (e *Extracts) Run(ctx context.Context) {
	e.trigger.Run(ctx, loop.Options{Rest: time.Second, Timeout: time.Minute}, func(ctx context.Context) (_ time.Duration, err error) {
		wanted := e.wanted.Load()
		if wanted == nil {
			return 0, nil
		}
		if e.doubted.Swap(false) {
			maps.DeleteFunc(e.written, func(_ string, sum report.RecordTotals) bool { return sum.Held > 0 })
		}
		for _, dir := range e.dirs {
			if extract, known := (*wanted)[dir]; known {
				err = errors.Join(err, e.write(ctx, dir, extract))
			}
		}
		return 0, err
	})
}

func (e *Extracts) write(ctx context.Context, dir string, l ledger.Ledger) error {
	sum := totals(l)
	if written, known := e.written[dir]; known && written == sum {
		return nil
	}
	packed, err := ledger.Pack(l)
	if err != nil {
		return err
	}
	owner := StaticOwner(dir)
	o := &report.VolumeRecord{
		ObjectMeta: metav1.ObjectMeta{Name: Name(owner, e.node), Labels: map[string]string{report.StaticLabel: "true"}},
		Spec:       report.VolumeRecordSpec{NodeName: e.node, OperatorNamespace: owner, Record: packed, Totals: sum},
	}
	delete(e.written, dir)
	if len(l.Volumes) == 0 {
		err = e.client.Delete(ctx, o)
	} else {
		err = e.client.Patch(ctx, o, client.Merge)
		if apierrors.IsNotFound(err) {
			err = e.client.Create(ctx, o)
		}
	}
	// The cluster may lack the CRD.
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing VolumeRecord %s for %s: %w", o.Name, dir, err)
	}
	e.written[dir] = sum
	return nil
}
