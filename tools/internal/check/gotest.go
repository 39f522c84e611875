package check

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"nodekit.dev/nodekit/tools/internal/testrun"
)

const modulePrefix = "nodekit.dev/nodekit/"

// race leaves out the packages whose tests need what Bazel builds: the cluster
// suites, which are tagged exclusive, and those tagged needs-bazel.
func (s suite) race(ctx context.Context, results *testrun.Tally) error {
	bazelOnly, err := s.repo.Words(ctx, "bazel", "query", "--output=package", `attr(tags, "\b(exclusive|needs-bazel)\b", tests(//...))`)
	if err != nil {
		return err
	}
	list := []string{"list", "-f", "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}"}
	packages, err := s.repo.Words(ctx, "go", append(list, s.packages...)...)
	if err != nil {
		return err
	}
	packages = slices.DeleteFunc(packages, func(p string) bool { return slices.Contains(bazelOnly, strings.TrimPrefix(p, modulePrefix)) })
	if len(packages) == 0 {
		fmt.Fprintln(s.repo.Log, "these packages have no unit tests")
		return nil
	}
	// This package takes twice as long as any other, so it would end alone if it began in its turn.
	if i := slices.Index(packages, modulePrefix+"operator/internal/scenario"); i > 0 {
		packages[0], packages[i] = packages[i], packages[0]
	}
	// By default the race detector keeps every process alive for a second after it has finished.
	// Collecting garbage less often saves an API server a fifth of its CPU time.
	repo := s.repo
	repo.Env = append(slices.Clip(repo.Env), "GORACE=atexit_sleep_ms=0", "GOGC=300")
	events, sink := io.Pipe()
	defer events.Close()
	go func() {
		// The longest packages mostly wait for an API server, so more run at once than there are cores.
		args := append([]string{"test", "-race", "-count=1", "-vet=off", "-timeout=20m", "-json", "-p", strconv.Itoa(runtime.NumCPU() + 2)}, packages...)
		sink.CloseWithError(repo.RunTo(ctx, sink, "go", args...))
	}()
	return readGoEvents(events, s.repo.Log, results)
}

// goEvent is a line of `go test -json`.
type goEvent struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// readGoEvents prints a line for each package, and the output of what did not pass.
func readGoEvents(events io.Reader, log io.Writer, results *testrun.Tally) error {
	output := map[testrun.Case][]byte{}
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			// What is left never finished: a timeout or a crash took its package down.
			for c, text := range output {
				fmt.Fprintf(log, "%s", text)
				c.Problem = "did not finish"
				results.Record(c)
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		var event goEvent
		if json.Unmarshal(line, &event) != nil {
			fmt.Fprintf(log, "%s", line)
			continue
		}
		c := testrun.Case{Package: strings.TrimPrefix(event.Package, modulePrefix), Name: event.Test}
		switch event.Action {
		case "build-output":
			fmt.Fprint(log, event.Output)
		case "run", "output":
			output[c] = append(output[c], event.Output...)
		case "pass":
			if c.Name == "" {
				fmt.Fprintf(log, "ok  %s (%.1fs)\n", c.Package, event.Elapsed)
			} else {
				results.Record(c)
			}
			delete(output, c)
		case "fail", "skip":
			fmt.Fprintf(log, "%s", output[c])
			delete(output, c)
			c.Problem = map[string]string{"fail": "failed", "skip": testrun.Skipped}[event.Action]
			results.Record(c)
		}
	}
}
