package engine

import (
	"context"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/device/cleaner"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
)

// The engine reaches the node and the cluster only through these, so that the model test can put a simulation in their place.

// Source is a way to select volumes. It notifies the engine's Trigger when its answers may have changed.
type Source interface {
	// Select returns what to publish, and administrators' decisions by the name of a volume or disk.
	Select() (plan.Selection, map[string]string, error)
	// Local is where this process sees a path of the host, or empty.
	Local(hostPath string) string
	// NewPV makes a volume's PV. It is called from many goroutines.
	NewPV(v *plan.Volume) (*corev1.PersistentVolume, error)
}

// Owners is the part of a Source that may be behind the cluster for any length of time.
type Owners interface {
	// Revision changes whenever what the Source knows of the owners does.
	Revision() string
	// Reread brings the Source's idea of the owners up to date, unless it has done so since a time.
	Reread(ctx context.Context, since time.Time) error
}

// Watches feed the PVs, and may rest while the API server is up.
type Watches interface {
	// Behind reports whether any has rested, and has yet to list. The engine's Trigger is notified when that ends.
	Behind() bool
	// Hurry ends their rests.
	Hurry()
	// Err is why one that is behind can't list, if waiting won't mend that. The Trigger is notified when it appears.
	Err() error
}

// Disks is an *inventory.Inventory.
type Disks interface {
	Run(ctx context.Context) error
	Watch(dirs, mountDirs []string) error
	Disks() []*disk.Disk
	Examine(requests []disk.Request, sampled []string)
	Ping(names []string)
}

// Links is a links.Files.
type Links interface {
	List(root string) (dirs, links []string, err error)
	Resolve(paths iter.Seq[string], disks []*disk.Disk) map[string]plan.Place
	Reaches(path string, d *disk.Disk) bool
	Make(l plan.Link) error
	Park(path string) error
	Remove(path string) error
}

// PVs is a *pv.View.
type PVs interface {
	pv.Reader
	Finder
	Synced() <-chan struct{}
	Survey(ctx context.Context) error
	Unlabelled() []string
	Relisted() time.Time
	Snapshot(wanted func(name string) bool) map[string]plan.PV
	Create(ctx context.Context, o *corev1.PersistentVolume) (refused bool, err error)
	Stamp(ctx context.Context, volume *plan.Volume) error
	Delete(ctx context.Context, pv plan.PV) error
	Finalize(ctx context.Context, pv plan.PV) error
}

// Finder reads what other nodes say of the disks whose identities have a key.
type Finder interface {
	Find(ctx context.Context, key string) ([]ledger.Remote, error)
}

// Cleaner is a *cleaner.Cleaner.
type Cleaner interface {
	Clean(ctx context.Context, step *plan.Step, permit func() error, progress func(cleaner.Progress)) (plan.Outcome, error)
}

// Gate keeps a new PV or a clean off a disk that another agent on the node, or a person, has just made a PV of.
type Gate interface {
	// Enter returns the node's PVs, read uncached. No other agent adds one for a new disk before leave is called.
	Enter(ctx context.Context, step *plan.Step) (existing []plan.PV, leave func(), err error)
}
