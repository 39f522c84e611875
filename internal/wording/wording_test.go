package wording

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestList(t *testing.T) {
	for limit, want := range map[int]string{3: "a, b, c", 1: "a, and 2 more"} {
		if got := List([]string{"a", "b", "c"}, ", ", limit); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	if got := Clip(strings.Repeat("é", MaxMessage)); len(got) > MaxMessage || !utf8.ValidString(got) {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
