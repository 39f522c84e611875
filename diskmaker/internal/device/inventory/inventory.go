// Package inventory keeps a current list of the node's disks, driven by kernel events.
package inventory

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
)

const (
	// resyncEvery is how often all disks are read again, in case an event was missed. That makes no request to the API server.
	resyncEvery = 5 * time.Minute
	retryEvery  = 10 * time.Second
)

// Inventory is the list. Its methods are safe to call from any goroutine.
type Inventory struct {
	host      disk.Host
	viewpoint disk.Viewpoint
	changed   func()
	log       *slog.Logger
	events    *events
	slots     chan struct{}

	mu          sync.Mutex
	entries     map[string]*entry
	idLinks     map[uint64][]string
	mountPoints map[uint64][]string
	mounted     []string // every mount point, whether or not it is a disk's
	watched     []string
	mountDirs   []string
	unread      []string     // devices that could not be described
	snapshot    []*disk.Disk // nil when out of date
}

// New reads the disks once. From then on Run keeps them current, and calls changed when they may differ.
func New(host disk.Host, viewpoint disk.Viewpoint, changed func(), log *slog.Logger) (*Inventory, error) {
	events, err := openEvents(host.Dev, host.MountTable(viewpoint))
	if err != nil {
		return nil, err
	}
	inv := &Inventory{
		host: host, viewpoint: viewpoint, changed: changed, log: log, events: events,
		slots: make(chan struct{}, parallelProbes), entries: map[string]*entry{},
	}
	if err := inv.apply(change{lost: true}); err != nil {
		events.close()
		return nil, err
	}
	return inv, nil
}

// Run follows the kernel's events until ctx ends.
func (inv *Inventory) Run(ctx context.Context) error {
	changes := make(chan change)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return inv.events.run(ctx, changes) })
	group.Go(func() error {
		resync := time.Tick(resyncEvery)
		retry := time.Tick(retryEvery)
		monitor := time.Tick(pingEvery)
		for {
			c := change{lost: true}
			select {
			case <-ctx.Done():
				return nil
			case c = <-changes:
			case <-resync:
				c.routine = true
			case <-monitor:
				inv.monitorAll()
				continue
			case <-retry:
				c = change{}
			}
			began := time.Now()
			if err := inv.apply(c); err != nil {
				return err
			}
			// In a storm, let events gather in the kernel rather than reread the links for each.
			time.Sleep(min(2*time.Since(began), time.Second))
		}
	})
	return group.Wait()
}

// Watch has changed called when entries come and go in dirs, and lists the
// mount points directly in mountDirs as disks.
func (inv *Inventory) Watch(dirs, mountDirs []string) error {
	inv.mu.Lock()
	same := slices.Equal(dirs, inv.watched) && slices.Equal(mountDirs, inv.mountDirs)
	inv.watched, inv.mountDirs = dirs, mountDirs
	inv.mu.Unlock()
	if same {
		return nil
	}
	return inv.apply(change{links: true, mounts: true})
}

// Disks returns the disks in order of name. Neither side changes them afterwards.
func (inv *Inventory) Disks() []*disk.Disk {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.snapshot != nil {
		return inv.snapshot
	}
	mappedBy := map[string][]string{}
	names := slices.Sorted(maps.Keys(inv.entries))
	inv.snapshot = make([]*disk.Disk, len(names))
	for i, name := range names {
		d := inv.entries[name].disk
		if d.MapsDevice && len(d.Beneath) > 0 {
			mappedBy[d.Beneath[0]] = append(mappedBy[d.Beneath[0]], name)
		}
		inv.snapshot[i] = d
	}
	ids := disk.NewIDIndex(inv.snapshot)
	for i, name := range names {
		e := inv.entries[name]
		if d := e.disk; d.Type != disk.Directory {
			links, movable := ids.Split(d, inv.idLinks[d.Number])
			mounts := inv.mountPoints[d.Number]
			sameLinks := slices.Equal(links, d.IDLinks) && slices.Equal(movable, d.MovableLinks)
			sameUsers := slices.Equal(mounts, d.Mounts) && slices.Equal(mappedBy[name], d.MappedBy)
			if !sameLinks || !sameUsers || d.Health != e.health {
				fresh := *d
				fresh.IDLinks, fresh.MovableLinks, fresh.Mounts, fresh.MappedBy, fresh.Health = links, movable, mounts, mappedBy[name], e.health
				e.disk = &fresh
			}
		}
		if e.disk.Probing != e.probing {
			fresh := *e.disk
			fresh.Probing = e.probing
			e.disk = &fresh
		}
		inv.snapshot[i] = e.disk
	}
	return inv.snapshot
}

// MountPoints returns all that the mount table has. Neither side changes them afterwards.
func (inv *Inventory) MountPoints() []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.mounted
}

