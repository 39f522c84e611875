package volume_test

import (
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/movertest"
	"nodekit.dev/nodekit/operator/internal/mover/source"
	"nodekit.dev/nodekit/operator/internal/mover/volume"
)

func linkTo(t *testing.T, path string) string {
	link := t.TempDir() + "/link"
	must(t, os.Symlink(path, link))
	return link
}

func TestADeviceIsSharedWithKubelet(t *testing.T) {
	for fsType, option := range map[string]string{"ext4": "commit=17", "xfs": "logbufs=3"} {
		t.Run(fsType, func(t *testing.T) {
			disk := movertest.Formatted(t, fsType)
			spec := source.Spec{Path: linkTo(t, disk.Path), MountOptions: "defaults,noatime,x-systemd.after=a,comment=\"b,c\",sync," + option}
			first, err := source.Open(spec)
			must(t, err)
			var ours, kubelets unix.Statfs_t
			must(t, unix.Fstatfs(first.Fd, &ours))
			if want := int64(unix.ST_RDONLY | unix.ST_NODEV | unix.ST_NOSUID | unix.ST_NOEXEC | unix.ST_NOATIME); ours.Flags&want != want {
				t.Errorf("the mount has the flags %#x", ours.Flags)
			}
			mounted := movertest.Mount(t, disk.Path, fsType, 0, "")
			put(t, mounted+"/unflushed", 5000)
			first.Close()
			must(t, unix.Statfs(mounted, &kubelets))
			if kubelets.Flags&unix.ST_SYNCHRONOUS == 0 {
				t.Error("kubelet's mount lacks the PV's options")
			}

			target := movertest.Tmpfs(t)
			pair := movertest.Pair{Send: volume.Source(spec).Send, Receive: volume.Target{Path: target}.Receive}
			pair.Succeed(t, mover.Copy)
			movertest.SameTrees(t, mounted, target)
			must(t, unix.Mount("", mounted, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
			pair.Succeed(t, mover.Copy)
			must(t, unix.Unmount(mounted, 0))
			pair.Succeed(t, mover.Finish)
			claim, err := os.OpenFile(disk.Path, os.O_RDONLY|unix.O_EXCL, 0)
			if err != nil {
				t.Fatalf("the device is still mounted after the pass: %v", err)
			}
			must(t, claim.Close())
		})
	}
}

func TestAMissingSourceIsNeverAnEmptyVolume(t *testing.T) {
	blank, target := movertest.NewDisk(t, mib, 512), movertest.Tmpfs(t)
	put(t, target+"/copied", 1)
	foreign := movertest.NewDisk(t, mib, 512)
	movertest.Patch(t, foreign.Backing, 70_000, []byte("data"))
	for name, c := range map[string]struct {
		source volume.Source
		reason mover.Reason
		text   string
	}{
		"unmounted":      {volume.Source{Path: t.TempDir()}, mover.Interrupted, "nothing is mounted"},
		"disabled":       {volume.Source{Path: linkTo(t, "disabled")}, mover.Interrupted, "leads nowhere"},
		"no filesystem":  {volume.Source{Path: foreign.Path}, mover.Unreadable, "has no ext4"},
		"never used":     {volume.Source{Path: blank.Path}, mover.Unreadable, "no pod has used"},
		"not yet an xfs": {volume.Source{Path: blank.Path, FSType: "xfs"}, mover.Unreadable, "no pod has used"},
		"not of a type":  {volume.Source{Path: foreign.Path, FSType: "xfs"}, mover.Unreadable, "as xfs"},
		"unknown option": {volume.Source{Path: blank.Path, FSType: "ext4", MountOptions: "bogus"}, mover.Unsupported, "bogus"},
	} {
		t.Run(name, func(t *testing.T) {
			o := movertest.Pair{Send: c.source.Send, Receive: volume.Target{Path: target}.Receive}.Run(mover.Finish)
			movertest.Failed(t, o.Sender, c.reason, c.text)
			if o.Receiver.Done || len(movertest.List(t, target)) != 1 {
				t.Error("the receiver took the source for empty")
			}
		})
	}
}

func TestALinkThatIsDisabledMidwayFailsThePass(t *testing.T) {
	source, target := movertest.Tmpfs(t), movertest.Tmpfs(t)
	link := linkTo(t, source)
	pair := midway(t, source, target, func() error { return os.Remove(link) })
	pair.Send = volume.Source{Path: link}.Send
	movertest.Failed(t, pair.Run(mover.Finish).Sender, mover.Interrupted, "no longer leads")
}

func TestNeitherEndCrossesIntoAnotherMount(t *testing.T) {
	source, target, other := movertest.Tmpfs(t), movertest.Tmpfs(t), movertest.Tmpfs(t)
	put(t, other+"/secret", 1)
	put(t, source+"/dir/covered", 1)
	must(t, unix.Mount(other, source+"/dir", "", unix.MS_BIND, ""))
	files(source, target).Succeed(t, mover.Finish)
	if got := movertest.List(t, target+"/dir"); !slices.Equal(got, []string{"covered"}) {
		t.Errorf("the target has %q", got)
	}

	must(t, errors.Join(os.Mkdir(target+"/extra", 0o700), unix.Mount(other, target+"/extra", "", unix.MS_BIND, "")))
	movertest.Failed(t, files(source, target).Run(mover.Copy).Receiver, mover.Unsupported, "another mount")
	if len(movertest.List(t, other)) != 1 {
		t.Error("the receiver emptied another mount")
	}
}

func TestTwoReceiversNeverWriteAtOnce(t *testing.T) {
	from, to := movertest.NewDisk(t, mib, 512), movertest.NewDisk(t, mib, 512)
	source := movertest.Tmpfs(t)
	put(t, source+"/file", mib)
	movertest.Patch(t, from.Backing, 0, movertest.Noise(1, mib))
	for _, pair := range []movertest.Pair{files(source, movertest.Tmpfs(t)), devices(from, to)} {
		var second movertest.Outcome
		first := pair
		// The sender sends data only after it has heard from the receiver, which by then has its lock.
		first.After, first.Midway = 100_000, func(func()) { second = pair.Run(mover.Copy) }
		first.Succeed(t, mover.Copy)
		movertest.Failed(t, second.Receiver, mover.Interrupted, "another receiver")
	}
}
