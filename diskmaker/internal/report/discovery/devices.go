// Package discovery publishes a node's LocalVolumeDiscoveryResult.
package discovery

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	local "nodekit.dev/nodekit/operator/api/v1alpha1"
)

// resultName is the name that the replaced operator gives a node's result.
func resultName(node string) string {
	return fit("discovery-result-", node, validation.DNS1123SubdomainMaxLength)
}

// fit puts a node's name after a prefix, or its hash where the name would be too long.
func fit(prefix, node string, longest int) string {
	if len(prefix+node) <= longest {
		return prefix + node
	}
	sum := sha256.Sum256([]byte(node))
	return prefix + hex.EncodeToString(sum[:16])
}

// devices describes the disks. verdicts has the storage agent's, by path, if one runs on the node.
func devices(disks []*disk.Disk, verdicts map[string]report.Verdict) []local.DiscoveredDevice {
	all, unfit := []local.DiscoveredDevice{}, plan.UnfitAmong(disks)
	for _, d := range disks {
		// A loop over a block device is kubelet's, and comes and goes with a pod.
		if d.Pending() || d.MapsDevice || d.Type == disk.ROM || d.Type == disk.RAM {
			continue
		}
		device := local.DiscoveredDevice{
			Path: d.Path, Model: d.Model, Vendor: d.Vendor, Serial: d.Serial, Size: d.Size, FSType: d.Filesystem().Type,
			Type: local.DiscoveredDeviceType(d.Type), Property: local.NonRotational, DeviceID: d.BestID(),
		}
		if d.Rotational {
			device.Property = local.Rotational
		}
		reasons := slices.Concat(unfit(d), plan.SignsOfOtherOwner(d))
		verdict, judged := verdicts[d.Path]
		switch {
		case !d.Probed():
			device.Status.State = local.Unknown
		case len(reasons) > 0 || verdict.PersistentVolume != "" || slices.ContainsFunc(verdict.Reasons, belongsToVolume):
			device.Status.State = local.NotAvailable
		default:
			device.Status.State = local.Available
		}
		if !judged {
			verdict.Reasons = slices.Concat(reasons, []report.Reason{plan.NotSelected})
		} else if verdict.PersistentVolume == "" && slices.Contains(verdict.Reasons, plan.NotSelected) {
			verdict.Reasons = slices.Concat(plan.SignsOfOtherOwner(d), verdict.Reasons)
		}
		device.Verdict = &verdict
		all = append(all, device)
	}
	return all
}

// belongsToVolume reports whether a reason means that the disk belongs to a volume.
func belongsToVolume(r report.Reason) bool {
	return slices.Contains([]report.ReasonCode{
		report.ReasonHeld, report.ReasonPreparing, report.ReasonOverlapsVolume, report.ReasonMayBeVolume, report.ReasonCleanFailed,
		report.ReasonUsedElsewhere, report.ReasonForgotten,
	}, r.Code)
}
