package olm

import (
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// csv is the part of a ClusterServiceVersion that nodekit fills. OLM's own types
// would raise the versions of libraries in the images; tools/olmcheck checks these against them.
type csv struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     csvSpec           `json:"spec"`
}

type csvSpec struct {
	DisplayName string   `json:"displayName"`
	Description string   `json:"description"`
	Keywords    []string `json:"keywords"`
	Maturity    string   `json:"maturity"`
	Provider    struct {
		Name string `json:"name"`
	} `json:"provider"`
	Icon []struct {
		Data      string `json:"base64data"`
		MediaType string `json:"mediatype"`
	} `json:"icon"`
	InstallModes []struct {
		Type      string `json:"type"`
		Supported bool   `json:"supported"`
	} `json:"installModes"`
	CRDs struct {
		Owned []ownedCRD `json:"owned"`
	} `json:"customresourcedefinitions"`

	Version        string         `json:"version"`
	MinKubeVersion string         `json:"minKubeVersion"`
	RelatedImages  []relatedImage `json:"relatedImages"`
	Install        struct {
		Strategy string   `json:"strategy"`
		Spec     strategy `json:"spec"`
	} `json:"install"`
}

type ownedCRD struct {
	Name              string       `json:"name"`
	DisplayName       string       `json:"displayName"`
	Kind              string       `json:"kind"`
	Version           string       `json:"version"`
	Description       string       `json:"description"`
	SpecDescriptors   []descriptor `json:"specDescriptors,omitempty"`
	StatusDescriptors []descriptor `json:"statusDescriptors,omitempty"`
}

type descriptor struct {
	Path        string   `json:"path"`
	DisplayName string   `json:"displayName"`
	Description string   `json:"description"`
	Widgets     []string `json:"x-descriptors,omitempty"`
}

type relatedImage struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

type strategy struct {
	Deployments        []deployment `json:"deployments"`
	Permissions        []permission `json:"permissions"`
	ClusterPermissions []permission `json:"clusterPermissions"`
}

type deployment struct {
	Name   string                `json:"name"`
	Labels map[string]string     `json:"label"`
	Spec   appsv1.DeploymentSpec `json:"spec"`
}

type permission struct {
	ServiceAccount string              `json:"serviceAccountName"`
	Rules          []rbacv1.PolicyRule `json:"rules"`
}
