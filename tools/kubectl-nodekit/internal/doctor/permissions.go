package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/kube/rbac"
	nth "nodekit.dev/nodekit/nth/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/install"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// own stands for the one namespace in which a permission is wanted.
const own = "own"

const (
	storageGroup = ".local.storage.openshift.io"
	daemonJobs   = "daemonjobs"
)

var terminationKind = nth.GroupVersion.WithKind("InstanceTermination")

// needs are the permissions without which a component can't do its main job. A test compares them with the chart.
var needs = map[install.Component][]rbac.Permission{
	install.Operator: {
		rbac.To("list watch", "nodes"), rbac.To("list watch patch delete", "persistentvolumes"),
		rbac.To("list watch create delete", "storageclasses.storage.k8s.io"), rbac.To("list watch create update", "daemonsets.apps").In(own),
		rbac.To("list watch patch", "localvolumes"+storageGroup).In(own), rbac.To("list watch patch", "localvolumesets"+storageGroup).In(own),
		rbac.To("list watch", "nodestorages.nodekit.dev").In(own),
	},
	install.Diskmaker: {
		rbac.To("list watch", "nodes"), rbac.To("get list watch create patch delete", "persistentvolumes"), rbac.To("get", "persistentvolumeclaims"),
		rbac.To("list watch", "storageclasses.storage.k8s.io"), rbac.To("list watch create update", "nodestorages.nodekit.dev").In(own),
		rbac.To("list watch create update delete", "volumerecords.nodekit.dev"),
		rbac.To("list watch", "localvolumes"+storageGroup).In(own), rbac.To("list watch", "localvolumesets"+storageGroup).In(own),
	},
	install.Static: {
		rbac.To("get", "nodes"), rbac.To("get list watch create delete", "persistentvolumes"), rbac.To("list watch", "storageclasses.storage.k8s.io"),
	},
	install.DaemonJob: {
		rbac.To("list watch", "nodes"), rbac.To("list watch create patch delete", "pods"), rbac.To("list watch", daemonJobs),
		rbac.To("update", daemonJobs+"/status"), rbac.To("list watch create patch delete", "daemonjobresults.nodekit.dev"),
	},
	install.NTH: {
		rbac.To("get list patch", "nodes"), rbac.To("list", "pods"), rbac.To("create", "pods/eviction"), rbac.To("get", "daemonsets.apps"),
	},
	install.Confirmer: {rbac.To("list watch", "nodes"), rbac.To("list watch create update delete", "instanceterminations.nodekit.dev")},
	install.Nodecfg: {
		rbac.To("list watch patch", "nodes"), rbac.To("create", "pods/eviction"), rbac.To("list watch patch", "nodeconfigs.nodekit.dev"),
		rbac.To("list watch create update delete", "nodeconfigstates.nodekit.dev"), rbac.To("list watch", "deployments.apps").In(own),
		rbac.To("list watch", "maintenances.nodekit.dev"), rbac.To("list watch create update delete", "maintenancestates.nodekit.dev"),
	},
	install.NodecfgAgent: {rbac.To("list watch", "nodeconfigstates.nodekit.dev"), rbac.To("list watch", "maintenancestates.nodekit.dev")},
}

var gateNeeds = []rbac.Permission{rbac.To("list watch patch", "nodes"), rbac.To("patch", "nodes/status")}

// uses are the permissions of the plugin's commands.
var uses = []struct {
	commands string
	wanted   []rbac.Permission
}{
	{"status, disks", []rbac.Permission{
		rbac.To("list", "nodes"), rbac.To("list", "persistentvolumes"), rbac.To("list", "nodestorages.nodekit.dev"),
		rbac.To("list", "daemonjobresults.nodekit.dev"), rbac.To("list", "nodeconfigstates.nodekit.dev"),
		rbac.To("list", "leases.coordination.k8s.io"), rbac.To("list", "maintenances.nodekit.dev"),
	}},
	{"explain", []rbac.Permission{
		rbac.To("get", "nodes"), rbac.To("list", "storageclasses.storage.k8s.io"), rbac.To("list", "localvolumesets"+storageGroup),
		rbac.To("get list", "persistentvolumeclaims").In(own), rbac.To("list", "pods").In(own), rbac.To("list", "events").In(own),
		rbac.To("list", "maintenancestates.nodekit.dev"), rbac.To("list", "nodeconfigs.nodekit.dev"), rbac.To("list", daemonJobs),
	}},
	{"job", []rbac.Permission{rbac.To("list watch patch", daemonJobs).In(own), rbac.To("list", "daemonjobresults.nodekit.dev").In(own)}},
	{"config diff", []rbac.Permission{rbac.To("list", "nodeconfigs.nodekit.dev"), rbac.To("list", "nodeconfigstates.nodekit.dev")}},
	{"reboot", []rbac.Permission{rbac.To("list", "nodes"), rbac.To("list watch create delete", "maintenances.nodekit.dev")}},
	{"volume, disk", []rbac.Permission{rbac.To("patch", "nodes")}},
	{"volume restore", []rbac.Permission{rbac.To("get create patch", "persistentvolumes"), rbac.To("get list patch", "persistentvolumeclaims").In(own)}},
	{"volume move", []rbac.Permission{rbac.To("list watch create delete", "volumemoves.nodekit.dev").In(own)}},
	{"node retire", []rbac.Permission{
		rbac.To("get list watch patch", "nodes"), rbac.To("list watch create", "volumemoves.nodekit.dev"), rbac.To("list watch", "pods"), rbac.To("create", "pods/eviction"),
		rbac.To("list watch create update delete", "leases.coordination.k8s.io"), rbac.To("list watch", "volumerecords.nodekit.dev"),
	}},
}

