package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/generate"
	"nodekit.dev/nodekit/tools/internal/testrun"
)

var (
	shebang  = regexp.MustCompile(`^#![^\n]*\b(ba)?sh\b`)
	starlark = regexp.MustCompile(`(^|/)(BUILD\.bazel|WORKSPACE)$|\.bzl$`)
)

// toolModules are the repository's other Go modules.
func (s suite) toolModules() (modules []checkout.Checkout) {
	for _, dir := range []string{"tools/awspeers", "tools/etcd", "tools/olmcheck"} {
		module := s.repo
		module.Dir = filepath.Join(module.Dir, dir)
		modules = append(modules, module)
	}
	return modules
}

func (s suite) shellcheck(ctx context.Context, _ *testrun.Tally) error {
	files, err := s.repo.Files()
	if err != nil {
		return err
	}
	args := []string{"--external-sources", "--"}
	for _, name := range files {
		isScript := path.Ext(name) == ".sh"
		if path.Ext(name) == "" {
			content, err := os.ReadFile(filepath.Join(s.repo.Dir, name))
			if err != nil {
				return err
			}
			isScript = shebang.Match(content)
		}
		if isScript {
			args = append(args, name)
		}
	}
	return s.repo.Run(ctx, "shellcheck", args...)
}

func (s suite) buildifier(ctx context.Context, _ *testrun.Tally) error {
	files, err := s.repo.Files()
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(name string) bool { return !starlark.MatchString(name) })
	return s.repo.Run(ctx, "buildifier", append([]string{"-mode=check", "-lint=warn", "--"}, files...)...)
}

func (s suite) actionlint(ctx context.Context, _ *testrun.Tally) error {
	// Named, as it finds them itself only in a Git checkout.
	workflows, err := fs.Glob(os.DirFS(s.repo.Dir), ".github/workflows/*.y*ml")
	if err != nil {
		return err
	}
	return s.repo.Run(ctx, "actionlint", workflows...)
}

func (s suite) tidy(ctx context.Context, _ *testrun.Tally) error {
	var errs []error
	for _, module := range append(s.toolModules(), s.repo) {
		if err := module.Run(ctx, "go", "mod", "tidy", "-diff"); err != nil {
			errs = append(errs, fmt.Errorf("run `go mod tidy -C %s`: %w", module.Dir, err))
		}
	}
	return errors.Join(errs...)
}

func (s suite) generated(ctx context.Context, _ *testrun.Tally) error {
	return generate.For(s.repo).Check(ctx)
}

// vet and lint ask for -race only to share the compiled dependencies of the race step.
func (s suite) vet(ctx context.Context, _ *testrun.Tally) error {
	return s.repo.Run(ctx, "go", append([]string{"vet", "-race"}, s.packages...)...)
}

func (s suite) lint(ctx context.Context, _ *testrun.Tally) error {
	flags, err := s.repo.Words(ctx, "go", "env", "GOFLAGS")
	if err != nil {
		return err
	}
	repo := s.repo
	repo.Env = append(slices.Clip(repo.Env), "GOFLAGS="+strings.Join(append(flags, "-race"), " "))
	errs := []error{repo.Run(ctx, "golangci-lint", append([]string{"run"}, s.packages...)...)}
	for _, module := range s.toolModules() {
		// The other linters would analyse all of etcd for the sake of one call.
		errs = append(errs, module.Run(ctx, "golangci-lint", "run", "--fast-only"))
	}
	return errors.Join(errs...)
}
