// Package doctor checks an installation for what would keep it from working, and the cluster for what needs a person.
package doctor

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
	"nodekit.dev/nodekit/operator/api/volumeowner"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/disks"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/moving"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/outage"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/restore"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// Diagnosis is the output of `doctor`.
type Diagnosis struct {
	screen.Header
	finding.Report
}

// Examine runs every check. It changes nothing.
func Examine(ctx context.Context, c *cluster.Cluster) Diagnosis {
	s := cluster.NewSnapshot()
	queries := slices.Concat(install.Want(s), restore.Want(s), outage.Want(s), []cluster.Query{s.Claims.Want(), s.Configs.Want(), s.WantOwners(), s.WantJobs(), s.Moves.Want()})
	c.Load(ctx, disks.WithAgents(s, queries...)...)
	in := install.Find(s)
	found := slices.Concat(components(s, in), missingCRDs(c, in), accountPermissions(ctx, c, in), ownPermissions(ctx, c), oldTools(s, in), gate(s, in),
		outages(s, in), pressures(s), degraded(s), storage(s), lostClaims(s), moves(s), moveWhen(s), retiring(s))
	return Diagnosis{Header: screen.Document("Diagnosis"), Report: finding.NewReport(found, s.Gaps())}
}

// Print writes the diagnosis.
func (d Diagnosis) Print(s screen.Screen, wide bool) {
	problems := len(slices.DeleteFunc(slices.Clone(d.Findings), func(f finding.Finding) bool { return f.Severity != finding.Problem }))
	switch {
	case problems > 0:
		s.Say(screen.Strong, "Found "+phrase.Count(problems, "problem")+".")
	case d.Verdict == finding.Unknown:
		s.Say(screen.Strong, "Not everything could be checked. What could be is in order.")
	default:
		s.Say(screen.Strong, "Found no problems.")
	}
	finding.Print(s, d.Findings, wide)
}

// verdict returns a check's findings, or an OK finding with the message clear if there are none.
// A check that could not read all of its input is never reported as OK.
func verdict(found []finding.Finding, code, question, clear string, gaps ...*cluster.Gap) []finding.Finding {
	if unchecked, open := finding.Unchecked(question, gaps...); open {
		return append(found, unchecked)
	}
	if len(found) == 0 && clear != "" {
		return []finding.Finding{finding.New(finding.OK, code, "%s", clear)}
	}
	return found
}

func components(s *cluster.Snapshot, in install.Installation) (found []finding.Finding) {
	for _, w := range in.Workloads {
		if w.Component == "" {
			continue
		}
		f := finding.New(finding.OK, "ComponentReady", "%s: %d of %d ready (%s).", w.Component, w.Ready, w.Wanted, w)
		switch {
		case w.Ready < w.Wanted || (w.Kind == "Deployment" && w.Ready == 0):
			f = f.Do("See why.", w.Describe())
			f.Severity, f.Code = finding.Problem, "ComponentNotReady"
		case w.Outdated > 0 && w.Stalled:
			f = finding.New(finding.Problem, "RolloutStalled", "%s: its rollout has stalled, with %s of an earlier revision (%s).", w.Component, phrase.Count(w.Outdated, "pod"), w).
				Do("See why.", w.Describe())
		case w.Outdated > 0:
			f = finding.New(finding.Waiting, "RollingOut", "%s: its rollout has yet to replace %s of an earlier revision (%s).", w.Component, phrase.Count(w.Outdated, "pod"), w)
		}
		found = append(found, f)
	}
	var absent, wanted []string
	for _, part := range []struct {
		component install.Component
		objects   int
		noun      string
	}{
		{install.Operator, len(s.Owners.Items), "volume object"}, {install.DaemonJob, len(s.Jobs.Items), "DaemonJob"},
		{install.Nodecfg, len(s.Configs.Items), "NodeConfig"}, {install.Nodecfg, len(s.Maintenances.Items), "Maintenance"}, {install.NTH, 0, ""},
	} {
		switch {
		case !in.Known || len(in.Of(part.component)) > 0:
		case part.objects > 0:
			missing := finding.New(finding.Problem, "ComponentMissing", "%s is not installed, and the cluster has %s for it.", part.component, phrase.Count(part.objects, part.noun))
			found, wanted = append(found, in.AdviseStart(missing, part.component)), append(wanted, string(part.component))
		default:
			absent = append(absent, string(part.component))
		}
	}
	// A component with several kinds is not merely absent if one of them has objects.
	absent = slices.DeleteFunc(absent, func(name string) bool { return slices.Contains(wanted, name) })
	switch {
	case in.Known && len(found) == 0:
		found = append(found, finding.New(finding.Problem, "NothingInstalled", "No component of nodekit is installed in this cluster.").
			Do("Install the Helm chart, or choose another --context."))
	case absent != nil:
		found = append(found, finding.New(finding.Note, "NotInstalled", "Not installed: %s. Each component works without the others.", phrase.Some(absent)))
	}
	return verdict(found, "", "which components are installed", "", s.Deployments.Gap, s.DaemonSets.Gap)
}

// kinds are those without which a component can't start.
var kinds = map[install.Component][]schema.GroupVersionKind{
	install.Operator: append([]schema.GroupVersionKind{
		localv1.GroupVersion.WithKind("LocalVolumeDeviceLink"),
		localv1alpha1.GroupVersion.WithKind("LocalVolumeDiscovery"),
		localv1alpha1.GroupVersion.WithKind("LocalVolumeDiscoveryResult"),
		report.GroupVersion.WithKind("NodeStorage"),
		report.GroupVersion.WithKind("VolumeRecord"),
	}, volumeowner.Kinds...),
	install.Confirmer: {terminationKind},
	install.DaemonJob: {results.GroupVersion.WithKind("DaemonJobResult")},
	install.Nodecfg: {
		nodecfg.GroupVersion.WithKind(nodecfg.NodeConfigKind), nodecfg.GroupVersion.WithKind("NodeConfigState"),
		nodecfg.GroupVersion.WithKind(nodecfg.MaintenanceKind), nodecfg.GroupVersion.WithKind("MaintenanceState"),
	},
}

