package tenants_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/movertest"
	"nodekit.dev/nodekit/operator/internal/mover/pass"
	"nodekit.dev/nodekit/operator/internal/mover/tenants"
	"nodekit.dev/nodekit/operator/internal/mover/volume"
)

// The tests that wait run on synctest's clock, so they take no time.

var must = movertest.Must

// node stands in for kubelet, with one PV and one pod.
type node struct {
	*testing.T
	root, pv, pod string
	guard         *tenants.Guard
}

func newNode(t *testing.T) *node {
	n := &node{T: t, root: movertest.Tmpfs(t) + "/kubelet root", pv: "pv." + uuid.NewString(), pod: uuid.NewString()}
	n.guard = tenants.NewGuard(n.pv, func() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) })
	return n
}

func (n *node) mount(device, path string) string {
	path = filepath.Join(n.root, path)
	must(n, errors.Join(os.MkdirAll(path, 0o700), unix.Mount(device, path, "ext4", 0, "")))
	return path
}

func (n *node) mountForPod(device, pv string) string {
	return n.mount(device, "pods/"+n.pod+"/volumes/kubernetes.io~local-volume/"+pv)
}

func (n *node) mapForPod(device, pv string) string {
	path := filepath.Join(n.root, "plugins/kubernetes.io~local-volume/volumeDevices", pv, n.pod)
	must(n, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600), unix.Mount(device, path, "", unix.MS_BIND, "")))
	return path
}

func (n *node) pair(source volume.Source, target string) movertest.Pair {
	return movertest.Pair{Send: n.guard.Around(source.Send), Receive: volume.Target{Path: target, Block: source.Block}.Receive}
}

// finishAfter checks that Finish waits for longer than the connection may be silent, and then takes the steps that should end the wait.
func (n *node) finishAfter(pair movertest.Pair, steps func(*pass.Pass)) (o movertest.Outcome) {
	synctest.Test(n.T, func(t *testing.T) {
		send, began, ended := pair.Send, make(chan *pass.Pass, 1), make(chan movertest.Outcome, 1)
		pair.Send = func(p *pass.Pass) error {
			began <- p
			return send(p)
		}
		go func() { ended <- pair.Run(mover.Finish) }()
		p := <-began
		select {
		case o = <-ended:
			t.Fatalf("the pass did not wait for the pod: %+v", o.Sender)
		case <-time.After(25 * time.Second):
		}
		if report := p.Progress.Report(); !strings.Contains(report.Waiting, n.pod) || report.Activity != 0 {
			t.Errorf("while it waits, the sender says %+v", report)
		}
		steps(p)
		o = <-ended
	})
	return o
}

func succeeded(t *testing.T, o movertest.Outcome) {
	t.Helper()
	if !o.Sender.Done || !o.Receiver.Done || o.Sender.Waiting != "" {
		t.Fatalf("the sender says %+v, and the receiver %+v", o.Sender, o.Receiver)
	}
}

func TestFinishWaitsForAPodsMount(t *testing.T) {
	n, disk, target := newNode(t), movertest.Formatted(t, "ext4"), movertest.Tmpfs(t)
	// Neither the device's own mount nor a pod's mount of another PV holds the pass up.
	source := n.mount(disk.Path, "plugins/kubernetes.io/local-volume/mounts/"+n.pv)
	n.mountForPod(movertest.Formatted(t, "ext4").Path, n.pv+"0")
	n.mapForPod(movertest.NewDisk(t, movertest.MiB, 512).Path, n.pv+"0")
	mounted, pair := n.mountForPod(disk.Path, n.pv), n.pair(volume.Source{Path: disk.Path}, target)
	pair.Succeed(t, mover.Check)
	pair.Succeed(t, mover.Copy)
	succeeded(t, n.finishAfter(pair, func(*pass.Pass) {
		movertest.Patch(t, mounted+"/last", 0, []byte("record"))
		must(t, unix.Unmount(mounted, unix.MNT_DETACH))
	}))
	movertest.SameTrees(t, source, target)
}

