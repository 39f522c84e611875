// Package disk describes block devices and mounted directories, and reads
// those descriptions from the kernel.
package disk

import (
	"cmp"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/health"
	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/device/signature"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// Type is the kind of device, in lsblk's words where it has one.
type Type string

// The types. An md device has its level, such as raid0.
const (
	Whole     Type = "disk"
	Partition Type = "part"
	Loop      Type = "loop"
	Multipath Type = "mpath"
	LVM       Type = "lvm"
	Crypt     Type = "crypt"
	Mapped    Type = "dm"
	ROM       Type = "rom"
	RAM       Type = "ram"
	Directory Type = "directory"
)

// Disk is anything that can back a volume. Paths in the comments are under
// /sys/class/block/NAME. A partition has its disk's hardware fields, but no model or vendor.
type Disk struct {
	Name       string // the kernel's name; for a directory, its mount point
	Path       string // the device file or mount point, as this process sees it
	Number     uint64 // dev; for a directory, that of its filesystem
	Type       Type   // partition, dm/uuid, md, loop, device/type
	Size       int64  // size, in bytes
	Model      string // device/vpd_pg89 or device/model
	Vendor     string // device/vendor
	Serial     string // serial, device/serial or device/vpd_pg80
	Rotational bool   // queue/rotational
	ReadOnly   bool   // ro
	Removable  bool   // removable
	Suspended  bool   // dm/suspended
	Zoned      bool   // queue/zoned, if the host must manage the zones
	// Location is where it is plugged in, for people.
	Location string
	// Protocol is set for a whole local disk that can be asked about its Health.
	Protocol health.Protocol
	// Provider names what serves the disk, if that is not local hardware.
	Provider string
	// Virtual means that a hypervisor presents it, and nothing shows whether it is local.
	Virtual bool

	PartNumber int      // partition
	PartLabel  string   // from the disk's partition table
	PartType   string   // the same: a GPT type GUID in lower case, or a DOS type such as 0xef
	Partitions []string // subdirectories that have a partition file
	Holders    []string // holders/
	Beneath    []string // slaves/, a partition's disk, or what a loop or directory is on
	// MapsDevice marks a loop over a block device, as kubelet makes for each Block volume.
	MapsDevice bool

	MappedBy []string // loop devices over it
	Mounts   []string // where it or its device file is mounted
	IDLinks  []string // the links in /dev/disk/by-id that are its alone, best first
	// MovableLinks are the others that reach it.
	MovableLinks []MovableLink
	// Health is nil unless the disk has been asked.
	Health *health.Report

	Arrived  time.Time
	Identity identity.Identity
	Probe    Probe
	// Probing means that another probe is due or under way, as after a write, so this one may be out of date.
	Probing bool
}

// Probe is what opening the disk showed.
type Probe struct {
	// At is when it began. It is zero until a first probe has ended or timed out.
	At    time.Time
	Took  time.Duration
	Error string

	Signatures []signature.Signature
	// Contents is read only on request, as that costs more than the rest of a probe.
	Contents Contents
	// Scan is the latest, whichever probe made it. It is kept only for as long as it is asked for.
	Scan Scan
	// Thorough means that this probe set Busy and Witness, rather than an earlier one.
	Thorough bool
	// Busy means that an exclusive open failed.
	Busy bool
	// Witness is the kernel's count of sectors written, with the boot and attachment. It is equal in two probes only if
	// no data was left in between, except by passthrough commands. An empty Witness proves nothing.
	Witness string
}

// Contents is what samples from all over a disk showed. The zero value means that none were read.
type Contents struct {
	Kind ContentsKind
	// Digest changes when any sample does. It is the same for all blank disks and empty directories.
	Digest string
	// Hashes has one for each sample that is not blank, in order of offset. Each covers the sample's offset too.
	Hashes []uint32
}

// ContentsKind sums up a disk's samples.
type ContentsKind int

// The kinds of contents.
const (
	Unread ContentsKind = iota
	// Blank is a device that reads as a new or zeroed one does, or an empty directory.
	Blank
	// EmptyFilesystem is a device with a filesystem in which there is no file.
	EmptyFilesystem
	Written
)

// BlankDigest is the Digest of Blank contents.
const BlankDigest = volumekeys.BlankContents

// Pending reports whether the first probe is still awaited.
func (d *Disk) Pending() bool { return d.Probe.At.IsZero() }

// Probed reports whether the latest probe succeeded.
func (d *Disk) Probed() bool { return !d.Pending() && d.Probe.Error == "" }

// BestID is the disk's best link in /dev/disk/by-id, or empty.
func (d *Disk) BestID() string { return cmp.Or(d.IDLinks...) }

// BestLink is the most stable path to the disk.
func (d *Disk) BestLink() string { return cmp.Or(d.BestID(), d.Path) }

// Filesystem is the first signature that is not a partition table.
func (d *Disk) Filesystem() signature.Signature {
	for _, s := range d.Probe.Signatures {
		if !s.Table {
			return s
		}
	}
	return signature.Signature{}
}
