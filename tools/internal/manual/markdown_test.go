// Package manual_test checks the manual against the product: its links, and its examples.
package manual_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nodekit.dev/nodekit/internal/testapi"
	"nodekit.dev/nodekit/tools/internal/checkout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// root is the checkout itself, even under Bazel: a page may link to any file, so no list of data would do.
func root(t *testing.T) string {
	t.Helper()
	name, err := testapi.RepoPath("go.mod")
	must(t, err)
	name, err = filepath.EvalSymlinks(name)
	must(t, err)
	return filepath.Dir(name)
}

// page is a Markdown file, parted into its fenced blocks and the rest.
type page struct {
	name, prose string
	blocks      []block
}

type block struct {
	language, text string
	line           int
}

var fenced = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func parse(name, text string) page {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	p := page{name: name, prose: fenced.ReplaceAllString(text, "")}
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		indent, language, body := text[at[2]:at[3]], text[at[4]:at[5]], text[at[6]:at[7]]
		p.blocks = append(p.blocks, block{language, strings.ReplaceAll("\n"+body, "\n"+indent, "\n")[1:], 1 + strings.Count(text[:at[0]], "\n")})
	}
	return p
}

func pages(t *testing.T) (all []page) {
	t.Helper()
	dir := root(t)
	names, err := checkout.Checkout{Dir: dir}.Files()
	must(t, err)
	for _, name := range names {
		if path.Ext(name) == ".md" && !strings.Contains(name, "testdata/") {
			text, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			all = append(all, parse(name, string(text)))
		}
	}
	if !slices.ContainsFunc(all, func(p page) bool { return p.name == "README.md" }) {
		t.Fatalf("%s has no README.md, so it is not the checkout", dir)
	}
	return all
}
