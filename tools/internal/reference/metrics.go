package reference

import (
	"cmp"
	"errors"
	"go/ast"
	"go/types"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

type metric struct {
	name, kind, help string
	labels           []string
}

// metricsPage reads the source, because a running program shows a labelled metric only once it has a series.
func metricsPage(tree fs.FS, components []string) (*page, error) {
	p := newPage("Metrics", "the metrics' definitions in the Go code")
	p.paragraph("Each program also serves its libraries' metrics, such as `go_*` and `process_*`.")
	for _, component := range components {
		metrics, err := findMetrics(tree, component)
		if err != nil {
			return nil, err
		}
		p.heading(component)
		p.table("Metric", "Type", "Labels", "Meaning")
		for _, m := range metrics {
			p.row(code(m.name), m.kind, codes(m.labels), prose(m.help))
		}
	}
	return p, nil
}

func findMetrics(tree fs.FS, component string) (metrics []metric, _ error) {
	err := fs.WalkDir(tree, component, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		s, err := readSource(tree, dir, "github.com/prometheus/client_golang/prometheus")
		if s == nil {
			return err
		}
		for _, call := range s.calls {
			found, callErr := s.metricsOf(call)
			metrics, err = append(metrics, found...), errors.Join(err, callErr)
		}
		return err
	})
	slices.SortFunc(metrics, func(a, b metric) int { return cmp.Compare(a.name, b.name) })
	return metrics, err
}

var constructor = regexp.MustCompile(`\.New(Counter|Gauge|Histogram|Summary|Desc)(Vec|Func)?$`)

// metricsOf returns what a call defines: nothing, one metric, or in a helper function one for each of its callers.
func (s *source) metricsOf(call *ast.CallExpr) (metrics []metric, _ error) {
	match := constructor.FindStringSubmatch(types.ExprString(call.Fun))
	if match == nil {
		return nil, nil
	}
	for _, e := range s.evaluators(call) {
		m := metric{kind: strings.ToLower(match[1])}
		if match[1] == "Desc" {
			m = metric{name: e.text(call.Args[0]), help: e.text(call.Args[1]), labels: e.texts(call.Args[2]), kind: "gauge"}
			// A description has no type. By Prometheus' convention the name tells.
			if strings.HasSuffix(m.name, "_total") {
				m.kind = "counter"
			}
		} else {
			m.readOptions(e, call.Args[0])
		}
		if match[2] == "Vec" {
			m.labels = append(m.labels, e.texts(call.Args[1])...)
		}
		if e.err != nil {
			return nil, e.err
		}
		metrics = append(metrics, m)
	}
	return metrics, nil
}

func (m *metric) readOptions(e *evaluator, options ast.Expr) {
	for _, field := range e.pairs(options) {
		switch types.ExprString(field.Key) {
		case "Name":
			m.name = e.text(field.Value)
		case "Help":
			m.help = e.text(field.Value)
		case "ConstLabels":
			for _, label := range e.pairs(field.Value) {
				m.labels = append(m.labels, e.text(label.Key))
			}
		case "Namespace", "Subsystem":
			e.refuse(field.Key)
		}
	}
}
