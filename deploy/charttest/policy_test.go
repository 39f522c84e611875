package charttest_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/volumekeys"
)

// The agents' accounts.
const (
	diskmaker = "local-storage-admin"
	static    = "local-volume-provisioner"
	nodecfg   = "nodekit-nodecfg-agent"
	nth       = "nodekit-nth"
)

const confined = "confined"

// write is a request, made as a dry run so that each meets the same objects.
type write func(*testing.T, client.Client) error

func create(manifest string) write {
	return func(t *testing.T, c client.Client) error { return c.Create(t.Context(), object(t, manifest)) }
}

func remove(manifest string) write {
	return func(t *testing.T, c client.Client) error { return c.Delete(t.Context(), object(t, manifest)) }
}

func patch(manifest, change string) write {
	return func(t *testing.T, c client.Client) error {
		return c.Patch(t.Context(), object(t, manifest), client.RawPatch(types.MergePatchType, []byte(change)))
	}
}

func patchStatus(manifest string) write {
	return func(t *testing.T, c client.Client) error {
		return c.Status().Patch(t.Context(), object(t, manifest), client.RawPatch(types.MergePatchType, []byte(`{"status": {}}`)))
	}
}

// update sends the whole object, as the change would leave it.
func update(manifest, change string) write {
	return func(t *testing.T, c client.Client) error {
		o := object(t, manifest)
		must(t, admin.Patch(t.Context(), o, client.RawPatch(types.MergePatchType, []byte(change)), client.DryRunAll))
		return c.Update(t.Context(), o)
	}
}

func updateStatus(manifest string) write {
	return func(t *testing.T, c client.Client) error {
		o := object(t, manifest)
		must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(o), o))
		return c.Status().Update(t.Context(), o)
	}
}

func evict(name string, labels map[string]string) write {
	return func(t *testing.T, c client.Client) error {
		meta := metav1.ObjectMeta{Namespace: confined, Name: name, Labels: labels}
		return c.SubResource("eviction").Create(t.Context(), &corev1.Pod{ObjectMeta: meta}, &policyv1.Eviction{ObjectMeta: meta})
	}
}

// connect returns a client with the token that kubelet would give an agent's pod on the node. With no node, the token is bound to nothing.
func connect(t *testing.T, account, node string) client.Client {
	t.Helper()
	request := &authenticationv1.TokenRequest{}
	if node != "" {
		pod := object(t, pod(fmt.Sprintf("%s-%.21s", account, node), node, account))
		must(t, admin.Create(t.Context(), pod))
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.GetName(), UID: pod.GetUID()}
	}
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: confined, Name: account}}
	must(t, admin.SubResource("token").Create(t.Context(), owner, request))
	config := rest.AnonymousClientConfig(adminConfig)
	config.BearerToken = request.Status.Token
	c, err := client.New(config, client.Options{Mapper: admin.RESTMapper(), DryRun: new(true)})
	must(t, err)
	return c
}

// judge compares an answer with the words of a refusal by policy, or with "" for none.
func judge(err error, refusal string) error {
	switch {
	case refusal == "":
		return err
	case !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy") || !strings.Contains(err.Error(), refusal):
		return fmt.Errorf("want a refusal with %q, got: %w", refusal, err)
	}
	return nil
}

