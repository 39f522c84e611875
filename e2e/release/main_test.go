// Package release installs a release in each of the ways that it offers, from a copy outside the checkout.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bazelbuild/rules_go/go/runfiles"

	"nodekit.dev/nodekit/e2e/harness"
)

// copyVariable hands the copy to the process that the harness starts for the tests.
const copyVariable = "NODEKIT_RELEASE_COPY"

var suite = &harness.Suite{Name: "release", Workers: 1}

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if os.Getenv(copyVariable) == "" {
		dir, err := os.MkdirTemp("", "nodekit-release")
		if err == nil {
			defer os.RemoveAll(dir)
			err = download(dir)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	// No ChartValue: the manifests must name these images by themselves.
	for _, name := range []string{"daemonjob", "diskmaker", "nodecfg", "nth", "operator"} {
		suite.Images = append(suite.Images, harness.Image{Archive: file("images", name+".tar")})
	}
	return suite.Main(m)
}

// download copies the release to dir, and verifies it as a user would.
func download(dir string) error {
	built, err := runfiles.Rlocation("nodekit/deploy/host-release")
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(built))
	}
	if err != nil {
		return fmt.Errorf("%w: run `tools/run bazel test //e2e/release/...`", err)
	}
	verify := exec.Command("sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS")
	verify.Dir = dir
	if out, err := verify.CombinedOutput(); err != nil {
		return fmt.Errorf("sha256sum: %w\n%s", err, out)
	}
	return os.Setenv(copyVariable, dir)
}

// file is a path in the copy.
func file(names ...string) string {
	return filepath.Join(os.Getenv(copyVariable), filepath.Join(names...))
}
