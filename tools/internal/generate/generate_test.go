package generate

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/reference"
)

const (
	deepCopy = "agent/api/v1/zz_generated.deepcopy.go"
	role     = rbacDir + "/agent/role.yaml"
	oldCRD   = crdDir + "/removed.yaml"
)

// newRepo has stand-ins for the generators: `go` runs the given script, and `bazel` finds nothing to do.
func newRepo(t *testing.T, script string) (checkout.Checkout, files) {
	t.Helper()
	bin := t.TempDir()
	for name, text := range map[string]string{"go": script, "bazel": ""} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	repo := checkout.Checkout{Dir: t.TempDir(), Log: io.Discard}
	contents := files{
		"agent/api/v1/types.go":            []byte("new"),
		"deploy/chart/templates/role.yaml": []byte("by hand"),
		crdDir + "/empty.txt":              {},
		deepCopy:                           []byte("old"),
		oldCRD:                             []byte("old"),
	}
	if err := apply(repo.Dir, contents); err != nil {
		t.Fatal(err)
	}
	return repo, contents
}

func pagesOf(pages files) func(context.Context, checkout.Checkout) (map[string][]byte, error) {
	return func(context.Context, checkout.Checkout) (map[string][]byte, error) { return pages, nil }
}

func expect(t *testing.T, repo checkout.Checkout, want files) {
	t.Helper()
	got, err := read(repo, func(string) bool { return true })
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("the checkout differs (%v):\n%s", err, diff)
	}
}

func TestCheckNamesWhatUpdateThenFixes(t *testing.T) {
	repo, contents := newRepo(t, "mkdir -p "+filepath.Dir(role)+"; tee "+role+" <agent/api/v1/types.go >"+deepCopy)
	g := Generator{repo, []string{"agent"}, pagesOf(nil)}

	err := g.Check(t.Context())
	if want := strings.Join([]string{deepCopy, oldCRD, role}, " "); err == nil || !strings.HasSuffix(err.Error(), "tools/generate: "+want) {
		t.Errorf("got %v, want it to list %s", err, want)
	}
	expect(t, repo, contents)

	if err := g.Update(t.Context()); err != nil {
		t.Fatal(err)
	}
	contents[deepCopy], contents[role] = []byte("new"), []byte("new")
	delete(contents, oldCRD)
	expect(t, repo, contents)
	if err := g.Check(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestFailedGeneratorChangesNothing(t *testing.T) {
	repo, contents := newRepo(t, "echo half >"+deepCopy+"; exit 1")
	if err := (Generator{repo, []string{"agent"}, pagesOf(nil)}).Update(t.Context()); err == nil {
		t.Error("Update succeeded")
	}
	expect(t, repo, contents)
}

func TestAStaleOrSurplusPageIsFound(t *testing.T) {
	const kept, surplus = reference.Dir + "/a.md", reference.Dir + "/b.md"
	repo, _ := newRepo(t, "")
	if err := (Generator{repo, nil, pagesOf(files{kept: []byte("old"), surplus: []byte("old")})}).Update(t.Context()); err != nil {
		t.Fatal(err)
	}
	g := Generator{repo, nil, pagesOf(files{kept: []byte("new")})}
	if err := g.Check(t.Context()); err == nil || !strings.HasSuffix(err.Error(), kept+" "+surplus) {
		t.Errorf("got %v, want it to list both pages", err)
	}
	if err := errors.Join(g.Update(t.Context()), g.Check(t.Context())); err != nil {
		t.Error(err)
	}
}
