package release

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
)

func TestVersionsSortAsTheirCommitsDo(t *testing.T) {
	var previous *version.Version
	for _, tc := range []struct{ described, want string }{
		{"012345678901", "0.1.0-0.g012345678901"},
		{"012345678901-dirty", "0.1.0-0.g012345678901.dirty"},
		{"dev", "0.1.0-dev"},
		{"v1.2.9-rc.1", "1.2.9-rc.1"},
		{"v1.2.9-rc.1-3-gabcdef012345", "1.2.9-rc.1.3.gabcdef012345"},
		{"v1.2.9", "1.2.9"},
		{"v1.2.9-dirty", "1.2.10-0.0.dirty"},
		{"v1.2.9-9-gfbcdef012345", "1.2.10-0.9.gfbcdef012345"},
		{"v1.2.9-10-gabcdef012345-dirty", "1.2.10-0.10.gabcdef012345.dirty"},
		{"v1.2.10-rc.1", "1.2.10-rc.1"},
	} {
		got, err := semantic(tc.described, "0.1.0")
		if err != nil || got != tc.want {
			t.Fatalf("%s gave %q, %v; want %s", tc.described, got, err, tc.want)
		}
		current := version.MustParseSemantic(got)
		if previous != nil && !previous.LessThan(current) {
			t.Errorf("%s does not sort after %s", current, previous)
		}
		previous = current
	}
}

func TestTagThatIsNoVersionIsRefused(t *testing.T) {
	for _, described := range []string{"v1", "v1.2-3-gabcdef012345", "v01.2.3", "v1.2.3_final"} {
		if got, err := semantic(described, "0.1.0"); err == nil || !strings.Contains(err.Error(), "v1.2.3-rc.1") {
			t.Errorf("%s gave %q, %v", described, got, err)
		}
	}
}
