// Package upgrade_test upgrades a cluster that holds live data, from an earlier commit's chart and images to this one's.
package upgrade_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/lifecycle/life"
)

var (
	earlierDir = flag.String("earlier", "", "the absolute path of a checkout of the earlier commit, in which Bazel has built the images")

	chore      = harness.Image{Archive: "e2e/daemonjob/chore-image.tar"}
	components = []harness.Image{harness.Operator, harness.Diskmaker, harness.DaemonJob, harness.NTH, harness.Nodecfg}
	suite      = life.Suite("upgrade", chore)
)

func TestMain(m *testing.M) {
	flag.Parse()
	for _, image := range components {
		old := earlier(image)
		if _, err := os.Stat(old.Archive); err != nil || !filepath.IsAbs(old.Archive) {
			fmt.Fprintf(os.Stderr, "-earlier=%q is not the absolute path of a checkout that has built %s. This builds one, and runs the suite:\n"+
				"  tools/conformance -stages=upgrade -upgrade-from=COMMIT\n", *earlierDir, image.Archive)
			os.Exit(2)
		}
		suite.Images = append(suite.Images, old)
	}
	// The story installs the earlier chart, which must be the first to make the CRDs.
	suite.Chart = nil
	os.Exit(suite.Main(m))
}

// version picks one commit's build of an image.
type version func(harness.Image) harness.Image

func current(image harness.Image) harness.Image { return image }

func earlier(image harness.Image) harness.Image {
	return harness.Image{Archive: filepath.Join(*earlierDir, "bazel-bin", image.Archive)}
}

func (s *site) imageSettings(of version) (settings []string) {
	s.Helper()
	for _, image := range components {
		ref := s.Image(of(image))
		if image == harness.NTH {
			_, tag, _ := strings.Cut(ref, ":")
			settings = append(settings, "nth.image.tag="+tag)
		} else {
			settings = append(settings, image.ChartValue+"="+ref)
		}
	}
	return settings
}

func (s *site) installEarlier() {
	s.Helper()
	values := life.Values + fmt.Sprintf(`
classes:
  - {name: %s, hostDir: %s, volumeMode: Block, blockCleanerCommand: [/scripts/dd_zero.sh], storageClass: true}
`, s.staticClass(), s.staticDir()) + s.cloud.HandlerValues(harness.KeyValues+"\ntaintNode: true")
	s.InstallChart(harness.Chart{Dir: filepath.Join(*earlierDir, "deploy/chart"), Values: values, Set: s.imageSettings(earlier)})
}
