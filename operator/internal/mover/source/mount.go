package source

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/content"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

const harmless = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_NOATIME

// cloneMount gives the view that a pod has: the one mount, without any that lie on top of its directories.
func cloneMount(dir int) (int, error) {
	switch mounted, err := isMountPoint(dir); {
	case err != nil:
		return -1, err
	case !mounted:
		return -1, fault.New(mover.Interrupted, "nothing is mounted there")
	}
	fd, err := unix.OpenTree(dir, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: harmless, Attr_clr: unix.MOUNT_ATTR__ATIME, Propagation: unix.MS_PRIVATE})
	// Before Linux 5.12 the clone keeps the original's flags. All that the sender then changes is the atime of symlinks.
	if err != nil && err != unix.ENOSYS {
		_ = unix.Close(fd)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	return fd, nil
}

// mountDevice makes a read-only mount of a writable superblock. A device has only one superblock, which kubelet shares, and the
// kernel refuses a second mount that disagrees with the first about that flag.
func mountDevice(found int, spec Spec) (int, error) {
	device, err := os.Readlink(self(found))
	if err != nil {
		return -1, err
	}
	types, err := typesToTry(found, spec.FSType)
	if err != nil {
		return -1, err
	}
	options := superblockOptions(spec.MountOptions)
	fd, err := mountAny(device, types, options)
	// The superblock may be read-only already, as after an error, or the device may be.
	if fault.Is(err, unix.EBUSY, unix.EACCES, unix.EROFS) {
		fd, err = mountAny(device, types, append(options, "ro"))
	}
	if fault.Is(err, unix.EBUSY) {
		err = fault.New(mover.Interrupted, "something else holds its device: %w", err)
	}
	return fd, err
}

// mountAny goes past the first type only if the device is busy, since kubelet may have mounted it under an older name of the same driver.
func mountAny(device string, types, options []string) (int, error) {
	fd, err := mount(device, types[0], options)
	if fault.Is(err, unix.EBUSY) {
		for _, fsType := range types[1:] {
			if fd, err := mount(device, fsType, options); err == nil {
				return fd, nil
			}
		}
	}
	return fd, err
}

func mount(device, fsType string, options []string) (int, error) {
	context, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("finding the driver for %s: %w", fsType, err)
	}
	defer func() { _ = unix.Close(context) }()
	for _, option := range append([]string{"source=" + device}, options...) {
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(context, key, value)
		} else {
			err = unix.FsconfigSetFlag(context, key)
		}
		if err != nil {
			return -1, fault.New(mover.Unsupported, "%s refuses the mount option %q: %w", fsType, option, err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, fmt.Errorf("mounting it as %s: %w", fsType, err)
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, harmless)
	return fd, os.NewSyscallError("fsmount", err)
}

// signatures are those of the filesystems that can be mounted without being named.
var signatures = []struct {
	offset int
	magic  string
	types  []string
}{
	{0, "XFSB", []string{"xfs"}},
	{0x438, "\x53\xEF", []string{"ext4", "ext3", "ext2"}},
	{0x400, "\x10\x20\xF5\xF2", []string{"f2fs"}},
	{0x10040, "_BHRfS_M", []string{"btrfs"}},
}

// looksBlank tells whether a device has only zeros where a filesystem's signature would be. It serves only to explain a failure.
func looksBlank(found int) bool {
	fd, err := openDevice(found)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	start, _ := content.File{Fd: fd}.ReadAt(content.NewBuffer(), 0, content.Window)
	return len(start) > 0 && bytes.Count(start, []byte{0}) == len(start)
}

func typesToTry(found int, named string) ([]string, error) {
	if named != "" && named != "auto" {
		return []string{named}, nil
	}
	fd, err := openDevice(found)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	buffer := content.NewBuffer()
	var unread error
	for _, s := range signatures {
		at := s.offset % content.Block
		block, err := content.File{Fd: fd}.ReadAt(buffer, int64(s.offset-at), content.Block)
		unread = cmp.Or(unread, err)
		if len(block) > at && strings.HasPrefix(string(block[at:]), s.magic) {
			return s.types, nil
		}
	}
	if unread != nil {
		return nil, fmt.Errorf("reading its superblock: %w", unread)
	}
	return nil, fault.New(mover.Unreadable, "it has no ext4, XFS, Btrfs or F2FS filesystem, and its PV names no other type")
}
