package check

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/testrun"
)

// shared matches what any component may import: the root internal/ and each api/.
var shared = regexp.MustCompile(`^//(internal|[^/:]+/api)[/:]`)

// visibility checks that Bazel would refuse every import that the layout
// forbids. Gazelle sees to that inside internal/ folders, but makes any other library public.
func (s suite) visibility(ctx context.Context, _ *testrun.Tally) error {
	var errs []error
	for _, component := range checkout.Components() {
		query := fmt.Sprintf("visible(//%[1]s/cmd/%[1]s, kind(go_library, //...))", component)
		visible, err := s.repo.Words(ctx, "bazel", "query", query)
		errs = append(errs, err, overexposed(component, visible))
	}
	return errors.Join(errs...)
}

func overexposed(component string, visible []string) error {
	var errs []error
	for _, label := range visible {
		own := strings.HasPrefix(label, "//"+component+"/") || strings.HasPrefix(label, "//"+component+":")
		if !own && !shared.MatchString(label) {
			errs = append(errs, fmt.Errorf("%s could import %s: move that into an internal/ folder, or narrow its visibility", component, label))
		}
	}
	return errors.Join(errs...)
}
