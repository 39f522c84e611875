package localvolume

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// csiPrefix begins the name of a CSI volume in a Node's status. The driver and the handle follow, with a caret between them.
const csiPrefix = "kubernetes.io/csi/"

// These match kubelet's mount points, under whichever root it has: a filesystem that is staged or published, and a raw block device that is mapped.
var (
	csiFilesystem = regexp.MustCompile(`^(.*/kubernetes\.io/csi/.+)/globalmount$|^(.*/kubernetes\.io~csi/[^/]+)/mount$`)
	csiBlock      = regexp.MustCompile(`^(.*/kubernetes\.io/csi/volumeDevices/[^/]+)/dev/[^/]+$`)
)

// csi says which volumes CSI drivers have on the node. Only Select calls it.
func (s *Source) csi(node *corev1.Node) plan.CSI {
	watched := s.node.Err() == nil
	volumes := s.csiHistory.update(node, watched, time.Now())
	if len(volumes) == 0 {
		return plan.CSI{Unknown: !watched}
	}
	mounted := s.mountedCSIVolumes()
	for i, v := range volumes {
		volumes[i].Mounted = slices.Contains(mounted, v.Driver+"^"+v.Handle)
	}
	return plan.CSI{Volumes: volumes, Unknown: !watched}
}

// csiHistory remembers when the Node began to list each volume, and when it stopped.
type csiHistory struct {
	volumes map[corev1.UniqueVolumeName]plan.CSIVolume
	// watchedSince is zero while the Node's watch is down.
	watchedSince time.Time
}

func (h *csiHistory) update(node *corev1.Node, watched bool, now time.Time) (all []plan.CSIVolume) {
	if !watched {
		h.watchedSince = time.Time{}
	} else if h.watchedSince.IsZero() {
		h.watchedSince = now
	}
	// Kubelet lists a volume as in use once a pod needs it, which is before it is attached.
	listed := slices.Clone(node.Status.VolumesInUse)
	for _, attached := range node.Status.VolumesAttached {
		listed = append(listed, attached.Name)
	}
	next := map[corev1.UniqueVolumeName]plan.CSIVolume{}
	for name, v := range h.volumes {
		if v.Until.IsZero() {
			v.Until = now.Add(plan.AttachLag)
		}
		if now.Before(v.Until) {
			next[name] = v
		}
	}
	for _, name := range listed {
		id, isCSI := strings.CutPrefix(string(name), csiPrefix)
		if !isCSI {
			continue
		}
		v, known := next[name]
		v.Driver, v.Handle, _ = strings.Cut(id, "^")
		v.Until = time.Time{}
		// Just after an outage, the Node may come to list a volume that was attached long before.
		if !known && watched && now.Sub(h.watchedSince) > plan.AttachLag {
			v.Since = now
		}
		next[name] = v
	}
	h.volumes = next
	for _, name := range slices.Sorted(maps.Keys(next)) {
		all = append(all, next[name])
	}
	return all
}

// mountedCSIVolumes returns the driver and handle of each volume that kubelet has mounted. It reads a mount's file once.
func (s *Source) mountedCSIVolumes() []string {
	byPoint := map[string]string{}
	for _, point := range s.MountPoints() {
		file := volumeDataFile(point)
		if file == "" {
			continue
		}
		id := s.csiMounts[point]
		if id == "" {
			id, _ = s.lookups.Do(file, time.Second, func() string { return readVolumeData(filepath.Join(s.Host.Proc, "1/root", file)) })
		}
		byPoint[point] = id
	}
	s.csiMounts = byPoint
	return slices.Collect(maps.Values(byPoint))
}

// volumeDataFile is where kubelet notes which CSI volume it has at a mount point. It is empty for any other mount.
func volumeDataFile(point string) string {
	if !strings.Contains(point, "csi/") {
		return ""
	}
	if match := csiFilesystem.FindStringSubmatch(point); match != nil {
		return match[1] + match[2] + "/vol_data.json"
	}
	if match := csiBlock.FindStringSubmatch(point); match != nil {
		return match[1] + "/data/vol_data.json"
	}
	return ""
}

// readVolumeData returns nothing for a file that can't be read, so its volume counts as not mounted.
func readVolumeData(path string) string {
	var data struct {
		Driver string `json:"driverName"`
		Handle string `json:"volumeHandle"`
	}
	content, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(content, &data) != nil {
		return ""
	}
	return data.Driver + "^" + data.Handle
}
