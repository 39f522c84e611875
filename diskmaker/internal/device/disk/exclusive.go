package disk

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
)

// ErrInUse means that something still uses the disk.
var ErrInUse = errors.New("in use")

// OpenForCleaning opens a disk for cleaning. It succeeds only if the open file is the
// wanted disk and nothing else uses it. While the file is open, nothing can
// mount the disk, and the device number can't pass to another.
func (h Host) OpenForCleaning(d Disk, want identity.Identity, volume string) (*os.File, error) {
	open := h.openDeviceExclusive
	if d.Type == Directory {
		open = h.openMount
	}
	planned := d.Identity
	f, err := open(&d)
	if err != nil {
		return nil, err
	}
	if !planned.SameAttachment(d.Identity) || !want.Same(d.Identity) {
		err = fmt.Errorf("%s is not the recorded disk", d.Path)
	} else {
		err = h.checkUnused(d, f, volume)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// openDeviceExclusive describes the device afresh, starting from the open file rather than from a name.
func (h Host) openDeviceExclusive(d *Disk) (*os.File, error) {
	f, err := os.OpenFile(d.Path, os.O_RDWR|unix.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, fmt.Errorf("%s is %w: it or one of its partitions is mounted or held, or an earlier clean is stuck on it", d.Path, ErrInUse)
	} else if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	err = unix.Fstat(int(f.Fd()), &st)
	if err == nil {
		*d, err = h.Describe(h.NameOf(st.Rdev))
	}
	if err == nil {
		err = h.read(d, f)
	}
	// Writing is what mends a bad sector, and hardware evidence needs none to be read.
	if errors.Is(err, errContents) && d.Identity.Hardware() {
		err = nil
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// checkUnused looks for the users that an exclusive open does not exclude: a pod
// with a Block volume has only kubelet's bind mount and loop device to show for it.
func (h Host) checkUnused(d Disk, f *os.File, volume string) error {
	mounts, err := h.Mounts(Init)
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if strings.HasSuffix(m.Mountpoint, "/kubernetes.io~local-volume/"+volume) {
			return fmt.Errorf("%s is %w: kubelet has it mounted at %s", d.Path, ErrInUse, m.Mountpoint)
		}
	}
	if d.Type == Directory {
		if err := h.noOpenFiles(d, f); err != nil {
			return err
		}
		return lockDirectory(d, f)
	}
	numbers := []uint64{d.Number}
	parts := d.Partitions
	if d.Type == Multipath {
		// A pod that started before multipathd took the disk over has one of its paths.
		parts = d.Beneath
	}
	for _, name := range parts {
		if part, err := h.Describe(name); err == nil {
			numbers = append(numbers, part.Number)
		}
	}
	points := h.MountPoints(mounts)
	for _, number := range numbers {
		if at := points[number]; len(at) > 0 {
			return fmt.Errorf("%s is %w: it is mounted at %s", d.Path, ErrInUse, at[0])
		}
	}
	names, err := h.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasPrefix(name, "loop") && name != d.Name && h.loopMaps(name, numbers, volume) {
			return fmt.Errorf("%s is %w: %s maps it, as kubelet does while a pod has the volume", d.Path, ErrInUse, name)
		}
	}
	return h.noWriters(d, numbers)
}

// lockDirectory stands in for a device's exclusive open, and keeps this clean from overlapping one that an earlier agent left stuck.
// A filesystem that has no such locks is cleaned all the same.
func lockDirectory(d Disk, f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is %w: an earlier clean has yet to end", d.Path, ErrInUse)
	}
	return nil
}

func (h Host) loopMaps(loop string, numbers []uint64, volume string) bool {
	backing := h.ClassDir(loop).text("loop/backing_file")
	if backing == "" {
		return false
	}
	// The name tells even where the loop has no device file here.
	if strings.Contains(backing, "/volumeDevices/"+volume+"/") {
		return true
	}
	f, err := os.OpenFile(h.DevicePath(loop), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := unix.IoctlLoopGetStatus64(int(f.Fd()))
	return err == nil && slices.Contains(numbers, info.Rdevice)
}
