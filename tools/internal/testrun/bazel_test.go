package testrun

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBazelEvents(t *testing.T) {
	event := func(pkg, status, cases string) string {
		report := filepath.Join(t.TempDir(), "a report.xml")
		if err := os.WriteFile(report, []byte("<testsuites><testsuite>"+cases+"</testsuite></testsuites>"), 0o600); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf(`{"id":{"testResult":{"label":"//%s:x_test"}},"testResult":{"status":%q,"testActionOutput":[{"name":"test.log"},{"name":"test.xml","uri":%q}]}}`,
			pkg, status, &url.URL{Scheme: "file", Path: report})
	}
	events := `{"id":{"progress":{}}}` +
		`{"id":{"targetCompleted":{"label":"//a:x_test"}},"completed":{"success":true}}` +
		`{"id":{"targetCompleted":{"label":"//broken:x_test"}},"completed":{}}` +
		event("a", "PASSED", `<testcase name="TestGood"/><testcase name="TestLazy"><skipped/></testcase>`) +
		event("b", "FAILED", `<testcase name="TestBad" time="1.5"><failure>got &lt;1&gt;</failure></testcase><testcase name="TestPanics"><error/></testcase>`) +
		event("empty", "PASSED", "") +
		event("slow", "TIMEOUT", `<testcase name="TestGood"/>`)
	var results Tally
	saved, err := readBazelEvents(strings.NewReader(events), &results)
	if err != nil {
		t.Fatal(err)
	}
	want := []Case{
		{Package: "a", Name: "TestGood"},
		{Package: "a", Name: "TestLazy", Problem: Skipped},
		{Package: "b", Name: "TestBad", Problem: "failed", Seconds: 1.5, Output: "got <1>"},
		{Package: "b", Name: "TestPanics", Problem: "failed"},
		{Package: "broken", Problem: "did not build"},
		{Package: "empty", Problem: "ran no test cases"},
		{Package: "slow", Problem: "timeout"},
		{Package: "slow", Name: "TestGood"},
	}
	if diff := cmp.Diff(want, results.Cases()); diff != "" {
		t.Error(diff)
	}
	if len(saved) != 2 || filepath.Base(saved["b"]) != "test.outputs" {
		t.Errorf("got the folders %v, want those of b and slow", saved)
	}
}