func TestAgentsWriteOnlyTheirOwnNodesObjects(t *testing.T) {
	t.Parallel()
	// This release has no tables, which must not keep the other's PVs out.
	render(t, "neighbour", "").install(t, "neighbour", "privileged")
	render(t, confined, everything).install(t, confined, "privileged")
	for _, manifest := range existing {
		must(t, admin.Create(t.Context(), object(t, manifest)))
	}
	clients := map[caller]client.Client{}
	for _, c := range policyCases {
		if clients[c.caller] == nil {
			clients[c.caller] = connect(t, c.account, c.node)
		}
	}
	// Each policy and role takes effect a moment after it is stored.
	for _, c := range policyCases {
		if c.refusal != "" && slices.Contains([]string{"another's PV", "another's hostname", "another's hostname, by its table", "an empty table", "evict another's pod"}, c.name) {
			eventually(t, func() error { return judge(c.write(t, clients[c.caller]), c.refusal) })
		}
	}
	for _, c := range policyCases {
		t.Run(fmt.Sprint(c.account, "/", c.node, "/", c.name), func(t *testing.T) {
			must(t, judge(c.write(t, clients[c.caller]), c.refusal))
		})
	}
	t.Run("a missing table allows nothing", func(t *testing.T) {
		for table := 2; table < volumekeys.HostnameTables; table++ {
			eventually(t, func() error {
				err := create(pv("new"+inTable(strconv.Itoa(table)), "n1", "n10"))(t, clients[caller{diskmaker, "n1"}])
				if err == nil || !strings.Contains(err.Error(), "-listed-hostname-") {
					return fmt.Errorf("table %d: want a refusal, got: %w", table, err)
				}
				return nil
			})
		}
	})
	t.Run("others are not confined", func(t *testing.T) {
		for _, c := range policyCases {
			must(t, c.write(t, client.NewDryRunClient(admin)))
		}
	})
}

func TestAClaimThatAMoveHoldsCanBeDeletedWithItsNamespace(t *testing.T) {
	t.Parallel()
	render(t, "held", "").install(t, "held", "privileged")
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: tenant, finalizers: [nodekit.dev/volume-move]},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	held, tenant := parse(t, []byte(claim)), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}}
	held.install(t, tenant.Name, "restricted")
	eventually(t, func() error {
		return judge(admin.Delete(t.Context(), held[0], client.DryRunAll), "volumemoves -n tenant")
	})

	must(t, admin.Delete(t.Context(), tenant))
	eventually(t, func() error { return admin.Delete(t.Context(), held[0], client.DryRunAll) })
}

// A right that an agent gains later must not slip past the policy.
func TestThePolicyCoversEveryWriteThatAnAgentIsGranted(t *testing.T) {
	t.Parallel()
	for account, values := range map[string]string{
		diskmaker: "",
		static:    "{operator: {enabled: false}, classes: [{name: a, hostDir: /a}], common: {useJobForCleaning: true}}",
		nodecfg:   "{operator: {enabled: false}, nodecfg: {enabled: true}}",
		nth:       "{operator: {enabled: false}, nth: {enabled: true, emitKubernetesEvents: true, deleteBlockedPods: true}}",
	} {
		chart := render(t, "covered", values)
		policies := ofKind[admissionv1.ValidatingAdmissionPolicy](t, chart, "ValidatingAdmissionPolicy")
		i := slices.IndexFunc(policies, func(p admissionv1.ValidatingAdmissionPolicy) bool { return strings.Contains(p.Name, "-own-node-") })
		if i < 0 {
			t.Fatalf("%s has no policy", account)
		}
		for _, r := range rightsOf(t, chart, account) {
			// Reviews store nothing.
			if slices.Contains([]string{"get", "list", "watch"}, r.verb) || strings.HasSuffix(r.resource, "reviews") {
				continue
			}
			if !slices.ContainsFunc(policies[i].Spec.MatchConstraints.ResourceRules, r.matchedBy) {
				t.Errorf("%s may %+v on any node", account, r)
			}
		}
	}
}

type right struct{ verb, group, resource string }

func (r right) matchedBy(rule admissionv1.NamedRuleWithOperations) bool {
	return slices.Contains(rule.APIGroups, r.group) && slices.Contains(rule.Resources, r.resource) &&
		(slices.Contains(rule.Operations, "*") || slices.Contains(rule.Operations, admissionv1.OperationType(strings.ToUpper(r.verb))))
}

func rightsOf(t *testing.T, chart manifests, account string) (all []right) {
	t.Helper()
	for _, binding := range ofKind[rbacv1.RoleBinding](t, chart, "RoleBinding", "ClusterRoleBinding") {
		if binding.Subjects[0].Name != account {
			continue
		}
		for _, role := range ofKind[rbacv1.Role](t, chart, binding.RoleRef.Kind) {
			if role.Name == binding.RoleRef.Name {
				all = append(all, expand(role.Rules)...)
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no rights", account)
	}
	return all
}

func expand(rules []rbacv1.PolicyRule) (all []right) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					all = append(all, right{verb, group, resource})
				}
			}
		}
	}
	return all
}
