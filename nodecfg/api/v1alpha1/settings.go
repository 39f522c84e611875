package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Settings are what a node is given. What they leave out stays as the node has it.
type Settings struct {
	// Kubelet holds fields of kubelet.config.k8s.io/v1beta1 KubeletConfiguration. Kubelet merges them over the node's own: maps by key, and lists
	// whole. So a node keeps the evictionHard thresholds that you don't name; 0% turns one off. The field is raw because a drop-in is a merge
	// patch, in which false, null and absent all differ.
	Kubelet *runtime.RawExtension `json:"kubelet,omitempty"`
	// KubeletUnset names settings to remove from the node's own kubelet configuration, such as evictionHard.nodefs.available.
	// A null under kubelet has the same effect, but kubectl apply removes nulls from a manifest.
	KubeletUnset []string `json:"kubeletUnset,omitempty"`
	// AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
	// The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
	// you edit the unit yourself, the restart of kubelet is left to you.
	AddConfigDir bool `json:"addConfigDir,omitempty"`
	// KubeProxy holds fields of kubeproxy.config.k8s.io/v1alpha1 KubeProxyConfiguration.
	// They are written to /etc/kubernetes/kube-proxy.yaml. nodekit neither points kube-proxy at that file nor restarts it.
	KubeProxy *runtime.RawExtension `json:"kubeProxy,omitempty"`
	// Network is the pods' network.
	Network *Network `json:"network,omitempty"`
	// Sysctls are kernel parameters, by their dotted names.
	// Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
	// as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// Labels are kept on the Node. Those of nodekit and of Kubernetes' own controllers are refused, as is one that would take the node out of
	// nodeSelector. Rendered files leave out a label that kubelet may not set.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are kept on the Node. The last node that one of nodekit's controllers can run on gets none that the controller doesn't tolerate.
	Taints []corev1.Taint `json:"taints,omitempty"`
}

// Network names at most one plugin.
type Network struct {
	// MTU is that of the pods' interfaces, for Bridge and PTP. Unset, it is that of the node's default route in a cluster, and the plugin's
	// default in rendered files.
	MTU *int32 `json:"mtu,omitempty"`

	// Kuryr gives pods OpenStack Neutron ports, and takes the place of kube-proxy.
	// The condition KubeProxyExcluded gives the command that keeps kube-proxy off its nodes. Set the chart's nodecfg.agent.apiServer first, since
	// the agent would otherwise reach the API server through a Service.
	Kuryr *Kuryr `json:"kuryr,omitempty"`
	// Bridge joins pods to a Linux bridge.
	// It needs CNI plugins 1.0 or later. Routes between nodes are yours to make.
	Bridge *Bridge `json:"bridge,omitempty"`
	// PTP routes to each pod over its own veth pair.
	// It has the same needs as Bridge.
	PTP *HostLocal `json:"ptp,omitempty"`
	// Conflist is any CNI network configuration list.
	// Only its cniVersion, its name and each plugin's type are checked.
	Conflist *runtime.RawExtension `json:"conflist,omitempty"`

	// Binaries are CNI plugins to install on the node.
	// A short-lived pod copies them, so the chart's imagePullSecrets apply. Nothing in the image is run. They are fetched once for each image
	// reference, so use a digest or a new tag.
	Binaries *Binaries `json:"binaries,omitempty"`
}

// Kuryr holds the settings of kuryr.conf.
type Kuryr struct {
	// LinkInterface is the node's interface on the Neutron trunk port.
	LinkInterface string `json:"linkInterface,omitempty"`
	// APIServer is the URL of the Kubernetes API.
	APIServer string `json:"apiServer,omitempty"`
}

// Bridge holds the settings of the bridge plugin.
type Bridge struct {
	// Name is the bridge's. The default is cni0.
	Name string `json:"name,omitempty"`

	HostLocal `json:",inline"`
}

// HostLocal is a network whose addresses the node itself hands out.
type HostLocal struct {
	// Subnets are this node's pod CIDRs, at most one for each IP family. The default is the Node's podCIDRs.
	Subnets []string `json:"subnets,omitempty"`
	// Masquerade gives the node's address to traffic that leaves the subnets.
	Masquerade bool `json:"masquerade,omitempty"`
}

// Binaries are programs in an image.
type Binaries struct {
	Image string `json:"image"`
	// Directory is where the image has them. The default is /opt/cni/bin.
	Directory string `json:"directory,omitempty"`
	// Names are those to install. The default is every file in the directory.
	Names []string `json:"names,omitempty"`
}
