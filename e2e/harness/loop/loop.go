// Package loop manages the host's loop devices by number.
package loop

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/freddierice/go-losetup"
	"golang.org/x/sys/unix"
)

// ErrTaken means that the loop number asked for is someone else's.
var ErrTaken = errors.New("loop number is taken")

// Device is a loop device's number.
type Device int

// Name returns the kernel's name for the device.
func (d Device) Name() string { return "loop" + strconv.Itoa(int(d)) }

// Path returns the host's device file.
func (d Device) Path() string { return "/dev/" + d.Name() }

// Sysfs returns the path of one of the device's attributes.
func (d Device) Sysfs(attribute string) string {
	return filepath.Join("/sys/block", d.Name(), attribute)
}

// Exists reports whether the kernel has the device, attached or not.
func (d Device) Exists() bool {
	_, err := os.Stat(d.Sysfs(""))
	return err == nil
}

// BackingFile returns what the device is attached to, or "" if it is free.
func (d Device) BackingFile() string {
	path, _ := os.ReadFile(d.Sysfs("loop/backing_file"))
	return strings.TrimSuffix(string(path), "\n")
}

func (d Device) handle() losetup.Device { return losetup.New(uint64(d), os.O_RDONLY) }

// Options are the less usual properties of a device.
type Options struct {
	ReadOnly bool
	// SectorSize is 512 when zero.
	SectorSize uint32
}

// Attach creates the device and attaches a file to it.
func (d Device) Attach(file string, opts Options) error {
	mode := os.O_RDWR
	if opts.ReadOnly {
		mode = os.O_RDONLY
	}
	backing, err := os.OpenFile(file, mode, 0)
	if err != nil {
		return err
	}
	defer func() { _ = backing.Close() }()
	if err := d.handle().Add(); err != nil {
		if d.Exists() {
			return ErrTaken
		}
		return err
	}
	// losetup.Attach takes the lowest free number, and those are left for kubelet.
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Size: opts.SectorSize}
	copy(config.Info.File_name[:unix.LO_NAME_SIZE-1], file)
	err = d.ioctl(func(fd int) error { return unix.IoctlLoopConfigure(fd, &config) })
	if errors.Is(err, unix.EBUSY) {
		return ErrTaken
	}
	return err
}

// Resize makes the device as large as its backing file now is.
func (d Device) Resize() error {
	return d.ioctl(func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) })
}

// Sever fails every later read and write, even through files that are open, as pulling a disk does.
// It moves the device's start past where any file ends, so the size is 0 and even writes in flight fail.
func (d Device) Sever() error {
	return d.ioctl(func(fd int) error {
		info, err := unix.IoctlLoopGetStatus64(fd)
		if err != nil {
			return err
		}
		info.Offset = math.MaxInt64
		return unix.IoctlLoopSetStatus64(fd, info)
	})
}

// Written returns how many bytes the device has written since it was created.
func (d Device) Written() (int64, error) {
	const sectorsWritten, sector = 6, 512
	text, err := os.ReadFile(d.Sysfs("stat"))
	if err != nil {
		return 0, err
	}
	sectors, err := strconv.ParseInt(strings.Fields(string(text))[sectorsWritten], 10, 64)
	return sectors * sector, err
}

func (d Device) ioctl(call func(fd int) error) error {
	f, err := os.OpenFile(d.Path(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := call(int(f.Fd())); err != nil {
		return fmt.Errorf("%s: %w", d.Path(), err)
	}
	return nil
}

// Detach lets go of the backing file. The kernel waits until the device's last user has closed it.
func (d Device) Detach() error {
	if err := d.handle().Detach(); err != nil && d.BackingFile() != "" {
		return fmt.Errorf("%s: %w", d.Path(), err)
	}
	return nil
}

// Remove deletes the device from the kernel. It fails while the device is attached or open.
func (d Device) Remove() error {
	if err := d.handle().Remove(); err != nil && d.Exists() {
		return fmt.Errorf("%s: %w", d.Path(), err)
	}
	return nil
}

// File is what a device file is made from.
type File struct {
	Name string
	Dev  uint64
}

// Files returns the device, followed by its partitions.
func (d Device) Files() ([]File, error) {
	partitions, err := filepath.Glob(d.Sysfs(d.Name() + "p*"))
	if err != nil {
		return nil, err
	}
	var files []File
	for _, dir := range append([]string{d.Sysfs("")}, partitions...) {
		text, err := os.ReadFile(filepath.Join(dir, "dev"))
		if err != nil {
			return nil, err
		}
		var major, minor uint32
		if _, err := fmt.Sscanf(string(text), "%d:%d", &major, &minor); err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		files = append(files, File{Name: filepath.Base(dir), Dev: unix.Mkdev(major, minor)})
	}
	return files, nil
}

// All lists the host's loop devices, attached or not.
func All() ([]Device, error) {
	entries, err := os.ReadDir("/sys/block")
	var devices []Device
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), "loop"); ok {
			if n, err := strconv.Atoi(number); err == nil {
				devices = append(devices, Device(n))
			}
		}
	}
	return devices, err
}

// Above returns the loop devices that are backed by the given ones or their partitions. kubelet
// makes one for each Block volume in use, and it outlives the node's container.
func Above(below []Device) ([]Device, error) {
	var numbers []uint64
	for _, d := range below {
		files, err := d.Files()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, f := range files {
			numbers = append(numbers, f.Dev)
		}
	}
	all, err := All()
	return slices.DeleteFunc(all, func(d Device) bool {
		if len(numbers) == 0 || slices.Contains(below, d) || d.BackingFile() == "" {
			return true
		}
		info, err := d.handle().GetInfo()
		return err != nil || !slices.Contains(numbers, info.RDevice)
	}), err
}

// DetachAbove detaches the devices that Above finds, and returns them.
func DetachAbove(below []Device) ([]Device, error) {
	above, err := Above(below)
	for _, d := range above {
		err = errors.Join(err, d.Detach())
	}
	return above, err
}
