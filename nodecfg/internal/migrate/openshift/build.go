package openshift

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/nodecfg/internal/migrate/ansible"
	"nodekit.dev/nodekit/nodecfg/internal/nodeconfig"
)

const protobuf = "application/vnd.kubernetes.protobuf"

// OnlyForOpenShift lists the variables that have no bearing on today's Kubernetes.
var OnlyForOpenShift = []string{
	"oreg_url_node", "oreg_url", "openshift_deployment_type", "deployment_type",
	"openshift_node_image_config_latest", "openshift_image_config_latest", "openshift_node_local_quota_per_fsgroup",
}

type builder struct {
	ansible.Reader
	warn func(string)
	file File
}

// Build works out a node's file, or reports every variable that is wrong.
func Build(vars ansible.Vars, warn func(string)) (*File, error) {
	b := builder{Reader: ansible.Reader{Vars: vars}, warn: warn, file: File{
		APIVersion: "v1", Kind: "NodeConfig", DNSDomain: "cluster.local",
		ServingInfo: ServingInfo{BindAddress: "0.0.0.0:10250", CertFile: "server.crt", ClientCA: "ca.crt", KeyFile: "server.key"},
	}}
	cloud := b.Get("openshift_cloudprovider_kind").Text()
	nameErr := b.name(cloud)
	b.addresses()
	b.release()
	b.images()
	b.tls()
	b.volumes()
	b.kubeletArguments(cloud)
	networkErr := b.network()
	// These two would mislead where the cause is a variable that can't be read.
	if err := cmp.Or(b.Err(), errors.Join(nameErr, networkErr)); err != nil {
		return nil, err
	}
	return &b.file, nil
}

func (b *builder) name(cloud string) error {
	variable := b.Get("openshift_hostname", "ansible_fqdn", "inventory_hostname")
	hostname := variable.Checked("a DNS name", func(s string) bool { return len(validation.IsDNS1123Subdomain(strings.ToLower(s))) == 0 })
	if hostname == "" {
		return errors.New("set openshift_hostname: the node's name can't be looked up offline")
	}
	if variable.Name == "inventory_hostname" {
		b.warn("openshift_hostname is not set, so the name in the inventory stands in for the host's FQDN")
	}
	b.file.MasterKubeConfig = "system:node:" + hostname + ".kubeconfig"
	b.file.NodeName = strings.ToLower(hostname)
	if cloud == "gce" && !nodeconfig.IsIP(hostname) {
		b.file.NodeName, _, _ = strings.Cut(b.file.NodeName, ".")
	}
	return nil
}

func (b *builder) addresses() {
	ip := func(v ansible.Variable) string { return v.Checked("an IP address", nodeconfig.IsIP) }
	gathered := func() string { return ip(b.Get("ansible_default_ipv4").Entry("address")) }
	if b.Get("openshift_set_node_ip").Bool(false) {
		b.file.NodeIP = ip(b.Get("openshift_ip"))
		if b.file.NodeIP == "" {
			b.file.NodeIP = gathered()
		}
		if b.file.NodeIP == "" && b.Err() == nil {
			b.Get("openshift_set_node_ip").Fail("needs openshift_ip: the node's address can't be looked up offline")
		}
	}
	b.file.DNSIP = ip(b.Get("openshift_dns_ip"))
	if b.file.DNSIP != "" || b.Err() != nil {
		return
	}
	b.file.DNSIP = gathered()
	if b.file.DNSIP != "" {
		return
	}
	b.file.DNSIP = ip(b.Get("openshift_ip"))
	if b.file.DNSIP != "" {
		b.warn("openshift_dns_ip is not set, so openshift_ip stands in for the host's default address in dnsIP")
	} else {
		b.warn("dnsIP is left out: set openshift_dns_ip, since the host's default address can't be looked up offline")
	}
}

// Origin 1.x is Enterprise 3.x, so only the second number matters.
var release = regexp.MustCompile(`^[v-]?[13]\.(\d{1,2})\b`)

func (b *builder) release() {
	minor := 7
	version := b.Get("openshift_version", "openshift_release")
	if !version.IsSet() {
		// A tag may well be no version, such as "latest".
		if match := release.FindStringSubmatch(b.Get("openshift_image_tag", "openshift_pkg_version").Text()); match != nil {
			minor, _ = strconv.Atoi(match[1])
		}
	} else if text := version.Checked("a release of OpenShift 3, such as 3.7", release.MatchString); text != "" {
		minor, _ = strconv.Atoi(release.FindStringSubmatch(text)[1])
	}
	if minor >= 3 {
		b.file.MasterClient = &ClientConnection{AcceptContentTypes: protobuf + ",application/json", ContentType: protobuf, Burst: 200, QPS: 100}
	}
	if minor >= 6 {
		b.file.DNSBindAddress, b.file.DNSRecursiveResolvConf = "127.0.0.1:53", "/etc/origin/node/resolv.conf"
	}
}

var deploymentType = regexp.MustCompile(`^(origin|(openshift-)?enterprise)$`)

func (b *builder) images() {
	format := b.Get("oreg_url_node", "oreg_url").Text()
	if format == "" {
		format = "openshift/origin-${component}:${version}"
		deployment := b.Get("openshift_deployment_type", "deployment_type").Checked("origin or openshift-enterprise", deploymentType.MatchString)
		if strings.HasSuffix(deployment, "enterprise") {
			format = "openshift3/ose-${component}:${version}"
		}
	}
	b.file.ImageConfig.Format = format
	b.file.ImageConfig.Latest = b.Get("openshift_node_image_config_latest", "openshift_image_config_latest").Bool(false)
}

var tlsVersion = regexp.MustCompile(`^VersionTLS1[0-3]$`)

func (b *builder) tls() {
	b.file.ServingInfo.MinTLSVersion = b.Get("openshift_node_min_tls_version").Checked("a name such as VersionTLS12", tlsVersion.MatchString)
	for _, suites := range b.Get("openshift_node_cipher_suites").List() {
		b.file.ServingInfo.CipherSuites = append(b.file.ServingInfo.CipherSuites, strings.Fields(strings.ReplaceAll(suites, ",", " "))...)
	}
}

func (b *builder) volumes() {
	dataDir := b.Get("openshift_node_data_dir", "openshift_data_dir").Checked("an absolute path", path.IsAbs)
	b.file.VolumeDirectory = path.Join(cmp.Or(dataDir, "/var/lib/origin"), "openshift.local.volumes")
	quota := b.Get("openshift_node_local_quota_per_fsgroup").Checked("a quantity such as 512Mi", func(s string) bool {
		_, err := resource.ParseQuantity(s)
		return err == nil
	})
	if quota != "" {
		b.file.VolumeConfig.LocalQuota.PerFSGroup = &quota
	}
}

func isDuration(text string) bool {
	d, err := time.ParseDuration(text)
	return err == nil && d > 0
}
