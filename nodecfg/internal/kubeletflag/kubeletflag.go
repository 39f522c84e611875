// Package kubeletflag relates kubelet's flags to the fields of its configuration file.
package kubeletflag

import (
	"strings"

	"nodekit.dev/nodekit/internal/spelling"
	"nodekit.dev/nodekit/nodecfg/internal/nodeconfig"
)

// Fields gives the field for each flag that has one.
var Fields = withSameNames(map[string]string{
	"anonymous-auth":                               "authentication.anonymous.enabled",
	"authentication-token-webhook":                 "authentication.webhook.enabled",
	"authentication-token-webhook-cache-ttl":       "authentication.webhook.cacheTTL",
	"authorization-mode":                           "authorization.mode",
	"authorization-webhook-cache-authorized-ttl":   "authorization.webhook.cacheAuthorizedTTL",
	"authorization-webhook-cache-unauthorized-ttl": "authorization.webhook.cacheUnauthorizedTTL",
	"client-ca-file":                               "authentication.x509.clientCAFile",
	"contention-profiling":                         "enableContentionProfiling",
	"event-qps":                                    "eventRecordQPS",
	"experimental-allowed-unsafe-sysctls":          "allowedUnsafeSysctls",
	"experimental-fail-swap-on":                    "failSwapOn",
	"experimental-kernel-memcg-notification":       "kernelMemcgNotification",
	"experimental-qos-reserved":                    "qosReserved",
	"image-gc-high-threshold":                      "imageGCHighThresholdPercent",
	"image-gc-low-threshold":                       "imageGCLowThresholdPercent",
	"kube-api-content-type":                        "contentType",
	"manifest-url":                                 "staticPodURL",
	"minimum-image-ttl-duration":                   "imageMinimumGCAge",
	"pod-manifest-path":                            "staticPodPath",
	"pod-max-pids":                                 "podPidsLimit",
	"registry-qps":                                 "registryPullQPS",
	"reserved-cpus":                                "reservedSystemCPUs",
	"rotate-server-certificates":                   "serverTLSBootstrap",
	"v":                                            "logging.verbosity",
}, `address allowed-unsafe-sysctls cgroup-driver cgroup-root cgroups-per-qos cluster-dns cluster-domain container-log-max-files
	container-log-max-size container-runtime-endpoint cpu-cfs-quota cpu-cfs-quota-period cpu-manager-policy cpu-manager-reconcile-period
	enable-controller-attach-detach enable-debugging-handlers enable-server enforce-node-allocatable event-burst eviction-hard
	eviction-max-pod-grace-period eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft eviction-soft-grace-period
	fail-swap-on feature-gates file-check-frequency hairpin-mode healthz-bind-address healthz-port http-check-frequency
	image-service-endpoint kernel-memcg-notification kube-api-burst kube-api-qps kube-reserved kube-reserved-cgroup kubelet-cgroups
	make-iptables-util-chains max-open-files max-pods memory-manager-policy node-status-max-images node-status-update-frequency oom-score-adj pod-cidr
	pods-per-core port protect-kernel-defaults provider-id qos-reserved read-only-port register-node registry-burst resolv-conf
	rotate-certificates runtime-request-timeout serialize-image-pulls streaming-connection-idle-timeout sync-frequency system-cgroups
	system-reserved system-reserved-cgroup tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file topology-manager-policy
	topology-manager-scope volume-plugin-dir volume-stats-agg-period`)

// withSameNames adds the flags whose fields differ only by being in camel case.
func withSameNames(table map[string]string, flags string) map[string]string {
	fields := map[string]string{}
	for field := range nodeconfig.KubeletFields() {
		fields[spelling.Fold(field)] = field
	}
	for flag := range strings.FieldsSeq(flags) {
		table[flag] = fields[spelling.Fold(flag)]
	}
	return table
}
