package static

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"nodekit.dev/nodekit/internal/kube/rbac"
)

// permissions are those that differ between installations.
type permissions struct {
	updateNode, watchNode, patchPVs, getClaims, watchJobs, writeRecords bool
}

// checkPermissions also logs the protections that more permissions would add.
func (a *Agent) checkPermissions(ctx context.Context) (permissions, error) {
	p := permissions{true, true, true, true, true, true}
	missing, err := rbac.Check(ctx, a.Config,
		rbac.Needs(&p.updateNode, "With update on nodes, the record would also be kept on the Node, where it outlasts a reinstall, and removeNodeNotReadyTaint would work",
			rbac.To("update", "nodes").Named(a.Node)),
		rbac.Needs(&p.patchPVs, "With patch on persistentvolumes, each problem would show on its PV, adopted PVs would record their disk's identity, and -finalizer could keep a deleted PV until its end is recorded",
			rbac.To("patch", "persistentvolumes")),
		rbac.Needs(&p.getClaims, "With get on persistentvolumeclaims, each clean would first check that the claim has really gone",
			rbac.To("get", "persistentvolumeclaims")),
		rbac.Needs(&p.watchNode, "With list and watch on nodes, a recreated Node would get its record back at once, a leaving node would withdraw its unbound PVs at once, and decisions would need no polling",
			rbac.To("list watch", "nodes").Named(a.Node)),
		rbac.Needs(&p.writeRecords, "With create, patch and delete on volumerecords, a DaemonJob would know of data that has no PV, and ask before it runs on a joining node",
			rbac.To("create patch delete", "volumerecords.nodekit.dev")),
		rbac.Needs(&p.watchJobs, "", rbac.To("watch", "jobs.batch").In(a.Namespace)),
	)
	if err == nil && a.Finalizer && !p.patchPVs {
		return p, errors.New("-finalizer needs the verb patch on persistentvolumes, or no PV could ever be deleted; add it to the ClusterRole")
	}
	for _, feature := range missing {
		if feature.Without != "" {
			a.Log.Info(feature.Without)
		}
	}
	return p, err
}

// account returns the agent's service account, which the replaced manifests put in no variable.
func (a *Agent) account(ctx context.Context) (string, error) {
	reviews, err := authentication.NewForConfig(a.Config)
	if err != nil {
		return "", err
	}
	self, err := reviews.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking the API server who this agent is: %w", err)
	}
	user := self.Status.UserInfo.Username
	name, ok := strings.CutPrefix(user, "system:serviceaccount:"+a.Namespace+":")
	if !ok {
		return "", fmt.Errorf("a cleaning Job runs as the agent does, and %s is not a service account in MY_NAMESPACE (%s); use one, or turn off useJobForCleaning", user, a.Namespace)
	}
	return name, nil
}
