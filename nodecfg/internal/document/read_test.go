package document

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func load(t *testing.T, text string) (*Value, error) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "f.yml")
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(name)
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       `null`,
		"\ufeffa: 1\r\nb: x\r\n":                 `{"a":1,"b":"x"}`,
		"---\na: 1\n---\n# nothing more\n":       `{"a":1}`,
		"{\n\t\"a\": [\n\t\t1\n\t]\n}":           `{"a":[1]}`,
		`{"a": "\/x \ud83d\ude00"}`:              `{"a":"/x 😀"}`,
		`[yes, Off, "no", y, 3.10, .5, 0x10, ~]`: `[true,false,"no","y",3.10,0.5,16,null]`,
		"[.inf, 2001-01-01, []]":                 `[".inf","2001-01-01",[]]`,
		"on: 1\n010: 2":                          `{"010":2,"on":1}`,
		"a: {{ b }}":                             `{"a":"{{ ... }}"}`,
	} {
		value, err := load(t, text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got, err := value.MarshalJSON(); string(got) != want {
			t.Errorf("%q gave %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	deep := func(text string) string { return strings.Repeat("[", 60) + text + strings.Repeat("]", 60) }
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := range 40 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"a: 1\n---\nb: 2": "f.yml:3: a second document",
		"a: [":            "f.yml is not valid YAML or JSON: line 1",
		"a:\n\tb: 1":      "line 2 has a tab",
		"a: &a [*a]":      "inside its own anchor",
		"a: &a " + deep("") + "\nb: " + deep("*a"): "f.yml:2: nested deeper",
		"<<: 1":      "<< takes mappings",
		string(bomb): "aliases expand to more than",
		strings.Repeat("[", 200) + strings.Repeat("]", 200): "nested deeper",
		strings.Repeat("#", maxBytes+1):                     "larger than the limit of 16 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
}
