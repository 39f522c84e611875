package nodecfg_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/nodecfg/api/v1alpha1"
)

const kuryr = `network: {kuryr: {linkInterface: eth0, apiServer: "https://api.example.com:6443"}}`

// expectPod starts a pod, and checks its address, its MTU, and that it can be reached from another node.
func (n node) expectPod(subnet string, mtu int) {
	n.s.Helper()
	spec := n.s.Tenant("serve")
	spec.NodeName = n.Name
	pod := n.s.StartPod(spec)
	address := pod.Object.Status.PodIP
	if ip, err := netip.ParseAddr(address); err != nil || !netip.MustParsePrefix(subnet).Contains(ip) {
		n.s.Fatalf("the pod's address is %q, want one in %s", address, subnet)
	}
	link := n.sh(`for ns in /run/netns/*; do nsenter --net="$ns" ip address show to "$1"; done`, address)
	n.s.expectWords("the pod's interface", link, fmt.Sprintf(" mtu %d ", mtu))
	node{n.s.ControlPlane(), n.s}.awaitScript("the pod to answer", `curl --fail --silent --max-time 5 --noproxy '*' "$1:8080"`, address)
	pod.Delete()
}

func TestPodsUseTheNetworkAndThePluginFromAnImage(t *testing.T) {
	s, n := onOneNode(t)
	files := n.files()
	// These subnets are within what the other nodes route here, and clear of the addresses in use.
	prefix := n.sh(`. /nodekit/environment; echo "10.244.$NODE_INDEX."`)
	podCIDR, other := prefix+"128/25", prefix+"64/26"
	s.Must(s.Client.Patch(s.Context(), n.Object(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"podCIDR":%q}}`, podCIDR))))
	n.afterwards(`ip link set eth0 mtu "$1"`, n.Exec("cat", "/sys/class/net/eth0/mtu"))
	n.Exec("ip", "link", "set", "eth0", "mtu", "1600")

	c := s.apply("main", "network: {ptp: {}}").await(v1alpha1.ReasonRolledOut)
	n.expectPod(podCIDR, 1600)

	const relayed = `network: {binaries: {image: %q, names: [%s]}, conflist: {cniVersion: 1.0.0, name: relayed, plugins: [
		{type: relay, mtu: 1400, ipam: {type: host-local, subnet: %s, routes: [{dst: 0.0.0.0/0}]}}]}}`
	untouched := n.untouched()
	s.apply("main", relayed, "localhost/absent:1", "relay", other)
	n.awaitPhase(v1alpha1.Waiting, "localhost/absent:1", "imagePullSecrets")
	s.apply("main", relayed, s.Image(plugins), "relai", other)
	n.awaitPhase(v1alpha1.Waiting, `no file "relai"`, "kuryr-cni, relay")
	untouched()

	s.apply("main", relayed, s.Image(plugins), "relay", other).await(v1alpha1.ReasonRolledOut)
	s.expect("the plugins", n.sh("cd /opt/cni/bin; echo *"), "host-local loopback portmap ptp relay")
	n.expectPod(other, 1400)
	n.awaitPods(harness.ChartNamespace, client.MatchingLabels{"app.kubernetes.io/name": "nodecfg-plugins"}, 0)

	c.remove()
	s.expect("the files", n.files(), files)
}

// Kuryr itself needs OpenStack, so no pod runs on it here.
func TestSlowKuryrGetsItsFilesAndKubeProxyLeaves(t *testing.T) {
	s := alone(t, 1)
	n, other := s.nodes[0], node{s.Worker(1), s}
	proxy := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-proxy"}}
	// A kept cluster has the last run's patch.
	s.Must(s.Client.Patch(s.Context(), proxy, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"template":{"spec":{"affinity":null}}}}`))))
	files := n.files()

	c := s.apply("kuryr", strings.Replace(kuryr, "{kuryr:", "{binaries: {image: %q}, kuryr:", 1), s.Image(plugins)).await(v1alpha1.ReasonRolledOut)
	s.expectWords("the conflist", n.Exec("cat", conflist), `"type": "kuryr-cni"`, `"kuryr_conf": "/etc/kuryr/kuryr.conf"`)
	s.expectWords("kuryr.conf", n.Exec("cat", "/etc/kuryr/kuryr.conf"), "link_iface = eth0\n", "api_root = https://api.example.com:6443\n")
	n.Exec("test", "-x", "/opt/cni/bin/kuryr-cni")

	_, command, _ := strings.Cut(c.awaitCondition("KubeProxyExcluded", "KubeProxyRuns").Message, "Run: ")
	s.ControlPlane().Exec("sh", "-c", command)
	c.awaitCondition("KubeProxyExcluded", "Excluded")
	n.awaitPods(proxy.Namespace, proxy.Spec.Selector.MatchLabels, 0)
	s.Await(proxy, "kube-proxy to settle on the other nodes", func() bool {
		return proxy.Status.UpdatedNumberScheduled == 2 && proxy.Status.NumberReady == 2
	})
	other.awaitPods(proxy.Namespace, proxy.Spec.Selector.MatchLabels, 1)

	c.remove()
	s.expect("the files", n.files(), files)
	n.awaitPods(proxy.Namespace, proxy.Spec.Selector.MatchLabels, 1)
}

func (n node) awaitPods(namespace string, labels client.MatchingLabels, want int) {
	n.s.Helper()
	n.s.Eventually(fmt.Sprintf("%s to have %d pods with %v", n.Name, want, labels), func() error {
		var pods corev1.PodList
		err := n.s.Client.List(n.s.Context(), &pods, client.InNamespace(namespace), labels, client.MatchingFields{"spec.nodeName": n.Name})
		if err == nil && len(pods.Items) != want {
			return fmt.Errorf("it has %d", len(pods.Items))
		}
		return err
	})
}
