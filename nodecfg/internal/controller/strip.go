package controller

import (
	appsv1 "k8s.io/api/apps/v1"

	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

// stripDeployment drops the status, so that a pod's restart starts no pass.
func stripDeployment(deployment *appsv1.Deployment) { deployment.Status = appsv1.DeploymentStatus{} }

// stripState keeps of a diff only that there is one. An update ignores the status.
func stripState(state *v1alpha1.NodeConfigState) {
	for _, preview := range []*v1alpha1.Preview{state.Status.Next, state.Status.DryRun} {
		if preview != nil && preview.Diff != "" {
			preview.Diff = "…"
		}
	}
}
