package debian

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Recipe says how one kind of image is made from a root filesystem.
type Recipe struct {
	// Kind names the image's cache, which also keeps the root filesystem between builds.
	Kind string
	// Options are given to mmdebstrap.
	Options []string
	// Finish makes the image. It may put files in the directory work, which is removed afterwards.
	Finish func(ctx context.Context, root Root, work, image string) error
	// Progress is told when a build starts, because one takes a minute or more.
	Progress io.Writer
}

// EnsureFile returns the path of an image that is kept in the cache, and builds it first unless it is there.
// The format makes its name from a hash of the inputs and this machine's repositories.
func (r Recipe) EnsureFile(ctx context.Context, format, inputs string) (string, error) {
	cache, err := r.cacheDir()
	if err != nil {
		return "", err
	}
	sources, err := Sources(ctx)
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, inputs, sources))
	path := filepath.Join(cache, fmt.Sprintf(format, key[:8]))
	return path, r.Ensure(ctx, sources, path, func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// Ensure waits until no other process is building an image of the kind, and then builds this one unless it exists.
func (r Recipe) Ensure(ctx context.Context, sources []string, image string, exists func() bool) error {
	cache, err := r.cacheDir()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(cache)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil || exists() {
		return err
	}
	fmt.Fprintf(r.Progress, "Building the %s image %s; later runs reuse it\n", r.Kind, image)
	if err := r.build(ctx, sources, cache, image); err != nil {
		return fmt.Errorf("building the %s image: %w", r.Kind, err)
	}
	return nil
}

func (r Recipe) build(ctx context.Context, sources []string, cache, image string) error {
	// The name is fixed so that the next build removes what a killed one left.
	work := filepath.Join(cache, "work")
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	root := Root(filepath.Join(work, "root"))
	if err := root.install(ctx, sources, cache, r.Options...); err != nil {
		return err
	}
	return r.Finish(ctx, root, work, image)
}

func (r Recipe) cacheDir() (string, error) {
	if dir := os.Getenv("NODEKIT_CACHE"); dir != "" {
		return filepath.Join(dir, r.Kind+"-image"), nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "nodekit", r.Kind+"-image"), err
}
