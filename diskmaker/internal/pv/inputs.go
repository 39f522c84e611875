package pv

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// Class is what a PV takes from its StorageClass.
type Class struct {
	Provisioner  string
	Policy       corev1.PersistentVolumeReclaimPolicy
	MountOptions []string
	// AllowsScaleDown means that an autoscaler may remove a node that has the class's data.
	AllowsScaleDown bool
}

// Settings returns what the planner compares PVs with.
func (c Class) Settings() plan.ClassSettings {
	return plan.ClassSettings{Policy: c.Policy, MountOptions: strings.Join(c.MountOptions, ",")}
}

// Classes is a cache of the StorageClasses.
type Classes struct {
	*cache.Cache[*storagev1.StorageClass]
}

// NewClasses returns a cache that has yet to be started.
func NewClasses(c client.WithWatch, changed func()) Classes {
	classes := cache.New(kube.Source[*storagev1.StorageClass](c, &storagev1.StorageClassList{}, nil))
	classes.Changed = func(_, _ *storagev1.StorageClass) { changed() }
	return Classes{classes}
}

// Class returns the named class, if it exists.
func (c Classes) Class(name string) (Class, bool) {
	o := c.Get("", name)
	if o == nil {
		return Class{}, false
	}
	return Class{
		Provisioner: o.Provisioner, Policy: ptr.Deref(o.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete), MountOptions: o.MountOptions,
		AllowsScaleDown: volumekeys.AllowsScaleDown(o.Annotations),
	}, true
}

// NoClass is the reason to wait for a StorageClass.
func NoClass(name string) *report.Reason {
	return &report.Reason{Code: report.ReasonNoStorageClass, Message: "the StorageClass " + name + " does not exist yet"}
}

// Hostname is the label value that pins PVs to a Node.
func Hostname(node *corev1.Node) (string, error) {
	if hostname := node.Labels[corev1.LabelHostname]; hostname != "" {
		return hostname, nil
	}
	return "", fmt.Errorf("the Node %s has no %s label, which its PVs need; add one", node.Name, corev1.LabelHostname)
}

// NodeStage says why a Node may make no PV, if it may not.
func NodeStage(node *corev1.Node) plan.NodeStage {
	if _, leaving := lifecycle.Leaving(node); leaving || lifecycle.Retiring(node) {
		return plan.Leaving
	}
	if !lifecycle.DisksMayBeTaken(node) {
		return plan.Joining
	}
	return ""
}

// Decisions reads administrators' decisions from a Node, by volume name.
func Decisions(node *corev1.Node) map[string]string {
	decisions := map[string]string{}
	for key, value := range node.Annotations {
		if volume, ok := strings.CutPrefix(key, volumekeys.DecisionPrefix); ok {
			decisions[volume] = value
		}
	}
	return decisions
}
