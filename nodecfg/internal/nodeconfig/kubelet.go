package nodeconfig

import (
	"crypto/tls"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// Resources are the keys of kubelet's reservations, and Signals those of its thresholds for eviction.
var (
	Resources = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	Signals   = []string{"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
		"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree"}
)

// checkKubelet refuses what is wrong whatever the node's own configuration, with which a drop-in merges.
func checkKubelet(k node) {
	k.get("apiVersion").oneOf(kubeletv1beta1.SchemeGroupVersion.String())
	k.get("kind").oneOf("KubeletConfiguration")
	for field, allowed := range map[string][]string{
		"authorization.mode": {"AlwaysAllow", "Webhook"},
		"cgroupDriver":       {"cgroupfs", "systemd"},
		"configMapAndSecretChangeDetectionStrategy": {"Get", "Cache", "Watch"},
		"cpuManagerPolicy":                          {"none", "static"},
		"hairpinMode":                               {"promiscuous-bridge", "hairpin-veth", "none"},
		"logging.format":                            {"text", "json"},
		"memoryManagerPolicy":                       {"None", "Static"},
		"memorySwap.swapBehavior":                   {"NoSwap", "LimitedSwap"},
		"tlsMinVersion":                             {"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"},
		"topologyManagerPolicy":                     {"none", "best-effort", "restricted", "single-numa-node"},
		"topologyManagerScope":                      {"container", "pod"},
	} {
		k.get(field).oneOf(allowed...)
	}
	for _, field := range []string{"maxPods", "podsPerCore", "maxOpenFiles", "kubeAPIQPS", "kubeAPIBurst", "eventRecordQPS", "eventBurst", "registryPullQPS", "registryBurst"} {
		k.get(field).must("0 or more", func(s string) bool { return s[0] != '-' })
	}
	for _, field := range []string{"port", "readOnlyPort", "healthzPort"} {
		k.get(field).between(0, 65535)
	}
	for _, field := range []string{"staticPodPath", "tlsCertFile", "tlsPrivateKeyFile", "authentication.x509.clientCAFile", "resolvConf", "podLogsDir", "volumePluginDir"} {
		k.get(field).must("an absolute path, since kubelet resolves no others in a drop-in", path.IsAbs)
	}
	for _, address := range append(k.get("clusterDNS").items(), k.get("address"), k.get("healthzBindAddress")) {
		address.must("an IP address", IsIP)
	}
	for _, suite := range k.get("tlsCipherSuites").items() {
		suite.must("a cipher suite that Go knows", isCipherSuite)
	}
	for _, option := range k.get("enforceNodeAllocatable").items() {
		option.oneOf("none", "pods", "system-reserved", "system-reserved-compressible", "kube-reserved", "kube-reserved-compressible")
	}
	k.get("oomScoreAdj").between(-1000, 1000)
	k.get("containerLogMaxSize").must("a quantity such as 10Mi", isQuantity)
	checkResources(k)
}

func checkResources(k node) {
	high, low := k.get("imageGCHighThresholdPercent"), k.get("imageGCLowThresholdPercent")
	high.between(0, 100)
	low.between(0, 100)
	if high.isSet() && low.isSet() && low.number() >= high.number() {
		low.fail("must be less than imageGCHighThresholdPercent, which is %s", high.Text)
	}
	for _, reserved := range append(k.get("kubeReserved").fields(), k.get("systemReserved").fields()...) {
		reserved.keyIn(Resources...)
		reserved.filled().must("a quantity such as 500m or 1Gi", isQuantity)
	}
	for _, field := range []string{"evictionHard", "evictionSoft", "evictionMinimumReclaim", "evictionSoftGracePeriod"} {
		for _, signal := range k.get(field).fields() {
			signal.keyIn(Signals...)
			signal.filled()
			switch field {
			case "evictionSoftGracePeriod":
				signal.must("a duration such as 30s", isDuration)
			case "evictionMinimumReclaim":
				signal.must("a quantity such as 100Mi, or a percentage", isThreshold)
			default:
				signal.must("a quantity above 0, or a percentage (0% turns it off)", func(s string) bool {
					quantity, err := resource.ParseQuantity(s)
					return isThreshold(s) && (err != nil || !quantity.IsZero())
				})
			}
		}
	}
}

func checkKubeProxy(p node) {
	p.get("apiVersion").oneOf(proxyv1alpha1.SchemeGroupVersion.String())
	p.get("kind").oneOf("KubeProxyConfiguration")
	p.get("mode").oneOf("iptables", "ipvs", "nftables")
	p.get("bindAddress").must("an IP address", IsIP)
	for _, field := range []string{"healthzBindAddress", "metricsBindAddress"} {
		p.get(field).must("an IP address, with or without a port", func(s string) bool {
			_, err := netip.ParseAddrPort(s)
			return err == nil || IsIP(s)
		})
	}
	p.get("clusterCIDR").must("CIDRs with a comma between them", func(s string) bool {
		return !slices.ContainsFunc(strings.Split(s, ","), func(cidr string) bool { return !isSubnet(cidr) })
	})
}

// IsIP tells whether text is an IPv4 or IPv6 address.
func IsIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isDuration(text string) bool {
	d, err := time.ParseDuration(text)
	return err == nil && d >= 0
}

func isQuantity(text string) bool {
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.Sign() >= 0
}

func isThreshold(text string) bool {
	if number, isPercentage := strings.CutSuffix(text, "%"); isPercentage {
		percentage, err := strconv.ParseFloat(number, 64)
		return err == nil && 0 <= percentage && percentage <= 100
	}
	return isQuantity(text)
}

// isCipherSuite also takes the ChaCha20 suites' older names, which end with no hash.
func isCipherSuite(name string) bool {
	return slices.ContainsFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(suite *tls.CipherSuite) bool {
		return suite.Name == name || strings.HasSuffix(name, "WITH_CHACHA20_POLY1305") && suite.Name == name+"_SHA256"
	})
}