func (inv *Inventory) apply(c change) error {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if c.lost {
		names, err := inv.host.Names()
		if err != nil {
			return err
		}
		known := slices.Collect(maps.Keys(inv.entries))
		c = change{devices: append(names, known...), written: known, links: true, mounts: true, routine: c.routine}
	}
	moved := false
	c.devices, inv.unread = append(c.devices, inv.unread...), nil
	slices.Sort(c.devices)
	for _, name := range slices.Compact(c.devices) {
		moved = inv.describe(name) || moved
	}
	for _, name := range c.written {
		switch e := inv.entries[name]; {
		case e == nil:
		case c.routine && (e.described.Rotational || len(e.described.Beneath) > 0):
			inv.probeIfAwake(e)
		default:
			inv.probe(e, disk.Depth{})
		}
	}
	if c.links || moved {
		if err := inv.readLinks(); err != nil {
			return err
		}
	}
	if c.mounts {
		if err := inv.readMounts(); err != nil {
			return err
		}
	}
	if c.links || c.mounts || moved {
		inv.notifyChanged()
	}
	return nil
}

func (inv *Inventory) notifyChanged() {
	inv.snapshot = nil
	inv.changed()
}

// describe rereads one device, and reports whether it changed.
func (inv *Inventory) describe(name string) bool {
	old := inv.entries[name]
	if old != nil && old.described.Type == disk.Directory {
		return false
	}
	d, err := inv.host.Present(name)
	switch {
	case err != nil && !errors.Is(err, disk.ErrAbsent):
		inv.log.Error("Reading a device failed, and will be tried again", "error", err, "device", name)
		inv.unread = append(inv.unread, name)
		return false
	case err != nil && old == nil:
		return false
	case err != nil:
		delete(inv.entries, name)
	case !inv.put(d):
		return false
	}
	// A device's holders and partitions change without an event of its own.
	if old != nil {
		d.Beneath = slices.Concat(d.Beneath, old.described.Beneath)
	}
	for _, under := range d.Beneath {
		inv.describe(under)
	}
	return true
}

// put stores a description, probes the disk if the description is new or changed, and reports whether it was.
func (inv *Inventory) put(d disk.Disk) bool {
	e := inv.entries[d.Name]
	if e == nil || !e.described.Identity.SameAttachment(d.Identity) || e.described.Identity.Root != d.Identity.Root {
		// Loop and mapper devices get their files before they get their contents.
		if now := time.Now(); inv.idLinks != nil || d.Arrived.After(now) {
			d.Arrived = now
		}
		e = &entry{described: d, disk: &d}
		inv.entries[d.Name] = e
		if d.Protocol != "" {
			inv.poll(e)
		}
		inv.probe(e, disk.Depth{Thorough: true})
		return true
	}
	d.Arrived = e.described.Arrived
	if reflect.DeepEqual(d, e.described) {
		return false
	}
	e.described = d
	inv.probe(e, disk.Depth{})
	return true
}

func (inv *Inventory) readLinks() (err error) {
	for _, dir := range slices.Concat([]string{filepath.Dir(inv.host.ByID()), inv.host.ByID()}, inv.watched, inv.mountDirs) {
		if err := inv.events.watch(dir); err != nil {
			return err
		}
	}
	inv.idLinks, err = inv.host.IDLinks()
	return err
}

func (inv *Inventory) readMounts() error {
	mounts, err := inv.host.Mounts(inv.viewpoint)
	if err != nil {
		return err
	}
	before := inv.mountPoints
	inv.mountPoints = inv.host.MountPoints(mounts)
	topmost := map[string]*mountinfo.Info{}
	inv.mounted = make([]string, len(mounts))
	for i, m := range mounts {
		inv.mounted[i] = m.Mountpoint
		if slices.Contains(inv.mountDirs, filepath.Dir(m.Mountpoint)) && !strings.HasSuffix(m.Root, "//deleted") {
			topmost[m.Mountpoint] = m
		}
	}
	for name, e := range inv.entries {
		number := e.described.Number
		switch {
		case e.described.Type == disk.Directory && topmost[name] == nil:
			delete(inv.entries, name)
		case before != nil && (len(before[number]) == 0) != (len(inv.mountPoints[number]) == 0):
			// The disk may have been formatted before it was mounted, or be free now.
			inv.probe(e, disk.Depth{Thorough: e.disk.Probe.Busy})
		}
	}
	for _, m := range topmost {
		if !inv.put(inv.host.DescribeMount(m)) && inv.entries[m.Mountpoint].mountID != m.ID {
			inv.probe(inv.entries[m.Mountpoint], disk.Depth{Thorough: true})
		}
		inv.entries[m.Mountpoint].mountID = m.ID
	}
	return nil
}
