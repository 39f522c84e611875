// Package source opens the volume that is being moved, for one pass.
package source

import (
	"fmt"
	"os"
	"regexp"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

// Spec is what a PV says about its volume.
type Spec struct {
	Path  string
	Block bool
	// FSType and MountOptions matter only for a filesystem on a device.
	FSType, MountOptions string
}

// Volume is an open source.
type Volume struct {
	// Fd is a device that is open for direct reads, or the root of a read-only mount that nobody else sees.
	Fd int

	path string
	stat unix.Stat_t
}

// Open follows the path as it is now.
func Open(spec Spec) (*Volume, error) {
	found, err := unix.Open(spec.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fault.New(mover.Interrupted, "the source %s leads nowhere: %w", spec.Path, err)
	}
	defer func() { _ = unix.Close(found) }()
	v := &Volume{path: spec.Path}
	if err := unix.Fstat(found, &v.stat); err != nil {
		return nil, fmt.Errorf("examining %s: %w", spec.Path, err)
	}
	switch fileType := v.stat.Mode & unix.S_IFMT; {
	case fileType == unix.S_IFBLK && spec.Block:
		v.Fd, err = openDevice(found)
	case fileType == unix.S_IFBLK:
		v.Fd, err = mountDevice(found, spec)
		if fault.Reason(fault.OfSource(err)) == mover.Unreadable && looksBlank(found) {
			// A damaged source can look the same, and only after this reason does the target keep an earlier copy.
			err = fault.New(mover.Unreadable, "it has no filesystem and starts with zeros, as when no pod has used the claim yet, since kubelet formats a volume for its first pod")
		}
	case fileType == unix.S_IFDIR && !spec.Block:
		v.Fd, err = cloneMount(found)
	default:
		err = fault.New(mover.Interrupted, "it leads to the wrong type of file")
	}
	if fault.Is(err, unix.ENOSYS) {
		err = fault.New(mover.Unsupported, "the kernel lacks the mount API of Linux 5.2: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("the source %s: %w", spec.Path, err)
	}
	return v, nil
}

// Close also unmounts.
func (v *Volume) Close() { _ = unix.Close(v.Fd) }

// Confirm fails unless the path still leads to this volume. The storage agent disables a link when its disk is in doubt, and
// then what was read from the disk is in doubt too.
func (v *Volume) Confirm() error {
	var now unix.Stat_t
	err := unix.Stat(v.path, &now)
	same := now.Dev == v.stat.Dev && now.Ino == v.stat.Ino
	if v.stat.Mode&unix.S_IFMT == unix.S_IFBLK {
		same = now.Mode&unix.S_IFMT == unix.S_IFBLK && now.Rdev == v.stat.Rdev
	}
	if err != nil || !same {
		return fault.New(mover.Interrupted, "the source %s no longer leads to the volume that was read", v.path)
	}
	return nil
}

func self(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func openDevice(found int) (int, error) {
	fd, err := unix.Open(self(found), unix.O_RDONLY|unix.O_DIRECT|unix.O_CLOEXEC, 0)
	if fault.Is(err, unix.ENXIO, unix.ENODEV, unix.ENOMEDIUM) {
		return -1, fault.New(mover.Interrupted, "its device is not there: %w", err)
	}
	return fd, os.NewSyscallError("open", err)
}

var mountLine = regexp.MustCompile(`(?m)^mnt_id:\s*(\d+)$`)

// isMountPoint compares mounts and not devices, since a bind mount may be of its parent's own filesystem.
func isMountPoint(dir int) (bool, error) {
	parent, err := unix.Openat(dir, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, os.NewSyscallError("open", err)
	}
	defer func() { _ = unix.Close(parent) }()
	var mounts [2]string
	for i, fd := range []int{dir, parent} {
		info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", fd))
		if err != nil {
			return false, err
		}
		mounts[i] = string(mountLine.Find(info))
	}
	return mounts[0] != mounts[1], nil
}