func jobKind(w install.Workload) schema.GroupVersionKind {
	group, _ := w.Flag("api-group")
	version, _ := w.Flag("api-version")
	return schema.GroupVersionKind{Group: cmp.Or(group, jobs.GroupVersion.Group), Version: cmp.Or(version, jobs.GroupVersion.Version), Kind: jobs.Kind}
}

// denied lists the permissions that are lacking, as "VERBS RESOURCE". DaemonJobs have the installation's group.
func denied(ctx context.Context, allowed rbac.Authorizer, wanted []rbac.Permission, namespace, jobGroup string) (lines []string, _ error) {
	missing, err := rbac.Authorizer(func(ctx context.Context, request *authorizationv1.ResourceAttributes) (bool, error) {
		if request.Resource == daemonJobs {
			request.Group = jobGroup
		}
		if request.Namespace == own {
			request.Namespace = namespace
		}
		return allowed(ctx, request)
	}).Denied(ctx, wanted...)
	for _, p := range missing {
		line := p.String()
		if p.Namespace == own {
			line += " in namespace " + namespace
		}
		lines = append(lines, line)
	}
	return slices.Compact(lines), err
}

func accountPermissions(ctx context.Context, c *cluster.Cluster, in install.Installation) (found []finding.Finding) {
	clear := ""
	for _, w := range in.Workloads {
		wanted := needs[w.Component]
		if w.Component == install.Operator && w.Off("storage") {
			wanted = nil
		}
		if w.Component == install.Operator && !w.Off("gate") {
			wanted = slices.Concat(gateNeeds, wanted)
		}
		if wanted == nil {
			continue
		}
		account := cmp.Or(w.Pod.ServiceAccountName, "default")
		lacking, err := denied(ctx, func(ctx context.Context, asked *authorizationv1.ResourceAttributes) (bool, error) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				ResourceAttributes: asked, User: "system:serviceaccount:" + w.Namespace + ":" + account,
				Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + w.Namespace, "system:authenticated"},
			}}
			err := c.Client.Create(ctx, review)
			return review.Status.Allowed, err
		}, wanted, w.Namespace, jobKind(w).Group)
		if err != nil {
			return verdict(found, "", "whether the components have their rights", "", cluster.Refusal(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), "create", "", err))
		}
		clear = "The components' service accounts have the rights that they need."
		if len(lacking) > 0 {
			found = append(found, finding.New(finding.Problem, "AccountLacksRights", "%s runs as %s/%s, which may not:", w.Component, w.Namespace, account).With(lacking...).
				Do("Upgrade the Helm release, which restores its roles, or grant these yourself."))
		}
	}
	return verdict(found, "AccountRights", "", clear)
}

func ownPermissions(ctx context.Context, c *cluster.Cluster) []finding.Finding {
	jobGroup := jobs.GroupVersion.Group
	for _, kind := range c.JobKinds {
		if kind.Group != jobs.GroupVersion.Group {
			jobGroup = kind.Group
		}
	}
	var details []string
	for _, use := range uses {
		lacking, err := denied(ctx, func(ctx context.Context, asked *authorizationv1.ResourceAttributes) (bool, error) {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
			err := c.Client.Create(ctx, review)
			return review.Status.Allowed, err
		}, use.wanted, c.Namespace, jobGroup)
		if err != nil {
			return verdict(nil, "", "which rights you have", "", cluster.Refusal(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), "create", "", err))
		}
		if len(lacking) > 0 {
			details = append(details, phrase.Cause("for "+use.commands, strings.Join(lacking, ", ")))
		}
	}
	if details == nil {
		return []finding.Finding{finding.New(finding.OK, "YourRights", "You have the rights for this plugin's commands.")}
	}
	return []finding.Finding{finding.New(finding.Note, "YouLackRights", "You lack rights that this plugin uses. Its commands show what they can.").With(details...).
		Do("Ask the cluster's administrator for those that you need.")}
}