func missingCRDs(c *cluster.Cluster, in install.Installation) []finding.Finding {
	missing := func(wanted ...schema.GroupVersionKind) (names []string) {
		for _, kind := range wanted {
			if !c.Serves(kind) {
				names = append(names, cluster.Resource(kind))
			}
		}
		return names
	}
	const advice = "Helm never upgrades CRDs, so apply them yourself."
	apply := phrase.Kubectl("apply", "--server-side", "--force-conflicts", "-f", "deploy/chart/crds")
	var found []finding.Finding
	for _, w := range in.Workloads {
		wanted := kinds[w.Component]
		if w.Component == install.Operator && w.Off("storage") {
			continue
		}
		if w.Component == install.DaemonJob {
			wanted = append(slices.Clone(wanted), jobKind(w))
		}
		if names := missing(wanted...); names != nil {
			found = append(found, finding.New(finding.Problem, "CRDMissing", "%s lacks %s.", w.Component, phrase.Count(len(names), "CRD")).With(names...).Do(advice, apply))
		}
		if names := missing(terminationKind); w.Component == install.NTH && w.Kind == "Deployment" && names != nil {
			found = append(found, finding.New(finding.Note, "CRDMissing", "Without the CRD %s, nth records no terminations, and lost volumes wait out their grace period.", names[0]).Do(advice, apply))
		}
		if names := missing(moving.Kind); w.Component == install.Operator && names != nil {
			found = append(found, finding.New(finding.Note, "CRDMissing", "Without the CRD %s, no volume can be moved.", names[0]).Do(advice, apply))
		}
	}
	if len(found) > 0 {
		return found
	}
	names := missing(slices.Concat(kinds[install.Operator], kinds[install.DaemonJob], kinds[install.Nodecfg], []schema.GroupVersionKind{terminationKind, moving.Kind})...)
	if len(c.JobKinds) == 0 {
		names = append(names, cluster.Resource(jobs.GroupVersion.WithKind(jobs.Kind)))
	}
	switch {
	case names == nil:
		return []finding.Finding{finding.New(finding.OK, "CRDs", "All of nodekit's CRDs are installed.")}
	case in.Known:
		return []finding.Finding{finding.New(finding.Note, "CRDsUnneeded", "The cluster lacks %s that no installed component needs.", phrase.Count(len(names), "CRD"))}
	}
	return []finding.Finding{finding.New(finding.Note, "CRDsAbsent", "The cluster lacks %s of nodekit's.", phrase.Count(len(names), "CRD")).With(names...)}
}

func oldTools(s *cluster.Snapshot, in install.Installation) (found []finding.Finding) {
	for _, w := range in.Workloads {
		if w.ReplacedBy == "" || max(w.Ready, w.Wanted) == 0 {
			continue
		}
		ours := in.Of(w.ReplacedBy)
		if w.ReplacedBy == install.Static {
			ours = append(ours, in.Of(install.Diskmaker)...)
		}
		if len(ours) == 0 {
			found = append(found, finding.New(finding.Note, "OldTool", "%s is a tool that nodekit's %s replaces. Stop it before you install that.", w, w.ReplacedBy))
			continue
		}
		found = append(found, finding.New(finding.Problem, "OldAgentRunning", "%s, of a tool that nodekit replaces, still runs beside %s.", w, ours[0]).
			Do("Unless they have separate nodes, disks or queues, remove it as the migration guide says."))
	}
	var nodes []string
	old := func(r report.Reason) bool { return r.Code == report.ReasonOldAgentRunning }
	for _, r := range s.Reports.Items {
		if slices.ContainsFunc(r.Status.Disks, func(d report.Disk) bool { return slices.ContainsFunc(d.Reasons, old) }) ||
			slices.ContainsFunc(r.Status.Owners, func(o report.OwnerSummary) bool { return slices.ContainsFunc(o.Problems, old) }) {
			nodes = append(nodes, r.Name)
		}
	}
	if nodes != nil {
		found = append(found, finding.New(finding.Problem, "OldAgentOnNode", "An old storage agent runs on %s, so nothing there is cleaned or published.", phrase.Some(nodes)).
			Do("Remove its pod.", phrase.Nodekit("explain", "node", nodes[0])))
	}
	return verdict(found, "NoOldTools", "whether old tools still run", "No tool that nodekit replaces was found running.", s.Deployments.Gap, s.DaemonSets.Gap, s.Reports.Gap)
}

// lostClaims finds the claims that one command would give their volumes back.
func lostClaims(s *cluster.Snapshot) (found []finding.Finding) {
	var claims []string
	for _, c := range restore.NewPlanner(s).PlanAll() {
		if c.Held() {
			claims = append(claims, c.Namespace+"/"+c.Name+": "+c.Volume)
		}
	}
	if claims != nil {
		found = append(found, finding.New(finding.Problem, "ClaimsRestorable", "Local volumes wait to be given back to %s.", phrase.Count(len(claims), "claim")).With(claims...).
			Do("Give each claim its volume, with its data.", phrase.Nodekit("volume", "restore", "-A")))
	}
	return verdict(found, "", "whether claims have lost their volumes", "", s.Claims.Gap, s.Volumes.Gap)
}
