package spelling

import (
	"slices"
	"testing"
)

func TestSuggest(t *testing.T) {
	known := slices.Values([]string{"maxPods", "maxOpenFiles", "port"})
	for name, want := range map[string]string{"MAX-PODS": "; did you mean maxPods?", "prot": "; did you mean port?", "banana": ""} {
		if got := Suggest(name, known); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
