package static_test

import (
	"strings"
	"testing"

	"nodekit.dev/nodekit/diskmaker/internal/static"
)

func TestHelpNamesEachVariable(t *testing.T) {
	_ = new(static.Settings).ReadEnvironment(func(name string) string {
		if entry := "  " + name + " "; !strings.Contains(static.Variables, entry) {
			t.Errorf("the help lacks %s", name)
		}
		return ""
	})
}
