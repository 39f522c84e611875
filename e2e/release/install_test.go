package release

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/sim/aws"
)

const (
	namespace = harness.ChartNamespace
	ours      = "--selector=app.kubernetes.io/part-of=nodekit"
)

func TestPackagedChart(t *testing.T) {
	s := begin(t)
	charts, err := filepath.Glob(file("nodekit-*.tgz"))
	if len(charts) != 1 {
		t.Fatalf("the release has the charts %v: %v", charts, err)
	}
	// Every component, so that each image is seen to start.
	cloud := s.StartCloud(aws.Options{})
	s.InstallChart(harness.Chart{Dir: charts[0], Values: fmt.Sprintf(`
daemonjob: {enabled: true}
nodecfg: {enabled: true}
nth:
  enabled: true
  queueURL: %q
  awsRegion: %q
  awsEndpoint: %[3]q
  instanceMetadataURL: %[3]q%s`, cloud.QueueURL, aws.Region, cloud.URL, strings.ReplaceAll(harness.KeyValues, "\n", "\n  "))})
	s.recycleADisk()
	s.UninstallChart()
}

func TestInstallYAML(t *testing.T) {
	s := begin(t)
	s.Kubectl("apply", "--server-side", "--filename", file("install.yaml"))
	s.recycleADisk()

	s.Kubectl("delete", "--filename", file("install.yaml"), ours)
	left := strings.Fields(s.Kubectl("get", "--filename", file("install.yaml"), "--ignore-not-found", "--output=name"))
	want := append(strings.Fields(s.Kubectl("get", "crds", "--output=name")), "namespace/"+namespace)
	slices.Sort(left)
	slices.Sort(want)
	if !slices.Equal(left, want) || len(want) == 1 {
		t.Errorf("uninstalling left %v, want the namespace and the CRDs", left)
	}
}

func TestBundle(t *testing.T) {
	s := begin(t)
	s.Kubectl("apply", "--server-side", "--filename", file("olm", "prerequisites.yaml"))
	csv := s.playOLM(file("olm", "bundle"))
	s.recycleADisk()
	s.tryExamples(csv)
	s.Kubectl("delete", "--filename", file("olm", "prerequisites.yaml"), ours)
}
