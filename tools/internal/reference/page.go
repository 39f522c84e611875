package reference

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// page is Markdown in the making.
type page struct{ bytes.Buffer }

func newPage(title, source string) *page {
	p := &page{}
	fmt.Fprintf(p, "# %s\n\n`tools/generate` writes this page from %s.\n", title, source)
	return p
}

func (p *page) heading(title string) { p.paragraph("## " + title) }

func (p *page) paragraph(markdown string) { fmt.Fprintf(p, "\n%s\n", markdown) }

func (p *page) verbatim(text string) { p.paragraph("```text\n" + strings.TrimSpace(text) + "\n```") }

func (p *page) table(columns ...string) {
	p.WriteString("\n")
	p.row(columns...)
	p.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

// row takes cells that are Markdown already. A bar ends a cell even inside code, unless it is escaped.
func (p *page) row(cells ...string) {
	for _, cell := range cells {
		p.WriteString(strings.TrimRight("| "+strings.ReplaceAll(cell, "|", `\|`), " ") + " ")
	}
	p.WriteString("|\n")
}

var (
	markup = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "[", `\[`, "$", `\$`)
	// manualPage is how the sources name a page of the manual.
	manualPage = regexp.MustCompile(`\bdocs/([\w/-]+\.md)`)
)

// prose makes one line of Markdown that shows a source's text as it is, with the manual's pages as links.
func prose(text string) string {
	return manualPage.ReplaceAllString(markup.Replace(strings.Join(strings.Fields(text), " ")), "[$1](../$1)")
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func codes(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = code(text)
	}
	return strings.Join(quoted, ", ")
}
