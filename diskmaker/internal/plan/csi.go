package plan

import (
	"path"
	"slices"
	"strings"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// AttachLag is how far a Node's status may be from its disks. A disk arrives before its volume is listed as
// attached, and Kubernetes stops listing a volume before it detaches it, which it gives two minutes.
const AttachLag = 3 * time.Minute

// shortestCut is the least of a handle, in letters and digits, that is evidence. Virtio's 20 bytes keep 17 digits of a UUID.
const shortestCut = 16

// CSI is what the Node says of the volumes that CSI drivers attach to it.
type CSI struct {
	Volumes []CSIVolume
	// Unknown means that the Node can't be watched, so there may be more.
	Unknown bool
}

// CSIVolume is a volume that is attached to the node, or is about to be, or was a moment ago.
type CSIVolume struct {
	Driver, Handle string
	// Since is when the Node began to list it, or zero if the agent didn't see that happen.
	Since time.Time
	// Until is when it stops counting, or zero while the Node lists it.
	Until time.Time
	// Mounted means that kubelet has mounted or mapped it. Its disk, if it has one, then shows as in use.
	Mounted bool
}

func (v *CSIVolume) String() string { return "volume " + v.Handle + " of the CSI driver " + v.Driver }

// csiDisks is what is known of the CSI volumes' disks.
type csiDisks struct {
	named map[*disk.Disk]*CSIVolume
	// unlocated has the volumes that name no disk and are not mounted. vSphere's and KubeVirt's
	// drivers, for example, give a disk an id that has nothing to do with the volume's handle.
	unlocated []*CSIVolume
}

func locateCSIVolumes(e *evidence) csiDisks {
	if len(e.CSI.Volumes) == 0 {
		return csiDisks{}
	}
	found := csiDisks{named: map[*disk.Disk]*CSIVolume{}}
	ids := make([]diskIDs, len(e.Disks))
	for i, d := range e.Disks {
		ids[i] = idsOf(d)
	}
	for i := range e.CSI.Volumes {
		v := &e.CSI.Volumes[i]
		if !v.Until.IsZero() && e.due(v.Until) {
			continue
		}
		handle, located := alphanumeric(path.Base(v.Handle)), v.Mounted
		for j, d := range e.Disks {
			if ids[j].madeFrom(handle) {
				found.named[d], located = v, true
			}
		}
		if !located {
			found.unlocated = append(found.unlocated, v)
		}
	}
	return found
}

// diskIDs has a disk's serial, and all of its ids, without the case and punctuation in which hypervisors differ.
type diskIDs struct {
	serial string
	all    []string
}

func idsOf(d *disk.Disk) diskIDs {
	ids := diskIDs{serial: alphanumeric(d.Serial)}
	ids.all = []string{ids.serial, alphanumeric(d.Identity.WWID)}
	for _, link := range d.IDLinks {
		ids.all = append(ids.all, alphanumeric(path.Base(link)))
	}
	return ids
}

// madeFrom reports whether an id ends with the handle, or with as much of it as fitted.
// A shared beginning is not enough, since all the volumes of one array have that.
func (ids diskIDs) madeFrom(handle string) bool {
	if len(handle) < shortestCut {
		return handle != "" && handle == ids.serial
	}
	return slices.ContainsFunc(ids.all, func(id string) bool {
		at := strings.Index(id, handle[:shortestCut])
		return at >= 0 && strings.HasPrefix(handle, id[at:])
	})
}

func alphanumeric(s string) string {
	return strings.Map(func(r rune) rune {
		if ('0' <= r && r <= '9') || ('a' <= r && r <= 'z') {
			return r
		}
		return -1
	}, strings.ToLower(s))
}

// attachedByCSI refuses a disk that a CSI volume names. No selector may offer or clean such a disk.
func attachedByCSI(e *evidence, d *disk.Disk) []report.Reason {
	if v := e.csi.named[d]; v != nil {
		return []report.Reason{reason(report.ReasonCSIVolume, "it is %s", v)}
	}
	return nil
}

// maybeAttachedByCSI keeps a Set from taking a disk that could be an unlocated volume's. Local hardware
// can't be, and neither can a disk that is in use or that was here long before the volume.
func maybeAttachedByCSI(e *evidence, d *disk.Disk) []report.Reason {
	attachable := d.Virtual || d.Provider != "" || d.Type == disk.Multipath
	if !attachable || e.csi.named[d] != nil || len(inUse(d)) > 0 {
		return nil
	}
	const remedy = "To take it now, name it in a LocalVolume"
	for _, v := range e.csi.unlocated {
		if d.Arrived.Add(AttachLag).After(v.Since) {
			return []report.Reason{reason(report.ReasonCSIVolume, "it may be %s, and waits until that is mounted or detached. %s", v, remedy)}
		}
	}
	if e.CSI.Unknown {
		return []report.Reason{reason(report.ReasonCSIVolume, "it may be a CSI driver's volume, and waits until the agent can watch its Node. %s", remedy)}
	}
	return nil
}
