package release

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// clusterServiceVersion is what OLM acts on. It shares no type with the code that writes it.
type clusterServiceVersion struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Install struct {
			Spec struct {
				Permissions, ClusterPermissions []permission
				Deployments                     []struct {
					Name  string
					Label map[string]string
					Spec  appsv1.DeploymentSpec
				}
			}
		}
	}
}

type permission struct {
	ServiceAccountName string
	Rules              []rbacv1.PolicyRule
}

// playOLM makes what OLM would for an OperatorGroup of one namespace.
func (s *story) playOLM(bundle string) (csv clusterServiceVersion) {
	s.Helper()
	manifests, err := filepath.Glob(filepath.Join(bundle, "manifests", "*"))
	s.Must(err)
	for _, name := range manifests {
		text, err := os.ReadFile(name)
		s.Must(err)
		object := &unstructured.Unstructured{}
		s.Must(yaml.Unmarshal(text, object))
		if object.GetKind() == "ClusterServiceVersion" {
			s.Must(yaml.Unmarshal(text, &csv))
		} else {
			object.SetNamespace(namespace)
			s.Create(object)
		}
	}

	strategy, accounts := csv.Spec.Install.Spec, map[string]bool{}
	subjects := func(p permission) []rbacv1.Subject {
		if !accounts[p.ServiceAccountName] {
			s.Create(&corev1.ServiceAccount{ObjectMeta: named(p.ServiceAccountName)})
			accounts[p.ServiceAccountName] = true
		}
		return []rbacv1.Subject{{Kind: "ServiceAccount", Name: p.ServiceAccountName, Namespace: namespace}}
	}
	for _, p := range strategy.Permissions {
		meta := named("olm-" + p.ServiceAccountName)
		s.Create(&rbacv1.Role{ObjectMeta: meta, Rules: p.Rules})
		s.Create(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: subjects(p)})
	}
	for _, p := range strategy.ClusterPermissions {
		meta := metav1.ObjectMeta{Name: "olm-" + p.ServiceAccountName}
		s.Create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: p.Rules})
		s.Create(&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: subjects(p)})
	}
	for _, d := range strategy.Deployments {
		s.Create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: d.Name, Labels: d.Label}, Spec: d.Spec})
	}
	return csv
}

// tryExamples has the API server judge each example that a console would offer.
func (s *story) tryExamples(csv clusterServiceVersion) {
	s.Helper()
	var examples []*unstructured.Unstructured
	s.Must(json.NewDecoder(strings.NewReader(csv.Metadata.Annotations["alm-examples"])).Decode(&examples))
	if len(examples) == 0 {
		s.Errorf("the bundle has no examples")
	}
	for _, example := range examples {
		example.SetNamespace(namespace)
		s.Must(s.Client.Create(s.Context(), example, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict)))
	}
}
