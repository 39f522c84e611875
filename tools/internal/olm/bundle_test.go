package olm

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

const (
	testTemplate = `
package: disks
channel: stable
examples: [disk.yaml]
csv:
  spec:
    customresourcedefinitions:
      owned: [{name: disks.example.com, specDescriptors: [{path: limits.size}]}]
`
	testChart = `
kind: CustomResourceDefinition
metadata: {name: disks.example.com}
spec:
  names: {kind: Disk}
  versions:
    - name: v2
      schema: {openAPIV3Schema: {properties: {spec: {properties: {limits: {properties: {size: {description: "In\nbytes."}}}}}}}}
---
{kind: CustomResourceDefinition, metadata: {name: others.example.com}}
---
kind: Deployment
metadata: {name: operator, namespace: any-namespace}
spec: {template: {spec: {containers: [{args: [--namespaces=any-namespace]}]}}}
---
{kind: ServiceAccount, metadata: {name: agent, namespace: any-namespace}}
---
{kind: ClusterRole, metadata: {name: agent-any-namespace}, rules: [{verbs: [get]}]}
---
kind: ClusterRoleBinding
metadata: {name: everywhere}
roleRef: {kind: ClusterRole, name: agent-any-namespace}
subjects: [{kind: ServiceAccount, name: agent, namespace: any-namespace}]
---
{kind: ClusterRole, metadata: {name: writer}, rules: [{verbs: [patch]}]}
---
kind: RoleBinding
metadata: {name: here, namespace: any-namespace}
roleRef: {kind: ClusterRole, name: writer}
subjects: [{kind: ServiceAccount, name: agent, namespace: any-namespace}]
---
{kind: Service, metadata: {name: metrics, namespace: any-namespace}}
---
{kind: ConfigMap, metadata: {name: home, namespace: any-namespace}, data: {at: any-namespace}}
---
{kind: ValidatingAdmissionPolicy, metadata: {name: confine}}
`
)

// made makes a bundle of the sources above, with each old text in them replaced by its new one.
func made(t *testing.T, oldnew ...string) (*Bundle, error) {
	t.Helper()
	dir, edit := t.TempDir(), strings.NewReplacer(oldnew...).Replace
	for name, text := range map[string]string{"bundle.yaml": testTemplate, "disk.yaml": "kind: Disk # An example.\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(edit(text)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	chart := []byte(edit(testChart))
	return Make(Sources{Template: filepath.Join(dir, "bundle.yaml"), Examples: dir, Kubernetes: chart, OpenShift: chart, Namespace: "storage", Version: "1.2.3"})
}

func TestEachObjectGoesInTheBundleOrBesideIt(t *testing.T) {
	b, err := made(t)
	if err != nil {
		t.Fatal(err)
	}
	var got csv
	if err := yaml.UnmarshalStrict(b.Files["manifests/disks.clusterserviceversion.yaml"], &got); err != nil {
		t.Fatal(err)
	}
	install := got.Spec.Install.Spec
	may := func(verb string) []permission {
		return []permission{{ServiceAccount: "agent", Rules: []rbacv1.PolicyRule{{Verbs: []string{verb}}}}}
	}
	for what, diff := range map[string]string{
		"files": cmp.Diff([]string{
			"manifests/disks.clusterserviceversion.yaml", "manifests/disks.example.com.crd.yaml", "manifests/metrics.service.yaml", "metadata/annotations.yaml",
		}, slices.Sorted(maps.Keys(b.Files))),
		"the rest": cmp.Diff(`---
{kind: ConfigMap, metadata: {name: home, namespace: storage}, data: {at: storage}}
---
{kind: ValidatingAdmissionPolicy, metadata: {name: confine}}
`, string(b.Rest)),
		"rights in the cluster":   cmp.Diff(may("get"), install.ClusterPermissions),
		"rights in the namespace": cmp.Diff(may("patch"), install.Permissions),
		"arguments":               cmp.Diff([]string{"--namespaces=$(WATCH_NAMESPACE)"}, install.Deployments[0].Spec.Template.Spec.Containers[0].Args),
		"owned CRDs": cmp.Diff([]ownedCRD{{
			Name: "disks.example.com", Kind: "Disk", Version: "v2", SpecDescriptors: []descriptor{{Path: "limits.size", Description: "In bytes."}},
		}}, got.Spec.CRDs.Owned),
	} {
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
}

func TestMakeRefuses(t *testing.T) {
	for _, tc := range []struct{ name, old, new, want string }{
		{"a descriptor of no field", "path: limits.size", "path: limits.speed", "Disk has no field spec.limits.speed"},
		{"a spec field among the status's", "specDescriptors", "statusDescriptors", "Disk has no field status.limits.size"},
		{"a descriptor with no text", "path: limits.size", "path: limits", "no description"},
		{"a CRD that the chart lacks", "[{name: disks.", "[{name: tapes.", "no CRD tapes.example.com"},
		{"an example of another kind", "kind: Disk #", "kind: Tape #", "disk.yaml has a Tape"},
		{"a misspelt key", "channel:", "chanel:", "chanel"},
		{"a right that names the namespace", "verbs: [get]", "resourceNames: [any-namespace]", "OLM leaves to its user"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, err := made(t, tc.old, tc.new); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want it to mention %q", err, tc.want)
			}
		})
	}
}
