package retire

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/diskmaker/api/record"
	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// erasedPrefix and a volume's code make the Node annotation by which an administrator says that its data has been dealt with.
const erasedPrefix = "erased.nodekit.dev/"

// agentRecord is the cluster's copy of one agent's record. Nothing else shows the data on a disk that has no PV and is not selected.
type agentRecord struct {
	record.Record
	// namespace is the operator's, and is empty for the static provisioner.
	namespace string
	// agent is what a sentence calls the agent, after "the".
	agent string
	// discard is the command that removes the copy.
	discard string
	// err says why the copy can't be read.
	err error
}

func operatorsAgent(namespace string) string { return "storage agent of namespace " + namespace }

const provisioner = "static provisioner"

// unpackRecords reads the copies that exist, whether or not their agents still run.
func (s *survey) unpackRecords() (all []agentRecord) {
	add := func(r agentRecord, text string) {
		r.Record, r.err = record.Unpack(text)
		all = append(all, r)
	}
	for _, o := range s.Records.Items {
		// A static provisioner's whole record is on the Node.
		if o.Labels[report.StaticLabel] != "" {
			continue
		}
		namespace := o.Spec.OperatorNamespace
		add(agentRecord{namespace: namespace, agent: operatorsAgent(namespace), discard: phrase.Kubectl("delete", "volumerecord", o.Name)}, o.Spec.Record)
	}
	if text, found := s.node.Annotations[volumekeys.RecordAnnotation]; found {
		add(agentRecord{agent: provisioner, discard: phrase.Kubectl("annotate", "node", s.node.Name, volumekeys.RecordAnnotation+"-")}, text)
	}
	return all
}

// recordedNames lists the records' volumes, and the PVs of others whose disks the records guard.
func (s *survey) recordedNames() (volumes, foreign []string) {
	for _, r := range s.records {
		for _, v := range r.Volumes {
			volumes, foreign = append(volumes, v.Name), append(foreign, v.ForeignPV)
		}
	}
	return volumes, foreign
}

func (s *survey) running(r *agentRecord) bool {
	if r.namespace == "" {
		return s.ProvisionerStaleness(s.node.Name) == ""
	}
	return s.Reports.Find(func(o *report.NodeStorage) bool { return o.Namespace == r.namespace && s.Staleness(o, s.node) == "" }) != nil
}

// unrecorded has a finding for each agent whose record is missing or can't be read.
func (s *survey) unrecorded() (found []finding.Finding) {
	add := func(agent, why, advice, command string) {
		f := finding.New(finding.Unknown, "NoRecord", "Can't tell which disks of the %s have data, as the cluster has no readable copy of its record.", agent)
		found = append(found, f.With(why).Do(advice, command))
	}
	copies := map[string]agentRecord{}
	for _, r := range s.records {
		copies[r.namespace] = r
		if r.err != nil {
			add(r.agent, phrase.Sentence("The copy is refused, because "+r.err.Error()),
				"Use the plugin of the agent's release. If the agent is gone and you have dealt with all of its disks, remove the record.", r.discard)
		}
	}
	if _, copied := copies[""]; !copied && s.ProvisionerStaleness(s.node.Name) == "" {
		add(provisioner, "The Node lacks the annotation "+volumekeys.RecordAnnotation+".",
			"Let the provisioner update Nodes, or read its events and check the disks yourself.", phrase.Kubectl("describe", "node", s.node.Name))
	}
	for _, o := range s.Reports.Items {
		// An agent that knows of no volume keeps no VolumeRecord, so only a reported volume shows that one is missing.
		r := copies[o.Namespace]
		lacking := slices.IndexFunc(o.Status.Volumes, func(v report.Volume) bool { return r.err == nil && !r.has(v.Name) })
		const advice = "Install the CRD, grant the agent its rights on VolumeRecords, and restart the agent. To see what is missing:"
		if s.Records.Absent {
			add(operatorsAgent(o.Namespace), "The VolumeRecord CRD is not installed.", advice, phrase.Nodekit("doctor"))
		} else if lacking >= 0 {
			add(operatorsAgent(o.Namespace), "The node's VolumeRecord is missing, or lacks the volume "+o.Status.Volumes[lacking].Name+".", advice, phrase.Nodekit("doctor"))
		}
	}
	return found
}

