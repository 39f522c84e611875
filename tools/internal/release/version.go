package release

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	untagged = regexp.MustCompile(`^[0-9a-f]{12,}$`)
	afterTag = regexp.MustCompile(`^(.+)-(\d+)-(g[0-9a-f]+)$`)
	tagged   = regexp.MustCompile(`^v((?:0|[1-9]\d*)\.(?:0|[1-9]\d*))\.(0|[1-9]\d*)(-[0-9a-z.-]+)?$`)
)

// semantic turns what `git describe` says into the version that Helm and OLM insist on. A commit
// after a tag sorts after that tag and before the next. With no tag, it comes before chartVersion.
func semantic(described, chartVersion string) (string, error) {
	if described == "dev" {
		return chartVersion + "-dev", nil
	}
	tag, dirty := strings.CutSuffix(described, "-dirty")
	var distance, suffix string
	if dirty {
		suffix = ".dirty"
	}
	if untagged.MatchString(tag) {
		return chartVersion + "-0.g" + tag + suffix, nil
	}
	if m := afterTag.FindStringSubmatch(tag); m != nil {
		tag, distance = m[1], m[2]+"."+m[3]
	}
	m := tagged.FindStringSubmatch(tag)
	if m == nil {
		return "", fmt.Errorf("the tag %s should look like v1.2.3 or v1.2.3-rc.1", tag)
	}
	if distance == "" && !dirty {
		return tag[1:], nil
	}
	suffix = "." + cmp.Or(distance, "0") + suffix
	if m[3] != "" {
		return tag[1:] + suffix, nil
	}
	patch, err := strconv.Atoi(m[2])
	return fmt.Sprintf("%s.%d-0%s", m[1], patch+1, suffix), err
}
