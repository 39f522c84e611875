package manual_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN_ -]`)
	example    = regexp.MustCompile(`deploy/examples/[\w/-]+\.yaml`)
)

// anchors are those that GitHub gives the headings.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(link.ReplaceAllString(match[1], "")), ""), " ", "-")
		anchor := slug
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", slug, n)
		}
		anchors[anchor] = true
	}
	return anchors
}

// targets are the places in the checkout that the page links to, and the examples that it names.
func (p page) targets() []string {
	targets := example.FindAllString(p.prose, -1)
	for _, b := range p.blocks {
		targets = append(targets, example.FindAllString(b.text, -1)...)
	}
	for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(p.prose, ""), -1) {
		switch to := match[1]; {
		case strings.HasPrefix(to, "#"):
			targets = append(targets, p.name+to)
		case !strings.Contains(to, "://"):
			targets = append(targets, path.Join(path.Dir(p.name), to))
		}
	}
	return targets
}

func TestLinksLeadSomewhere(t *testing.T) {
	dir, all := root(t), pages(t)
	anchors := map[string]map[string]bool{}
	for _, p := range all {
		anchors[p.name] = p.anchors()
	}
	for _, p := range all {
		for _, target := range p.targets() {
			file, anchor, _ := strings.Cut(target, "#")
			if _, err := os.Stat(filepath.Join(dir, file)); err != nil || !filepath.IsLocal(file) {
				t.Errorf("%s: the checkout has no %s", p.name, file)
			} else if anchor != "" && !anchors[file][anchor] {
				t.Errorf("%s: %s has no heading for #%s", p.name, file, anchor)
			}
		}
	}
}

func TestEveryPageIsLinkedTo(t *testing.T) {
	all, linked := pages(t), map[string]bool{}
	for _, p := range all {
		for _, target := range p.targets() {
			if file, _, _ := strings.Cut(target, "#"); file != p.name {
				linked[file] = true
			}
		}
	}
	for _, p := range all {
		if strings.HasPrefix(p.name, "docs/") && !linked[p.name] {
			t.Errorf("no page links to %s", p.name)
		}
	}
}
