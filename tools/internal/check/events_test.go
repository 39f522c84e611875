package check

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"nodekit.dev/nodekit/tools/internal/testrun"
)

func expect(t *testing.T, results testrun.Tally, passes int, failures ...string) {
	t.Helper()
	if diff := cmp.Diff(failures, results.Failures()); results.Passes() != passes || diff != "" {
		t.Errorf("%d passed, want %d\n%s", results.Passes(), passes, diff)
	}
}

func TestGoEvents(t *testing.T) {
	events := strings.ReplaceAll(`{"Action":"build-output","ImportPath":"@broken","Output":"undefined: x\n"}
{"Action":"fail","Package":"@broken"}
{"Action":"output","Package":"@a","Test":"TestGood","Output":"chatter\n"}
{"Action":"pass","Package":"@a","Test":"TestGood"}
{"Action":"skip","Package":"@a","Test":"TestLazy"}
{"Action":"output","Package":"@a","Test":"TestBad","Output":"got 1, want 2\n"}
{"Action":"fail","Package":"@a","Test":"TestBad"}
{"Action":"run","Package":"@a","Test":"TestHangs"}
{"Action":"fail","Package":"@a"}
not JSON
{"Action":"pass","Package":"@teardown","Test":"TestGood"}
{"Action":"fail","Package":"@teardown"}
`, "@", modulePrefix)
	var results testrun.Tally
	var log strings.Builder
	if err := readGoEvents(strings.NewReader(events), &log, &results); err != nil {
		t.Fatal(err)
	}
	expect(t, results, 2, "a TestBad: failed", "a TestHangs: did not finish", "a TestLazy: "+testrun.Skipped, "broken: failed", "teardown: failed")
	if want := "undefined: x\ngot 1, want 2\nnot JSON\n"; log.String() != want {
		t.Errorf("printed %q, want %q", &log, want)
	}
}
