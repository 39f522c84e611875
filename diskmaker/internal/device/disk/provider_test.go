package disk

import (
	"strings"
	"testing"
)

func describeFixture(t *testing.T, path string, attributes ...string) Disk {
	t.Helper()
	h, name := fixture(t, path, attributes...)
	d, err := h.Describe(name)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestCloudVolumesOnSCSI(t *testing.T) {
	const virtio, vmbus, target = "pci0000:00/0000:00:05.0/virtio2", "LNXSYSTM:00/VMBUS:00/", "/host1/target1:0:0/1:0:0:1/block/sdb"
	for _, c := range []struct{ adapter, vendor, model, want string }{
		{virtio, "DO", "Volume", "DigitalOcean"},
		{virtio, "HC", "Volume", "Hetzner"},
		{virtio, "Linode", "Volume", "Linode"},
		{virtio, "ORACLE", "BlockVolume", "Oracle"},
		{virtio, "SCW", "sbs", "Scaleway"},
		{vmbus + "f8b3781b-1e82-4818-a1c3-63d806ec15bb", "Msft", "Virtual Disk", "Azure"},
		{virtio, "Google", "PersistentDisk", "Google"},
		// These are local: Azure's temporary disk, a RAID controller's disk, and Google's local SSD.
		{vmbus + "f8b3781a-1e82-4818-a1c3-63d806ec15bb", "Msft", "Virtual Disk", ""},
		{virtio, "LSI", "Volume", ""},
		{virtio, "Google", "EphemeralDisk", ""},
	} {
		got := describeFixture(t, c.adapter+target, "device/vendor="+c.vendor+"    ", "device/model="+c.model+"    ").Provider
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s %s on %s is served by %q, want %q", c.vendor, c.model, c.adapter, got, c.want)
		}
	}
}

func TestCloudVolumesOnNVMe(t *testing.T) {
	for model, want := range map[string]string{
		"MSFT NVMe Accelerator v1.0": "Azure managed disks", "Microsoft NVMe Direct Disk": "", "Microsoft NVMe Direct Disk v2": "",
		// The name of Google's network disks starts with that of its local ones.
		"nvme_card-pd": "Google Persistent Disk", "nvme_card": "", "nvme_card0": "", "nvme_card11": "",
	} {
		if got := describeFixture(t, "pci0000:00/0000:00:04.0/nvme/nvme0/nvme0n1", "device/model="+model+"    ").Provider; got != want {
			t.Errorf("%s is served by %q, want %q", model, got, want)
		}
	}
}

func TestInnerDevices(t *testing.T) {
	lv := "dm/uuid=LVM-" + strings.Repeat("a", 64)
	for _, c := range []struct {
		path, attribute string
		inner           bool
	}{
		{"virtual/block/dm-0", lv, false},
		{"virtual/block/dm-0", lv + "-tpool", true},
		{"virtual/block/dm-0", lv + "-cow", true},
		{"platform/mmc0/block/mmcblk0", "ro=0", false},
		{"platform/mmc0/block/mmcblk0boot1", "ro=0", true},
		{"platform/spi0/mtd/mtd0/mtdblock0", "ro=0", true},
	} {
		if d := describeFixture(t, c.path, c.attribute); (d.Inner() != "") != c.inner {
			t.Errorf("%s with %s is %q", c.path, c.attribute, d.Inner())
		}
	}
}

func TestLocation(t *testing.T) {
	const root = "../../../../../../"
	for want, d := range map[string]Disk{
		"slot 7, 0000:3b:00.0/ns1": describeFixture(t, "pci0000:3a/0000:3b:00.0/nvme/nvme0/nvme0n1", "nsid=1", root+"bus/pci/slots/7/address=0000:3b:00"),
		"0000:5e:00.0":             describeFixture(t, "virtual/nvme-subsystem/nvme-subsys0/nvme0n1", "device/nvme0/address=0000:5e:00.0"),
		"enclosure Slot 04, 0000:18:00.0/target:0:4/:0:4:0": describeFixture(t,
			"pci0000:17/0000:17:00.0/0000:18:00.0/host0/target0:0:4/0:0:4:0/block/sde", "device/enclosure_device:Slot 04="),
	} {
		if d.Location != want {
			t.Errorf("got %q, want %q", d.Location, want)
		}
	}
}

func TestWhichDisksAreVirtual(t *testing.T) {
	const scsi = "/host1/target1:0:0/1:0:0:1/block/sdb"
	const virtio, pci = "pci0000:00/0000:00:05.0/virtio2", "pci0000:00/0000:00:05.0"
	for _, c := range []struct {
		path, vendor, model string
		want                bool
	}{
		{virtio + "/block/vdb", "0x1af4", "", true},
		{virtio + scsi, "QEMU", "QEMU HARDDISK", true},
		{virtio + scsi, "Any", "Cloud", true},
		{pci + scsi, "VMware", "Virtual disk", true},
		{pci + scsi, "ATA", "QEMU HARDDISK", true},
		{"vbd-51728/block/xvdb", "", "", true},
		{pci + "/nvme/nvme0/nvme0n1", "", "VMware Virtual NVMe Disk", true},
		{pci + "/nvme/nvme0/nvme0n1", "", "Amazon EC2 NVMe Instance Storage", false},
		{virtio + scsi, "Google", "EphemeralDisk", false},
		{pci + scsi, "ATA", "Samsung SSD 870", false},
	} {
		if got := describeFixture(t, c.path, "device/vendor="+c.vendor, "device/model="+c.model).Virtual; got != c.want {
			t.Errorf("%s %s at %s: virtual is %t", c.vendor, c.model, c.path, got)
		}
	}
}