func TestFinishWaitsForAPodsDevice(t *testing.T) {
	n, source, target := newNode(t), movertest.NewDisk(t, movertest.MiB, 512), movertest.NewDisk(t, movertest.MiB, 512)
	mapped, pair := n.mapForPod(source.Path, n.pv), n.pair(volume.Source{Path: source.Path, Block: true}, target.Path)
	succeeded(t, n.finishAfter(pair, func(*pass.Pass) {
		movertest.Patch(t, mapped, 5000, []byte("record"))
		must(t, unix.Unmount(mapped, unix.MNT_DETACH))
	}))
	if !bytes.Contains(target.Bytes(), []byte("record")) {
		t.Error("the target lacks the last write")
	}
}

// startIn runs a process in a new cgroup, and returns what ends it.
func startIn(t *testing.T, cgroup string) (stop func()) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	if len(mounts) == 0 {
		t.Fatalf("this test needs a mounted cgroup2 (%v)", err)
	}
	dir := filepath.Join(mounts[0].Mountpoint, cgroup)
	must(t, os.Mkdir(dir, 0o700))
	cmd := exec.Command("cat")
	input, err := cmd.StdinPipe()
	must(t, errors.Join(err, cmd.Start()))
	stop = func() { _, _ = input.Close(), cmd.Wait() }
	t.Cleanup(func() {
		stop()
		must(t, os.Remove(dir))
	})
	must(t, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, cmd.Process.Pid), 0))
	return stop
}

func TestFinishWaitsForAPodThatOutlivesItsMount(t *testing.T) {
	for driver, dash := range map[string]string{"cgroupfs": "-", "systemd": "_"} {
		t.Run(driver, func(t *testing.T) {
			n, source, target := newNode(t), movertest.NewDisk(t, movertest.MiB, 512), movertest.NewDisk(t, movertest.MiB, 512)
			mapped, pair := n.mapForPod(source.Path, n.pv), n.pair(volume.Source{Path: source.Path, Block: true}, target.Path)
			stop := startIn(t, "pod"+strings.ReplaceAll(n.pod, "-", dash))
			pair.Succeed(t, mover.Copy)
			must(t, unix.Unmount(mapped, unix.MNT_DETACH))
			succeeded(t, n.finishAfter(pair, func(*pass.Pass) { stop() }))
		})
	}
}

func TestTheWaitEndsWithThePass(t *testing.T) {
	n, disk := newNode(t), movertest.Formatted(t, "ext4")
	n.mountForPod(disk.Path, n.pv)
	o := n.finishAfter(n.pair(volume.Source{Path: disk.Path}, movertest.Tmpfs(t)), func(p *pass.Pass) { p.Stop(errors.New("cancelled")) })
	movertest.Failed(t, o.Sender, mover.Interrupted, "cancelled")
}

func TestAPodThatComesDuringFinishFailsIt(t *testing.T) {
	n, source, target := newNode(t), movertest.NewDisk(t, movertest.MiB, 512), movertest.NewDisk(t, movertest.MiB, 512)
	pair := n.pair(volume.Source{Path: source.Path, Block: true}, target.Path)
	pair.After, pair.Midway = 10, func(func()) { n.mapForPod(source.Path, n.pv) }
	o := pair.Run(mover.Finish)
	movertest.Failed(t, o.Sender, mover.SourceChanged, n.pod)
	movertest.Failed(t, o.Receiver, mover.Interrupted, "")
}

func TestASenderThatCannotSeeTheNodeReadsNothing(t *testing.T) {
	const pastTheLastPID = 1<<22 + 1
	for _, c := range []struct {
		runtime int
		reason  mover.Reason
		text    string
	}{
		{0, mover.Unsupported, "hostPID"},
		{os.Getpid(), mover.Unsupported, "not the container runtime"},
		{pastTheLastPID, mover.Interrupted, "can't tell"},
	} {
		send := tenants.NewGuard("pv", tenants.MountsOf(c.runtime)).Around(func(*pass.Pass) error { return errors.New("it read") })
		for _, task := range []mover.Task{mover.Check, mover.Copy, mover.Finish} {
			o := movertest.Pair{Send: send, Receive: func(*pass.Pass) error { return nil }}.Run(task)
			movertest.Failed(t, o.Sender, c.reason, c.text)
		}
	}
}
