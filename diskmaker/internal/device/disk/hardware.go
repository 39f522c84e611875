package disk

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/health"
	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/device/timeout"
)

// serialReads are the one kind of sysfs read that goes to the device: virtio asks it every time.
var serialReads timeout.Calls

func (d *Disk) describeHardware(dir SysDir) error {
	d.Rotational, d.Removable = dir.flag("queue/rotational"), dir.flag("removable")
	d.Provider, d.Zoned = provider(dir), dir.text("queue/zoned") == "host-managed"
	name, id := dir.name(), &d.Identity
	switch {
	case strings.HasPrefix(name, "loop"):
		d.Type = Loop
		id.BackingFile = strings.TrimSuffix(dir.text("loop/backing_file"), " (deleted)")
		id.Start = dir.number("loop/offset")
	case strings.HasPrefix(name, "dm-"):
		id.WWID, d.Suspended = dir.text("dm/uuid"), dir.flag("dm/suspended")
		d.Type = mappedType(id.WWID)
		if d.Type == Multipath {
			id.Shape = identity.Multipath
		}
		// kpartx names a partition's mapping after its number.
		_, _ = fmt.Sscanf(id.WWID, "part%d-", &d.PartNumber)
	case strings.HasPrefix(name, "md"):
		d.Type, id.WWID = Type(cmp.Or(dir.text("md/level"), "md")), dir.text("md/uuid")
	case strings.HasPrefix(name, "zram"), strings.HasPrefix(name, "ram"):
		d.Type = RAM
	default:
		return d.describeDrive(dir)
	}
	return nil
}

func (d *Disk) describeDrive(dir SysDir) error {
	const scsiROM, vpdHeader = "5", 4
	d.Type = Whole
	if dir.text("device/type") == scsiROM {
		d.Type = ROM
	}
	d.Model, d.Vendor = cmp.Or(ataModel(dir.Raw("device/vpd_pg89")), dir.text("device/model")), dir.text("device/vendor")
	d.Virtual = d.virtual(dir)
	serial, answered := serialReads.Do(string(dir), 2*time.Second, func() string { return dir.text("serial") })
	if !answered {
		return fmt.Errorf("%s does not answer when asked for its serial number", d.Path)
	}
	d.Serial = cmp.Or(serial, dir.text("device/serial"))
	if page := dir.Raw("device/vpd_pg80"); d.Serial == "" && len(page) > vpdHeader {
		d.Serial = printable(page[vpdHeader:])
	}
	d.Identity.WWID = wwid(dir)
	d.Identity.Serial = d.Serial
	// An NVMe controller's namespaces share its serial.
	if namespace := dir.text("nsid"); d.Serial != "" && namespace != "" {
		d.Identity.Serial += "/" + namespace
	}
	return nil
}

// protocol leaves out network volumes, whose provider looks after the disks.
func (d *Disk) protocol() health.Protocol {
	switch {
	case d.Type != Whole || d.Provider != "":
		return ""
	case strings.HasPrefix(d.Name, "nvme"):
		return health.NVMe
	case d.Vendor == "ATA":
		return health.ATA
	case strings.HasPrefix(d.Name, "sd") && !d.Removable:
		return health.SCSI
	}
	return ""
}

func wwid(dir SysDir) string { return cmp.Or(dir.text("wwid"), dir.text("device/wwid")) }

// mappedType reads the prefix that each user of the device mapper puts on its uuids.
func mappedType(uuid string) Type {
	switch prefix, _, _ := strings.Cut(uuid, "-"); {
	case prefix == "mpath":
		return Multipath
	case prefix == "LVM":
		return LVM
	case prefix == "CRYPT":
		return Crypt
	case strings.HasPrefix(prefix, "part"):
		return Partition
	default:
		return Mapped
	}
}

// ataModel reads a SATA disk's whole model, of which device/model has only 16 characters.
// The page has the answer to IDENTIFY DEVICE, whose text has each pair of bytes swapped.
func ataModel(page string) string {
	const from, length = 60 + 2*27, 40
	if len(page) < from+length {
		return ""
	}
	model := make([]byte, length)
	for i := range model {
		model[i] = page[from+(i^1)]
	}
	return printable(string(model))
}
