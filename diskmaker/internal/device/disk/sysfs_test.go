package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
)

// fixture lays out one device as sysfs does. Each attribute is NAME=VALUE.
func fixture(t *testing.T, devicePath string, attributes ...string) (Host, string) {
	t.Helper()
	h, name := Host{Sys: t.TempDir(), Boot: "boot"}, filepath.Base(devicePath)
	for _, attribute := range append([]string{"dev=8:16", "size=2048", "diskseq=7"}, attributes...) {
		file, value, _ := strings.Cut(attribute, "=")
		path := filepath.Join(h.Sys, "devices", devicePath, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(value+"\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	class := filepath.Join(h.Sys, "class/block")
	if err := errors.Join(os.MkdirAll(class, 0o700), os.Symlink("../../devices/"+devicePath, filepath.Join(class, name))); err != nil {
		t.Fatal(err)
	}
	return h, name
}

func TestDescribe(t *testing.T) {
	const scsi = "pci0000:00/host0/target0:0:1/0:0:1:0/block/sdb"
	for name, c := range map[string]struct {
		path       string
		attributes []string
		want       Disk
	}{
		"a SATA disk with partitions": {
			scsi,
			[]string{
				"device/model=ST4000NM0035    ", "device/vendor=ATA     ", "device/wwid=naa.5000c500a1b2c3d4", "device/type=0",
				"device/vpd_pg80=\x00\x80\x00\x0a  ZC1ABCDE", "queue/rotational=1", "sdb1/partition=1",
			},
			Disk{
				Type: Whole, Model: "ST4000NM0035", Vendor: "ATA", Serial: "ZC1ABCDE", Rotational: true, Partitions: []string{"sdb1"},
				Identity: identity.Identity{WWID: "naa.5000c500a1b2c3d4", Serial: "ZC1ABCDE", Scope: identity.World},
			},
		},
		"a partition has its disk's hardware": {
			scsi + "/sdb2",
			[]string{"partition=2", "start=4096", "../diskseq=7", "../device/wwid=naa.1", "../device/model=Big", "../removable=1", "holders/dm-0="},
			Disk{
				Type: Partition, PartNumber: 2, Removable: true, Beneath: []string{"sdb"}, Holders: []string{"dm-0"},
				Identity: identity.Identity{Shape: identity.Partition, WWID: "naa.1", Start: 4096 * 512},
			},
		},
		"a SATA disk's model is not cut short": {
			scsi, []string{"device/model=INTEL SSDSC2KB48", "device/vpd_pg89=" + strings.Repeat(".", 114) + "NIET LSSSD2CBK84G0 8" + strings.Repeat(" ", 20)},
			Disk{Type: Whole, Model: "INTEL SSDSC2KB480G8"},
		},
		"a logical volume on EBS": {
			"virtual/block/dm-0", []string{"dm/uuid=LVM-abc", "slaves/nvme1n1/device/model=Amazon Elastic Block Store"},
			Disk{Type: LVM, Provider: "Amazon EBS", Beneath: []string{"nvme1n1"}, Identity: identity.Identity{WWID: "LVM-abc"}},
		},
		"an NVMe namespace is told from its siblings": {
			"pci0000:00/nvme/nvme0/nvme0n2",
			[]string{"wwid=eui.0025", "nsid=2", "device/serial=S4EW ", "device/model=Amazon EC2 NVMe Instance Storage"},
			Disk{Type: Whole, Model: "Amazon EC2 NVMe Instance Storage", Serial: "S4EW", Identity: identity.Identity{WWID: "eui.0025", Serial: "S4EW/2"}},
		},
		"EBS looks like local NVMe": {
			"pci0000:00/nvme/nvme1/nvme1n1", []string{"device/model=Amazon Elastic Block Store              "},
			Disk{Type: Whole, Model: "Amazon Elastic Block Store", Provider: "Amazon EBS"},
		},
		"NVMe over TCP behind native multipath": {
			"virtual/nvme-subsystem/nvme-subsys1/nvme1n1", []string{"device/nvme1/transport=tcp"},
			Disk{Type: Whole, Provider: "NVMe over Fabrics"},
		},
		"local NVMe behind native multipath": {
			"virtual/nvme-subsystem/nvme-subsys0/nvme0n1", []string{"device/nvme0/transport=pcie"}, Disk{Type: Whole},
		},
		"iSCSI":                                 {"platform/host3/session1/target3:0:0/3:0:0:1/block/sdc", nil, Disk{Type: Whole, Provider: "iSCSI"}},
		"rbd":                                   {"rbd/0/block/rbd0", []string{"ro=1"}, Disk{Type: Whole, ReadOnly: true, Provider: "Ceph RBD"}},
		"virtio with no serial has no identity": {"pci0000:00/virtio2/block/vdb", []string{"serial="}, Disk{Type: Whole, Virtual: true}},
		"a serial that is not text": {
			"pci0000:00/virtio2/block/vdb", []string{"serial=ab\xff\x00"}, Disk{Type: Whole, Serial: "ab?", Virtual: true, Identity: identity.Identity{Serial: "ab?"}},
		},
		"multipath": {
			"virtual/block/dm-3", []string{"dm/uuid=mpath-3600a", "dm/suspended=1", "slaves/sdb=", "slaves/sdc="},
			Disk{Type: Multipath, Suspended: true, Beneath: []string{"sdb", "sdc"}, Identity: identity.Identity{Shape: identity.Multipath, WWID: "mpath-3600a"}},
		},
		"a partition of a multipath device": {
			"virtual/block/dm-4", []string{"dm/uuid=part1-mpath-3600a", "slaves/dm-3="},
			Disk{Type: Partition, PartNumber: 1, Beneath: []string{"dm-3"}, Identity: identity.Identity{WWID: "part1-mpath-3600a"}},
		},
		"LVM":   {"virtual/block/dm-0", []string{"dm/uuid=LVM-abc"}, Disk{Type: LVM, Identity: identity.Identity{WWID: "LVM-abc"}}},
		"RAID":  {"virtual/block/md0", []string{"md/uuid=1-2", "md/level=raid0"}, Disk{Type: "raid0", Identity: identity.Identity{WWID: "1-2"}}},
		"zoned": {scsi, []string{"queue/zoned=host-managed"}, Disk{Type: Whole, Zoned: true}},
		"DVD":   {"pci0000:00/host1/block/sr0", []string{"device/type=5"}, Disk{Type: ROM}},
		"zram":  {"virtual/block/zram0", nil, Disk{Type: RAM}},
	} {
		t.Run(name, func(t *testing.T) {
			h, device := fixture(t, c.path, c.attributes...)
			got, err := h.Describe(device)
			if err != nil {
				t.Fatal(err)
			}
			want := c.want
			want.Size, want.Identity.Size, want.Identity.Boot, want.Identity.Attachment = 1<<20, 1<<20, "boot", "seq:7"
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Disk{}, "Name", "Path", "Number", "Location", "Protocol", "Identity.Bus")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestADeviceWithoutMediaOrAFileIsAbsent(t *testing.T) {
	h, name := fixture(t, "virtual/block/loop0", "size=0")
	if _, err := h.Describe(name); !errors.Is(err, ErrAbsent) {
		t.Errorf("an empty device gave %v", err)
	}
	h, name = fixture(t, "virtual/block/vda")
	h.Dev = t.TempDir()
	if _, err := h.Present(name); !errors.Is(err, ErrAbsent) {
		t.Errorf("a device with no file gave %v", err)
	}
}
