package storage

import (
	"fmt"
	"net/http"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
)

const (
	operators    = "name=local-storage-operator"
	operatorPort = 8080
)

func TestMetricsAreOnlyForThoseAllowed(t *testing.T) {
	s := parallel(t)
	token, err := s.API.CoreV1().ServiceAccounts(s.ID).CreateToken(s.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.Must(err)
	for selector, port := range map[string]int{managers: agentPort, discoverers: agentPort, operators: operatorPort} {
		pod := s.FindPod(namespace, selector, nil)
		for _, caller := range []struct {
			who, scheme, token string
			status             int
		}{
			{"a caller without a token", "https", "", http.StatusUnauthorized},
			{"a caller without the right", "https", token.Status.Token, http.StatusForbidden},
			{"plain HTTP", "http", "", http.StatusBadRequest},
		} {
			status, _, err := pod.Get(caller.scheme, port, "/metrics", caller.token)
			s.Must(err)
			expect(s, pod.Object.Name+"'s answer to "+caller.who, status, caller.status)
		}
	}
}

func TestSlowGaugesFollowASet(t *testing.T) {
	s := parallel(t)
	first, second := s.attach(), s.attach()
	s.attachWith(harness.DiskSpec{}, ext4)
	s.applySet("")
	s.awaitGauge("lso_lvset_provisioned_PV_count", 2, s.classLabels()...)
	s.awaitGauge("lso_lvset_orphaned_symlink_count", 0, s.classLabels()...)
	s.awaitGauge("nodekit_volumes_free", 2, s.classLabels()...)
	// Other stories' disks count in these two.
	s.awaitAtLeast(s.agent(), "lso_lvset_unmatched_disk_count", 1, s.classLabels()...)
	s.awaitAtLeast(s.FindPod(namespace, discoverers, s.node), "lso_discovery_disk_count", 3, label("nodeName", s.node.Name))

	// Narrowing a spec leaves its PVs.
	pv := s.awaitPV(first.Link())
	s.applySet("deviceExclusionSpec: {deviceNameFilter: [%s]}", first.Name())
	s.awaitGauge("lso_lvset_orphaned_symlink_count", 1, s.classLabels()...)
	s.expectKept(pv)

	second.Detach()
	s.awaitGauge("lso_lvset_provisioned_PV_count", 1, s.classLabels()...)

	s.ClaimPV(pv)
	s.awaitGauge("nodekit_volumes_free", 0, s.classLabels()...)
	s.awaitGauge("nodekit_volumes", 1, s.classLabels()...)
}

func TestSlowGaugesFollowALocalVolume(t *testing.T) {
	s := parallel(t)
	first, second := s.attach(), s.attach()
	s.applyVolume("devicePaths: [%s, %s, /dev/disk/by-id/absent]", first.Link(), second.Link())
	s.awaitGauge("lso_lv_provisioned_PV_count", 2, s.classLabels()...)
	s.awaitGauge("lso_lv_missing_device_path_count", 1, s.classLabels()...)
	s.awaitGauge("lso_lv_orphaned_symlink_count", 0, s.classLabels()...)

	s.applyVolume("devicePaths: [%s]", first.Link())
	s.awaitGauge("lso_lv_orphaned_symlink_count", 1, s.classLabels()...)
	s.awaitGauge("lso_lv_missing_device_path_count", 0, s.classLabels()...)
	s.awaitGauge("lso_lv_provisioned_PV_count", 2, s.classLabels()...)
}

func (s *story) awaitAtLeast(agent *harness.Pod, name string, least float64, labels ...string) {
	s.Helper()
	s.Eventually(fmt.Sprint(name, " to reach ", least), func() error {
		if got, _ := agent.Metrics("https", agentPort).Sum(name, labels...); got < least {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}
