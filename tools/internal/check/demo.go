package check

import (
	"context"
	"errors"
	"slices"

	"nodekit.dev/nodekit/tools/internal/testrun"
)

// demo runs the tour as a user would. It checks its own claims, and belongs to no one package.
func (s suite) demo(ctx context.Context, _ *testrun.Tally) error {
	if !slices.Contains(s.packages, "./...") {
		return nil
	}
	return errors.Join(s.repo.Run(ctx, "tools/demo"), s.repo.Run(context.WithoutCancel(ctx), "tools/demo", "--down"))
}
