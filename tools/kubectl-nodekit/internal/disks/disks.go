// Package disks joins the agents' reports with the PVs, into one row for each disk.
package disks

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
)

// State is what a disk is used for.
type State string

// The states.
const (
	Unused   State = "Unused"
	Pending  State = "Pending"
	Free     State = "Free"
	InUse    State = "InUse"
	Released State = "Released"
	Cleaning State = "Cleaning"
	Held     State = "Held"
	// Missing is a volume whose disk its agent can't find. Nothing is done to it until the disk returns.
	Missing State = "Missing"
	// Lost is on a Node that no longer exists, or has been marked lost by the operator.
	Lost State = "Lost"
)

// Disk is a block device, or a volume whose device is missing or unreported.
type Disk struct {
	Node string `json:"node"`
	// Device is empty while a volume's disk is missing. If no agent reports on the volume, it is the PV's path.
	Device    string `json:"device,omitempty"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
	State     State  `json:"state"`
	// Health and Hardware are known only from an agent's report.
	Health   report.Health   `json:"health,omitzero"`
	Hardware report.Hardware `json:"hardware,omitzero"`
	// Volume is the name that its PV has, had or will have.
	Volume string `json:"volume,omitempty"`
	Class  string `json:"storageClass,omitempty"`
	// Claim is NAMESPACE/NAME. A Released PV still names its last, and so may the report of a held volume.
	Claim string `json:"claim,omitempty"`
	// Reasons say why it is unused, or what is wrong with its volume.
	Reasons  []report.Reason  `json:"reasons,omitempty"`
	Progress *report.Progress `json:"progress,omitempty"`
	// Hold is the code that a decision about the volume, or the unused disk, must quote.
	Hold string `json:"hold,omitempty"`
	// Stale is set if the agent is down, or has not reported since the node last booted. Staleness says which.
	Stale     bool              `json:"stale,omitempty"`
	Staleness cluster.Staleness `json:"-"`

	// PV is nil if there is none, or if it could not be read.
	PV *corev1.PersistentVolume `json:"-"`
	// CleanDue is set if the agent cleans the disk, or will once it is no longer Missing.
	CleanDue bool `json:"-"`
	// Reported is set if a NodeStorage has the disk.
	Reported bool `json:"-"`
	// Tenant is the claim whose data a held volume has, if the agent's report names one.
	Tenant *report.Tenant `json:"-"`
}

// HasProblem tells whether the disk has a volume with a problem.
func (d *Disk) HasProblem() bool {
	return d.Volume != "" && len(d.Reasons) > 0 && d.Reasons[0].IsFault()
}

// Delayed tells whether cleanAfter keeps the data of the volume's deleted claim.
func (d *Disk) Delayed() bool {
	return d.State == Released && len(d.Reasons) > 0 && d.Reasons[0].Code == report.ReasonCleanDelayed
}

// Blocked tells whether a volume's problem keeps the volume from being used. A disk with no serial number serves all the same.
func (d *Disk) Blocked() bool {
	return d.HasProblem() && (d.Reasons[0].Code != report.ReasonNoStableIdentity || d.Hold != "")
}

func (d *Disk) setStaleness(why cluster.Staleness) { d.Stale, d.Staleness = why != "", why }

// noteMissing keeps a volume whose disk is gone from being shown as in use, or as being cleaned.
func (d *Disk) noteMissing() {
	gone := []report.ReasonCode{report.ReasonDiskMissing, report.ReasonDifferentDisk, report.ReasonDisksReplaced}
	if d.HasProblem() && (d.Device == "" || slices.Contains(gone, d.Reasons[0].Code)) && d.State != Held && d.State != Lost {
		d.State = Missing
	}
}

// AwaitsDecision tells whether the disk has a volume that awaits a decision.
func (d *Disk) AwaitsDecision() bool {
	return d.Volume != "" && (d.Hold != "" || d.State == Held) && !d.Delayed()
}

// Want asks for what Collect needs besides the Nodes.
func Want(s *cluster.Snapshot) []cluster.Query {
	return []cluster.Query{s.Reports.Want(), s.Volumes.Want()}
}

// WantTable asks for all that Collect can use for the rows of the named nodes, or with no names for every row.
func WantTable(s *cluster.Snapshot, names []string) []cluster.Query {
	if len(names) == 0 {
		return WithAgents(s, append(Want(s), s.Nodes.Want(), s.Discoveries.Want())...)
	}
	var results []string
	for _, name := range names {
		result := "discovery-result-" + name
		// A longer name would have been hashed.
		if len(result) > validation.DNS1123SubdomainMaxLength {
			return WithAgents(s, s.WantStorageOf(names), s.Discoveries.Want())
		}
		results = append(results, result)
	}
	return WithAgents(s, s.WantStorageOf(names), s.Discoveries.WantNamed(results))
}

// Collect lists the disks in order of node and device.
func Collect(s *cluster.Snapshot) []Disk {
	nodes, all := s.IndexNodes(), []Disk{}
	pvs := s.Volumes.ByName()
	reporting, reported := map[string]bool{}, map[string]bool{}
	for i := range s.Reports.Items {
		r := &s.Reports.Items[i]
		reporting[r.Name] = true
		for _, d := range fromReport(r, pvs) {
			reported[d.Volume] = true
			d.setStaleness(s.Staleness(r, nodes.Named(r.Name)))
			d.noteMissing()
			all = append(all, d)
		}
	}
	for i := range s.Volumes.Items {
		if pv := &s.Volumes.Items[i]; pv.Spec.Local != nil && !reported[pv.Name] {
			name, node := nodes.NodeOf(pv)
			d := fromPV(name, pv)
			if name != "" && node == nil && s.Nodes.Known() {
				d.State = Lost
			}
			if node != nil && madeByProvisioner(pv) {
				d.setStaleness(s.ProvisionerStaleness(name))
			}
			d.noteMissing()
			all = append(all, d)
		}
	}
	for _, result := range s.Discoveries.Items {
		for _, found := range result.Status.DiscoveredDevices {
			if !reporting[result.Spec.NodeName] && (found.Verdict == nil || found.Verdict.PersistentVolume == "") {
				d := Disk{Node: result.Spec.NodeName, Device: found.Path, SizeBytes: found.Size, State: Unused}
				if found.Verdict != nil {
					d.Reasons = found.Verdict.Reasons
				}
				all = append(all, d)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Disk) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Volume, b.Volume))
	})
	return all
}

var states = map[report.VolumeState]State{
	report.VolumePending: Pending, report.VolumeAvailable: Free, report.VolumeInUse: InUse, report.VolumeCleaning: Cleaning, report.VolumeHeld: Held,
}

func fromReport(r *report.NodeStorage, pvs map[string]*corev1.PersistentVolume) []Disk {
	var rows []Disk
	devices, taken := map[string]report.Disk{}, map[string]bool{}
	for _, d := range r.Status.Disks {
		devices[d.Path] = d
	}
	for _, v := range r.Status.Volumes {
		d := Disk{Node: r.Name, Volume: v.Name}
		if pv := pvs[v.Name]; pv != nil {
			d = fromPV(r.Name, pv)
		}
		// The PV shows sooner than the report that a claim has come or gone. Every other state is taken from the report.
		if d.PV == nil || (d.State != Lost && v.State != report.VolumeAvailable && v.State != report.VolumeInUse) {
			d.State = cmp.Or(states[v.State], State(v.State))
		}
		device := devices[v.Device]
		d.Health, d.Hardware = device.Health, device.Hardware
		d.Device, d.SizeBytes, d.Class = v.Device, cmp.Or(device.Size, d.SizeBytes), cmp.Or(d.Class, v.StorageClass)
		d.Hold, d.Progress, d.Reasons, d.Reported = v.Hold, v.Progress, nil, true
		d.Tenant, d.CleanDue = v.Tenant, d.State == Cleaning
		if d.PV == nil && v.Tenant != nil {
			d.Claim = v.Tenant.Namespace + "/" + v.Tenant.Name
		}
		if v.Problem != nil {
			d.Reasons = []report.Reason{*v.Problem}
		}
		rows, taken[v.Device] = append(rows, d), true
	}
	for _, d := range r.Status.Disks {
		if !taken[d.Path] {
			rows = append(rows, FromVerdict(r.Name, d))
		}
	}
	return rows
}

// FromVerdict is the row of a reported disk that has no volume.
func FromVerdict(node string, verdict report.Disk) Disk {
	d := Disk{Node: node, Device: verdict.Path, SizeBytes: verdict.Size, State: Unused, Reasons: verdict.Reasons, Reported: true}
	d.Health, d.Hardware = verdict.Health, verdict.Hardware
	offers := d.Offers()
	if len(offers) > 0 {
		d.Hold = offers[0].Hold
	}
	return d
}

// fromPV makes a row from a PV alone. The static provisioner keeps no report, so nothing more is known of its volumes.
func fromPV(node string, pv *corev1.PersistentVolume) Disk {
	d := Disk{Node: node, SizeBytes: pv.Spec.Capacity.Storage().Value(), State: Free, Volume: pv.Name, Class: pv.Spec.StorageClassName, PV: pv}
	if pv.Spec.Local != nil {
		d.Device = pv.Spec.Local.Path
	}
	if claim := pv.Spec.ClaimRef; claim != nil {
		d.State, d.Claim = InUse, claim.Namespace+"/"+claim.Name
	}
	if pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed {
		d.State = Released
	}
	if problem := decision.Problem(pv.Annotations); problem != nil {
		d.Reasons = []report.Reason{*problem}
		if _, offers := decision.Split(problem.Message); len(offers) > 0 {
			d.Hold = offers[0].Hold
		}
		if problem.Code == report.ReasonHeld {
			d.State = Held
		}
	}
	if pv.Labels[volumekeys.LostLabel] != "" {
		d.State = Lost
	}
	return d
}
