package agent_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// hangCommand makes the test's program stand in for an agent whose clean hangs.
const hangCommand = "hang"

// hang takes all that an agent has during a clean, prints its thread's id, and writes to a frozen filesystem, which no signal interrupts.
func hang(recordDir, dev, device string) error {
	record, err := ledger.OpenFile(recordDir)
	if err != nil {
		return err
	}
	defer record.Close()
	gate := &engine.DevGate{Dir: dev, Refresh: func(context.Context) ([]plan.PV, error) { return nil, nil }}
	if _, _, err := gate.Enter(context.Background(), &plan.Step{}); err != nil {
		return err
	}
	disk, err := os.OpenFile(device, os.O_RDWR|unix.O_EXCL, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	runtime.LockOSThread()
	fmt.Println(unix.Gettid())
	const frozen = 3
	_, err = unix.Pwrite(frozen, []byte{0}, 0)
	return err
}

// frozenFile returns a file whose writes block until thaw is called.
func (r *rig) frozenFile() (_ *os.File, thaw func()) {
	const fiFreeze, fiThaw = 0xc0045877, 0xc0045878
	d, dir := looptest.Attach(r.T, looptest.Options{Size: 16 * mib}), r.TempDir()
	r.must(exec.CommandContext(r.Context(), "mkfs.ext4", "-q", d.Path).Run())
	looptest.Mount(r.T, d.Path, dir, "ext4", 0)
	f, err := os.Create(filepath.Join(dir, "file"))
	r.must(err)
	r.must(unix.IoctlSetInt(int(f.Fd()), fiFreeze, 0))
	thaw = sync.OnceFunc(func() { r.must(errors.Join(unix.IoctlSetInt(int(f.Fd()), fiThaw, 0), f.Close())) })
	r.Cleanup(thaw)
	return f, thaw
}

func TestAKilledAgentThatIsStuckOnADiskHoldsUpOnlyThatDisk(t *testing.T) {
	r := newRig(t)
	r.set(r.name, r.name)
	hung := r.attach("wwn-a")
	r.start()
	used := r.offered("wwn-a")
	r.bind(used)
	r.reported(used.Name, report.VolumeInUse, "")
	hung.Mark()
	r.stop()
	r.phase(used, corev1.VolumeReleased)

	recordDir := filepath.Join(r.links, ledger.HiddenDir, r.name)
	frozen, thaw := r.frozenFile()
	old := exec.CommandContext(t.Context(), os.Args[0], hangCommand, recordDir, r.host.Dev, hung.Path)
	old.ExtraFiles, old.Stderr = []*os.File{frozen}, os.Stderr
	output, err := old.StdoutPipe()
	r.must(err)
	r.until(func() string { return unless(isUnlocked(r.host.Dev), "the first agent to leave the gate") })
	r.must(old.Start())
	t.Cleanup(func() {
		thaw()
		_ = old.Wait() // It has been killed.
	})
	thread, err := bufio.NewReader(output).ReadString('\n')
	r.must(err)
	r.until(func() string {
		call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/syscall", old.Process.Pid, strings.TrimSpace(thread)))
		return unless(strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_PWRITE64, " ")), "its write to block")
	})
	if isUnlocked(recordDir) || isUnlocked(r.host.Dev) {
		t.Fatal("an agent that still runs has lost a lock")
	}
	r.must(old.Process.Kill())
	r.until(func() string { return unless(isUnlocked(recordDir), "the killed agent to lose the record") })

	r.start()
	r.attach("wwn-b")
	r.offered("wwn-b")
	r.reported(used.Name, report.VolumeCleaning, report.ReasonCleanFailed)
	r.expectMarkers(hung, looptest.Markers)
	thaw()
	r.offered("wwn-a", used.UID)
	r.expectMarkers(hung, 0)
}

// isUnlocked tries the lock that agents of every release take on a directory.
func isUnlocked(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	// A child that another test is starting may have a copy of the file, so closing it would not be enough.
	return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil && unix.Flock(int(f.Fd()), unix.LOCK_UN) == nil
}
