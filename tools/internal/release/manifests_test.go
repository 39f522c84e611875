package release

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSpec describes the release v1.2.3 of a fresh copy of the real chart.
func newSpec(t *testing.T) ManifestSpec {
	t.Helper()
	const deploy = "../../../deploy"
	spec := ManifestSpec{
		Helm: filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "helm"), Chart: t.TempDir(),
		BundleTemplate: deploy + "/olm/bundle.yaml", Examples: deploy + "/examples",
		Images: []string{"daemonjob", "diskmaker", "nodecfg", "nth", "operator"}, Architectures: []string{"amd64"},
		Registry: "registry.example:5000/team/", Namespace: "disks",
		Status: filepath.Join(t.TempDir(), "status"), Out: t.TempDir(), BundleLayout: t.TempDir(),
	}
	check(t, writeFile(spec.Status, []byte("STABLE_NODEKIT_VERSION v1.2.3\n")))
	source := os.DirFS(deploy + "/chart")
	check(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, name)
		check(t, err)
		spec.ChartFiles = append(spec.ChartFiles, name)
		return writeFile(filepath.Join(spec.Chart, name), content)
	}))
	return spec
}

func TestPackagedChartNamesOnlyTheReleasesImages(t *testing.T) {
	for name, ending := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
		t.Run(name, func(t *testing.T) {
			spec := newSpec(t)
			values := filepath.Join(spec.Chart, "values.yaml")
			text, err := os.ReadFile(values)
			check(t, err)
			check(t, writeFile(values, bytes.ReplaceAll(text, []byte("\n"), []byte(ending))))
			check(t, Manifests(spec))

			text, err = chart{helm: spec.Helm}.run("template", filepath.Join(spec.Out, "nodekit-1.2.3.tgz"),
				"--set=daemonjob.enabled=true,nodecfg.enabled=true,nth.enabled=true,classes[0].name=a,classes[0].hostDir=/mnt/a")
			check(t, err)
			var got, want []string
			for _, match := range regexp.MustCompile(`(?m)^ +(?:- )?image: "?([^"\s]+)`).FindAllSubmatch(text, -1) {
				got = append(got, string(match[1]))
			}
			for _, image := range spec.Images {
				want = append(want, "registry.example:5000/team/"+image+":v1.2.3")
			}
			slices.Sort(got)
			if diff := cmp.Diff(want, slices.Compact(got)); diff != "" {
				t.Errorf("images (-want +got):\n%s", diff)
			}
		})
	}
}

func TestManifestsDependOnNeitherPathNorTime(t *testing.T) {
	var sums [2]string
	for i := range sums {
		spec := newSpec(t)
		check(t, Manifests(spec))
		// Two builds within one second would agree on the time.
		list := exec.Command("tar", "--utc", "-tvzf", filepath.Join(spec.Out, "nodekit-1.2.3.tgz"))
		listing, err := list.Output()
		check(t, err)
		if bytes.Count(listing, []byte(" 1970-01-01 ")) != bytes.Count(listing, []byte("\n")) {
			t.Errorf("the chart's archive has the time of its making:\n%s", listing)
		}
		for _, dir := range []string{spec.Out, spec.BundleLayout} {
			text, err := checksums(os.DirFS(dir))
			check(t, err)
			sums[i] += string(text)
		}
	}
	if diff := cmp.Diff(sums[0], sums[1]); diff != "" {
		t.Error(diff)
	}
}

func TestManifestsRefuse(t *testing.T) {
	for _, tc := range []struct {
		name  string
		spoil func(*ManifestSpec)
		want  string
	}{
		{"a registry with a scheme", func(s *ManifestSpec) { s.Registry = "https://registry.example" }, "no scheme"},
		{"a registry with no host", func(s *ManifestSpec) { s.Registry = "team" }, "HOST[:PORT]"},
		{"a namespace that is no name", func(s *ManifestSpec) { s.Namespace = "a\nb" }, "RFC 1123"},
		{"an image that the chart doesn't name", func(s *ManifestSpec) { s.Images = []string{"other"} }, "nodekit.dev/other:dev"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			spec := newSpec(t)
			tc.spoil(&spec)
			if err := Manifests(spec); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want it to mention %q", err, tc.want)
			}
		})
	}
}
