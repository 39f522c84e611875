package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// These queries read the Nodes, PVs and reports that bear on a few nodes or volumes. What the snapshot then says
// of those is what the whole cluster would say. What it says of any other may be wrong, and must not be shown.

// WantStorageOf asks for the named nodes' Nodes, reports and PVs. A name need not have a Node.
func (s *Snapshot) WantStorageOf(names []string) Query {
	return func(ctx context.Context, c *Cluster) {
		s.Nodes.WantNamed(names)(ctx, c)
		// Another Node may have one of the names as its hostname, and then the PVs are that one's.
		s.WantHosts(s.hostnames(names))(ctx, c)
		s.WantNodeStorage(names)(ctx, c)
		// A machine that has joined again under another name reports the PVs of its old one.
		reported := s.ReportedVolumes()
		var unreported []string
		for i := range s.Volumes.Items {
			if pv := &s.Volumes.Items[i]; MadeByOperator(pv) && !slices.Contains(reported, pv.Name) {
				unreported = append(unreported, pv.Name)
			}
		}
		s.wantReportsOf(unreported)(ctx, c)
	}
}

// WantNodeStorage asks for the reports and PVs of nodes whose Nodes have been read.
func (s *Snapshot) WantNodeStorage(names []string) Query {
	return func(ctx context.Context, c *Cluster) {
		c.Load(ctx, s.Reports.WantNamed(names), s.WantVolumesOn(s.hostnames(names)))
		read := s.Volumes.ByName()
		s.Volumes.WantNamed(slices.DeleteFunc(s.ReportedVolumes(), func(name string) bool { return read[name] != nil }))(ctx, c)
	}
}

// hostnames returns the names, and the hostname labels of their Nodes. A PV's affinity may have either.
func (s *Snapshot) hostnames(names []string) []string {
	hostnames := slices.Clone(names)
	for _, node := range s.Nodes.Items {
		if hostname := node.Labels[corev1.LabelHostname]; hostname != "" && slices.Contains(names, node.Name) {
			hostnames = append(hostnames, hostname)
		}
	}
	return distinct(hostnames)
}

// WantHosts asks for the Nodes that have one of the hostnames, as their label or as their name.
func (s *Snapshot) WantHosts(hostnames []string) Query {
	read := s.Nodes.ByName()
	unread := slices.DeleteFunc(slices.Clone(hostnames), func(name string) bool { return read[name] != nil })
	return s.Nodes.wantAny(append(fieldFilters(metav1.ObjectNameField, unread), labelFilters(corev1.LabelHostname, hostnames)...))
}

// WantVolumesOn asks for the PVs that are tied to the hostnames. No selector reads a PV's affinity, so it goes by the
// labels that agents and the operator set. A PV with no hostname label may be any node's, so all of those are looked at.
func (s *Snapshot) WantVolumesOn(hostnames []string) Query {
	filters := append(labelFilters(corev1.LabelHostname, hostnames), lacksLabel(corev1.LabelHostname))
	for _, hostname := range hostnames {
		filters = append(filters, client.HasLabels{volumekeys.HostLabel(hostname)})
	}
	return func(ctx context.Context, c *Cluster) {
		s.Volumes.wantAny(filters)(ctx, c)
		s.Volumes.Items = slices.DeleteFunc(s.Volumes.Items, func(pv corev1.PersistentVolume) bool { return !slices.Contains(hostnames, hostOf(&pv)) })
	}
}

// WantVolumes asks for the named volumes' PVs, for every report that lists one of them, and for their Nodes.
func (s *Snapshot) WantVolumes(names []string) Query {
	return func(ctx context.Context, c *Cluster) {
		c.Load(ctx, s.Volumes.WantNamed(names), s.wantReportsOf(names))
		var hosts []string
		for i := range s.Volumes.Items {
			hosts = append(hosts, hostOf(&s.Volumes.Items[i]))
		}
		s.WantHosts(append(hosts, s.Reports.Names()...))(ctx, c)
	}
}

// wantReportsOf adds the reports that list any of the volumes. One that has no labels for its volumes has to be read to tell.
func (s *Snapshot) wantReportsOf(volumes []string) Query {
	var filters []client.ListOption
	for _, name := range distinct(volumes) {
		if name != "" {
			filters = append(filters, client.HasLabels{volumekeys.VolumeLabel(name)})
		}
	}
	if len(filters) > 0 {
		filters = append(filters, lacksLabel(volumekeys.VolumesLabelledLabel))
	}
	return func(ctx context.Context, c *Cluster) {
		earlier := s.Reports.Names()
		s.Reports.wantAny(filters)(ctx, c)
		s.Reports.Items = slices.DeleteFunc(s.Reports.Items, func(r report.NodeStorage) bool {
			return !slices.Contains(earlier, r.Name) && !slices.ContainsFunc(r.Status.Volumes, func(v report.Volume) bool { return slices.Contains(volumes, v.Name) })
		})
	}
}

// ReportedVolumes names the volumes in the agents' reports.
func (s *Snapshot) ReportedVolumes() (names []string) {
	for _, r := range s.Reports.Items {
		for _, v := range r.Status.Volumes {
			names = append(names, v.Name)
		}
	}
	return names
}

// MadeByOperator tells whether a PV was made under the operator, whose agents keep a report.
func MadeByOperator(pv *corev1.PersistentVolume) bool {
	return pv.Labels[volumekeys.OwnerNamespaceLabel] != "" || pv.Labels[volumekeys.LocalVolumeNamespaceLabel] != ""
}
