package testrun

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nodekit.dev/nodekit/tools/internal/checkout"
)

// Bazel runs `bazel test` with these arguments, and records the cases. It runs every test afresh:
// results depend on the kernel and the cluster, which Bazel's cache can't see. It returns, by
// package, the folders in which failed tests may have saved files; the next run empties them.
func Bazel(ctx context.Context, repo checkout.Checkout, results *Tally, args ...string) (saved map[string]string, err error) {
	events, err := os.CreateTemp("", "nodekit-bazel-events")
	if err != nil {
		return nil, err
	}
	defer os.Remove(events.Name())
	defer events.Close()

	// Without this, rules_go reports only the cases that failed.
	repo.Env = append(slices.Clip(repo.Env), "GO_TEST_WRAP_TESTV=1")
	// Through tools/run, as repo.Env may name another Kubernetes.
	runErr := repo.Run(ctx, "tools/run", append([]string{
		"bazel", "test", "--keep_going", "--nocache_test_results", "--curses=no", "--show_progress_rate_limit=60",
		"--build_event_json_file=" + events.Name(),
	}, args...)...)
	saved, err = readBazelEvents(events, results)
	return saved, errors.Join(runErr, err)
}

// bazelEvent is the part of a Build Event Protocol message that tells of one test run, or of one target's build.
type bazelEvent struct {
	ID struct {
		TestResult, TargetCompleted struct{ Label string }
	}
	TestResult *struct {
		Status           string
		TestActionOutput []struct{ Name, URI string }
	}
	Completed *struct{ Success bool }
}

func packageOf(label string) string {
	pkg, _, _ := strings.Cut(strings.TrimPrefix(label, "//"), ":")
	return pkg
}

func readBazelEvents(events io.Reader, results *Tally) (saved map[string]string, err error) {
	saved = map[string]string{}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var event bazelEvent
		if err := decoder.Decode(&event); err != nil {
			return saved, fmt.Errorf("reading Bazel's events: %w", err)
		}
		if event.Completed != nil && !event.Completed.Success {
			results.Record(Case{Package: packageOf(event.ID.TargetCompleted.Label), Problem: "did not build"})
		}
		if event.TestResult == nil {
			continue
		}
		pkg, passed := packageOf(event.ID.TestResult.Label), event.TestResult.Status == "PASSED"
		var target Tally
		for _, output := range event.TestResult.TestActionOutput {
			if output.Name != "test.xml" {
				continue
			}
			location, err := url.Parse(output.URI)
			if err == nil {
				if !passed {
					saved[pkg] = filepath.Join(filepath.Dir(location.Path), "test.outputs")
				}
				err = readJUnit(location.Path, pkg, &target)
			}
			if err != nil {
				target.Record(Case{Package: pkg, Problem: err.Error()})
			}
		}
		if !passed {
			target.Record(Case{Package: pkg, Problem: strings.ToLower(event.TestResult.Status)})
		} else if len(target.cases) == 0 {
			target.Record(Case{Package: pkg, Problem: "ran no test cases"})
		}
		results.Merge(target)
	}
	return saved, nil
}

func readJUnit(file, pkg string, results *Tally) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var report struct {
		Cases []struct {
			Name    string  `xml:"name,attr"`
			Time    string  `xml:"time,attr"`
			Failure *string `xml:"failure"`
			Error   *string `xml:"error"`
			Skipped *string `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal(text, &report); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for _, read := range report.Cases {
		c := Case{Package: pkg, Name: read.Name}
		c.Seconds, _ = strconv.ParseFloat(read.Time, 64) // A case that never ended has none.
		if output := cmp.Or(read.Failure, read.Error); output != nil {
			c.Problem, c.Output = "failed", *output
		} else if read.Skipped != nil {
			c.Problem, c.Output = Skipped, *read.Skipped
		}
		results.Record(c)
	}
	return nil
}
