package disk

import (
	"slices"
	"strings"
)

// hypervisors has the words, in lower case, by which a vendor or model shows a disk on an emulated controller.
var hypervisors = []string{"qemu", "vmware", "msft virtual", "nutanix", "vbox", "bhyve"}

// virtual reports whether a hypervisor presents the disk in a form that it also gives to the volumes that it attaches.
func (d *Disk) virtual(dir SysDir) bool {
	// Google's local SSDs are on virtio too, under a model of their own.
	if d.Model == "EphemeralDisk" {
		return false
	}
	described := strings.ToLower(d.Vendor + " " + d.Model)
	return strings.Contains(string(dir), "/virtio") || strings.HasPrefix(dir.name(), "xvd") ||
		slices.ContainsFunc(hypervisors, func(word string) bool { return strings.Contains(described, word) })
}