func (r *agentRecord) has(volume string) bool {
	named := func(v record.Volume) bool { return v.Name == volume }
	return slices.ContainsFunc(r.Volumes, named) || slices.ContainsFunc(r.Former, named)
}

// unsettled has a finding for each recorded volume that its agent has not finished with, unless a PV or a report shows that.
func (s *survey) unsettled() (found []finding.Finding) {
	name, shown := s.node.Name, s.Volumes.Names()
	for _, d := range s.disks {
		if d.State != disks.Pending {
			shown = append(shown, d.Volume)
		}
	}
	pvs := s.Volumes.Names()
	for i := range s.elsewhere {
		pvs = append(pvs, s.elsewhere[i].Name)
	}
	events := phrase.Kubectl("describe", "node", name)
	for _, r := range s.records {
		for _, v := range r.Volumes {
			switch {
			case v.State == record.Clean, slices.Contains(shown, v.Name), slices.Contains(pvs, v.ForeignPV):
			case !s.running(&r):
				found = append(found, finding.New(finding.Problem, "NoAgent", "The %s is not running on %s, and last recorded the volume %s as %s.", r.agent, name, v.Name, v.State).
					Do("Start it again. If you have uninstalled it and dealt with all of its disks, remove its record.", r.discard))
			case v.State == record.Held:
				found = append(found, finding.New(finding.Problem, "Held", "The %s holds the volume %s, which may have data.", r.agent, v.Name).
					Do("The Node's events have the command that wipes it.", events))
			default:
				found = append(found, finding.New(finding.Waiting, "Cleaning", "The %s has yet to finish with the volume %s (%s).", r.agent, v.Name, v.State).
					Do("If this lasts, the Node's events say why.", events))
			}
		}
	}
	return found
}

// unwiped finds the disks that may have data, and that no agent will clean. Only an administrator can say that they are erased.
func (s *survey) unwiped() []finding.Finding {
	var own, others []record.Volume
	for _, r := range s.records {
		for _, v := range slices.Concat(slices.DeleteFunc(slices.Clone(r.Volumes), func(v record.Volume) bool { return !s.free(v) }), r.Former) {
			switch {
			case v.Empty, metav1.HasAnnotation(s.node.ObjectMeta, erasedPrefix+v.Code):
			case v.Elsewhere:
				others = append(others, v)
			default:
				own = append(own, v)
			}
		}
	}
	return slices.Concat(
		s.askAbout(own, "Unwiped", "Some disks may have data that nodekit does not clean.",
			"Copy what you need, and erase each disk yourself or take it out. Then say so."),
		s.askAbout(others, "OtherNodesData", "Some disks that this node has seen have other nodes' data.",
			"Another node may still use such a disk, so detach it from this node. Erase it only if nothing needs it. Then say so."))
}

// free tells whether a volume has no tenant's data. A PV shows a claim sooner than the record does.
func (s *survey) free(v record.Volume) bool {
	if pv := s.Volumes.Named(v.Name); pv != nil && (pv.Spec.ClaimRef != nil || hasOldData(pv)) {
		return false
	}
	return v.State == record.Clean || v.State == record.Offered
}

// askAbout has one finding for some volumes, with the command that says that they have been dealt with.
func (s *survey) askAbout(volumes []record.Volume, code, message, advice string) []finding.Finding {
	if volumes == nil {
		return nil
	}
	f, words := finding.New(finding.Problem, code, "%s", message), []string{"annotate", "--overwrite", "node", s.node.Name}
	for _, v := range volumes {
		f, words = f.With(whereabouts(v)), append(words, erasedPrefix+v.Code+"="+v.Name)
	}
	return []finding.Finding{f.Do(advice, phrase.Kubectl(words...))}
}

func whereabouts(v record.Volume) string {
	place := "the disk " + cmp.Or(v.DiskID, "with no id")
	if v.Directory != "" {
		place = "the directory " + v.Directory + " of " + place
	}
	switch {
	case v.Elsewhere:
		return "The data of another node's volume " + v.Name + " is on " + place + "."
	case v.State == "":
		return "The former volume " + v.Name + " may have left data on " + place + "."
	}
	return "The free volume " + v.Name + " at " + v.Path + " is not known to be blank. It is on " + place + "."
}
