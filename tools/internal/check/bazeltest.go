package check

import (
	"context"
	"path"

	"nodekit.dev/nodekit/tools/internal/testrun"
)

func (s suite) bazel(ctx context.Context, results *testrun.Tally) error {
	var patterns []string
	for _, pattern := range s.packages {
		patterns = append(patterns, bazelPattern(pattern))
	}
	_, err := testrun.Bazel(ctx, s.repo, results, patterns...)
	return err
}

func bazelPattern(goPattern string) string {
	return "/" + path.Join("/", goPattern) + ":all"
}
