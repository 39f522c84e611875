package static_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/device/cleaner"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

func (r *rig) wantFile(path string, want bool) {
	r.Helper()
	_, err := os.Stat(path)
	if (err == nil) != want {
		r.Fatalf("that %s exists should be %t (%v)", path, want, err)
	}
}

func TestADiskIsZeroedUnlessItsClassNamesAnotherCleaner(t *testing.T) {
	for name, c := range map[string]struct {
		setting string
		zeroed  bool
	}{
		"no cleaner":     {"", true},
		"an empty list":  {"blockCleanerCommand: []", true},
		"quick_reset.sh": {"blockCleanerCommand: [/scripts/quick_reset.sh]", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, narrow)
			r.configureClass("volumeMode: Block, " + c.setting)
			d := r.attach("a")
			r.start()
			pv := r.offered("a")
			r.bind(pv)
			d.Mark()
			r.release(pv)
			r.offered("a", pv.UID)
			if (d.Marked() == 0) != c.zeroed {
				t.Errorf("%d markers survive", d.Marked())
			}
		})
	}
}

func TestAClassesCleanAfterDelaysTheClean(t *testing.T) {
	r := newRig(t, narrow)
	r.configureClass("volumeMode: Block, cleanAfter: 1h")
	d := r.attach("a")
	r.start()
	pv := r.offered("a")
	r.bind(pv)
	d.Mark()
	marked := d.Marked()
	r.release(pv)
	r.wantText(r.event(pv.Name, "VolumeCleanDelayed"), "its data is kept until")
	r.wantMarkers(d, marked)
}

func TestAPVThatLosesItsClaimRefDuringItsCleanIsWithdrawn(t *testing.T) {
	r := newRig(t, narrow)
	gate := filepath.Join(t.TempDir(), "gate")
	r.must(os.WriteFile(gate, nil, 0o600))
	lock, err := os.Open(gate)
	r.must(err)
	defer lock.Close()
	r.must(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	// The cleaner zeroes half of the disk, and waits for the lock before it does the rest.
	zero := "dd if=/dev/zero of=$LOCAL_PV_BLKDEVICE bs=1M count=8 conv=fsync"
	r.configureClass(fmt.Sprintf(`volumeMode: Block, blockCleanerCommand: [/bin/sh, -ec, '%s; flock %s %[1]s seek=8']`, zero, gate))
	d := r.attach("a")
	r.start()
	pv := r.offered("a")
	r.bind(pv)
	d.Mark()
	r.release(pv)
	r.until("half of the markers to go", func() bool { return d.Marked() == looptest.Markers/2 })

	r.must(admin.Patch(t.Context(), pv, merge(`{"spec":{"claimRef":null}}`)))
	r.until("the PV to be withdrawn", func() bool { return len(r.pvs()) == 0 })
	r.wantFile(filepath.Join(r.dir, "a"), false)
	r.must(unix.Flock(int(lock.Fd()), unix.LOCK_UN))
	r.offered("a", pv.UID)
	r.wantMarkers(d, 0)
}

// Each engine has a Cleaner of its own, and the next may start while the last one's command is stuck.
func TestACleanWaitsForTheCommandOfAnEarlierEngine(t *testing.T) {
	r := newRig(t, narrow)
	d, err := r.host.Present(filepath.Base(r.attach().Path))
	r.must(err)
	d, err = r.host.Examine(d, disk.Depth{Thorough: true})
	r.must(err)
	step := &plan.Step{Kind: plan.Clean, Cleaner: plan.Cleaner{Command: []string{"erase"}}}
	step.Name, step.Disk, step.Identity = "pv", &d, d.Identity
	clean := func(during func()) error {
		c := &cleaner.Cleaner{Host: r.host, Command: func(context.Context, []string, string) error {
			during()
			return nil
		}}
		_, err := c.Clean(t.Context(), step, func() error { return nil }, func(cleaner.Progress) {})
		return err
	}
	r.must(clean(func() {
		if err := clean(func() {}); !errors.Is(err, disk.ErrInUse) {
			t.Errorf("a second clean gave %v", err)
		}
	}))
	r.must(clean(func() {}))
}

func TestACleanWaitsForAnOpenFileThoughNoProcessCanBeSeen(t *testing.T) {
	r := newRig(t, narrow)
	// Without hostPID, the agent is its namespace's first process, and the only one.
	r.host.Proc = t.TempDir()
	for _, pid := range []string{"1", "self"} {
		r.must(os.Symlink("/proc/self", filepath.Join(r.host.Proc, pid)))
	}
	r.configureClass("volumeMode: Filesystem")
	dir := r.mount("a")
	r.start()
	pv := r.offered("a")
	r.bind(pv)
	closed := filepath.Join(dir, "closed")
	r.must(os.WriteFile(closed, []byte("rows"), 0o600))
	open, err := os.Create(filepath.Join(dir, "open"))
	r.must(err)
	defer open.Close()

	r.release(pv)
	r.wantText(r.event(pv.Name, "VolumeFailedDelete"), `still has "open" open`)
	r.wantFile(closed, true)
	r.wantFile(open.Name(), true)
	r.must(open.Close())
	r.offered("a", pv.UID)
	r.wantFile(closed, false)
	r.wantFile(open.Name(), false)
}

func TestANewEphemeralDiskIsOfferedOnceTheOldOnesClaimIsDeleted(t *testing.T) {
	for name, c := range map[string]struct{ plug, unplug func(*rig) }{
		"a device": {func(r *rig) { r.attach("a") }, func(r *rig) { r.must(os.Remove(filepath.Join(r.dir, "a"))) }},
		"a mount":  {func(r *rig) { r.format("a") }, func(r *rig) { r.must(unix.Unmount(filepath.Join(r.dir, "a"), unix.MNT_DETACH)) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, narrow)
			r.configureClass("volumeMode: Filesystem")
			c.plug(r)
			r.start()
			pv := r.offered("a")
			r.bind(pv)
			r.recorded(pv.Name, ledger.Used)
			r.stop()

			c.unplug(r)
			r.host.Boot, r.host.Dev = "second", t.TempDir()
			looptest.Mount(t, "tmpfs", r.host.Dev, "tmpfs", 0)
			c.plug(r)
			r.start()
			r.release(pv)
			r.offered("a", pv.UID)
			r.wantPVs("a")
			r.wantFile(filepath.Join(r.dir, "a"), true)
		})
	}
}
