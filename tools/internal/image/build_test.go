package image

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestSameBytesAtAnyPathAndTime(t *testing.T) {
	archive := func(t *testing.T, spec Spec) []byte {
		dir, _ := built(t, spec)
		name := filepath.Join(t.TempDir(), "image.tar")
		if err := Archive(dir, name); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(name))(t)
	}
	first := archive(t, newSpec(t, "amd64", "arm64", "ppc64le", "s390x"))
	// The clock in here reads the year 2000.
	synctest.Test(t, func(t *testing.T) {
		spec := newSpec(t, "s390x", "ppc64le", "arm64", "amd64")
		slices.Reverse(spec.Links)
		if err := os.Chtimes(spec.Binaries["amd64"], time.Now(), time.Now()); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(first, archive(t, spec)) {
			t.Error("the archives differ")
		}
	})
}

func TestReleaseImage(t *testing.T) {
	spec := newSpec(t, "arm64")
	spec.Status = write(t, []byte("BUILD_HOST builder\nSTABLE_NODEKIT_REVISION 0a1b\nSTABLE_NODEKIT_VERSION v1.2.3\n"))
	dir, reference := built(t, spec)
	img := must(layoutBase(dir, "arm64"))(t)
	if err := validate.Image(img); err != nil {
		t.Error(err)
	}
	if want := "nodekit.dev/app:v1.2.3@" + must(img.Digest())(t).String(); reference != want {
		t.Errorf("reference is %s, want %s", reference, want)
	}
	want := v1.Config{
		Entrypoint: []string{"/usr/bin/app"}, User: "65532:65532", Env: []string{searchPath}, WorkingDir: "/",
		Labels: map[string]string{
			"org.opencontainers.image.title":    "app",
			"org.opencontainers.image.vendor":   "nodekit",
			"org.opencontainers.image.licenses": "Apache-2.0",
			"org.opencontainers.image.version":  "v1.2.3",
			"org.opencontainers.image.revision": "0a1b",
		},
	}
	if diff := cmp.Diff(want, must(img.ConfigFile())(t).Config); diff != "" {
		t.Error(diff)
	}
	files := headers(t, img)
	for name, mode := range map[string]int64{
		"/tmp": 0o1777, "/usr": 0o755, "/usr/bin/app": 0o755, "/scripts/b.sh": 0o755, "/etc/passwd": 0o644,
		"/etc/ssl/certs/ca-certificates.crt": 0o644, "/usr/share/zoneinfo/Europe/Oslo": 0o644,
	} {
		if got := files[name]; got == nil || got.Mode != mode {
			t.Errorf("%s is %+v, want mode %o", name, got, mode)
		}
	}
}

func TestLinksUnpackAsHardLinks(t *testing.T) {
	dir, _ := built(t, newSpec(t, "amd64"))
	layers := must(must(layoutBase(dir, "amd64"))(t).Layers())(t)
	layer := must(layers[len(layers)-1].Uncompressed())(t)
	defer layer.Close()
	root := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "tar", "-xf", "-", "-C", root)
	unpack.Stdin = layer
	if out, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
	binary := must(os.Lstat(filepath.Join(root, "usr/bin/app")))(t)
	for _, name := range []string{"a", "scripts/b.sh"} {
		if !os.SameFile(binary, must(os.Lstat(filepath.Join(root, name)))(t)) {
			t.Errorf("/%s is not a hard link to the binary", name)
		}
	}
}

func TestOnADockerBase(t *testing.T) {
	base := must(addLayer(empty.Image, "shell", []entry{file("/bin/sh", 0o755, nil)}))(t)
	config := must(base.ConfigFile())(t)
	config.OS, config.Architecture = "linux", "amd64"
	config.Config = v1.Config{Cmd: []string{"sh"}, Env: []string{"PATH=/bin"}}
	spec := newSpec(t, "amd64")
	spec.Base = t.TempDir()
	must(layout.Write(spec.Base, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: must(mutate.ConfigFile(base, config))(t)})))(t)

	dir, _ := built(t, spec)
	img := must(layoutBase(dir, "amd64"))(t)
	if files := headers(t, img); files["/bin/sh"] == nil || files["/usr/bin/app"] == nil || files["/etc/passwd"] != nil {
		t.Errorf("want the base's files and the binary, and nothing laid over the base's /etc; got %v", files)
	}
	if got := must(img.ConfigFile())(t).Config; got.Cmd != nil || !slices.Equal(got.Env, []string{"PATH=/bin"}) {
		t.Errorf("want the base's environment without its command; got %+v", got)
	}
	for _, layer := range must(img.Manifest())(t).Layers {
		if layer.MediaType != types.DockerLayer {
			t.Errorf("a Docker manifest names a layer of type %s", layer.MediaType)
		}
	}
}

func TestRefusals(t *testing.T) {
	armBase, _ := built(t, newSpec(t, "arm64", "s390x"))
	for want, change := range map[string]func(*Spec){
		"dynamically linked":        func(s *Spec) { s.Binaries["amd64"] = program(t, elf.EM_X86_64, elf.PT_INTERP) },
		"EM_AARCH64, not amd64":     func(s *Spec) { s.Binaries["amd64"] = program(t, elf.EM_AARCH64, elf.PT_LOAD) },
		"not a Linux program":       func(s *Spec) { s.Binaries["amd64"] = write(t, []byte("#!/bin/sh\n")) },
		"has no binary":             func(s *Spec) { s.Binaries = nil },
		"not a numeric UID":         func(s *Spec) { s.User = "nobody" },
		"not a clean absolute path": func(s *Spec) { s.Links = []string{"/usr/../../x"} },
		"given twice":               func(s *Spec) { s.Links = []string{s.Path} },
		"which is not a directory":  func(s *Spec) { s.Links = []string{"/usr/bin"} },
		"not an OCI layout":         func(s *Spec) { s.Base = t.TempDir() },
		"0 images for linux/amd64":  func(s *Spec) { s.Base = armBase },
	} {
		spec := newSpec(t, "amd64")
		change(&spec)
		if _, err := Build(spec, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestDestination(t *testing.T) {
	for registry, want := range map[string]string{
		"localhost:5000":         "localhost:5000/app:dev",
		"registry.example/team/": "registry.example/team/app:dev",
		"team":                   "",
		"":                       "",
		"https://localhost:5000": "",
		"localhost:5000/Team":    "",
	} {
		tag, err := Destination(registry, "nodekit.dev/app:dev")
		if (err != nil) != (want == "") || tag.String() != want {
			t.Errorf("%q: got %q, %v; want %q", registry, tag, err, want)
		}
	}
}
