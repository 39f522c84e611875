// Package debian makes root filesystems from the Debian repositories that this machine uses.
package debian

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// SystemPath is PATH inside a Root.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ErrNoSources means that this machine has no Debian repository to build from.
var ErrNoSources = errors.New("apt knows no Debian repository: run apt-get update")

// Sources returns apt's one-line entries for the main component of the repositories that Debian itself signs.
func Sources(ctx context.Context) ([]string, error) {
	targets, err := Output(ctx, "apt-get", "indextargets", "--format", "$(ORIGIN)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)", "Created-By: Packages")
	if err != nil {
		return nil, err
	}
	return sourcesIn(targets)
}

func sourcesIn(indexTargets string) ([]string, error) {
	var sources []string
	for line := range strings.Lines(indexTargets) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 4 || f[0] != "Debian" || f[3] != "main" {
			continue
		}
		if source := "deb " + f[1] + " " + f[2] + " main"; !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	if len(sources) == 0 {
		return nil, ErrNoSources
	}
	return sources, nil
}

// Root is a directory that becomes an image.
type Root string

// Path is where the host sees a path of the image.
func (r Root) Path(inside string) string { return filepath.Join(string(r), inside) }

// install fills the directory with a minimal Debian. The options are mmdebstrap's, and its result is kept in cacheDir.
func (r Root) install(ctx context.Context, sources []string, cacheDir string, options ...string) error {
	args := slices.Concat([]string{"--variant=minbase", "--format=tar"}, options, []string{
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		strings.Fields(sources[0])[2],
	})
	key := sha256.Sum256(fmt.Append(nil, args, sources))
	archive := filepath.Join(cacheDir, fmt.Sprintf("debian-%x.tar", key[:8]))
	if _, err := os.Stat(archive); err != nil {
		partial := filepath.Join(cacheDir, "debian.partial")
		if _, err := Output(ctx, "mmdebstrap", append(append(args, partial), sources...)...); err != nil {
			return err
		}
		if err := os.Rename(partial, archive); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(string(r), 0o755); err != nil {
		return err
	}
	_, err := Output(ctx, "tar", "--numeric-owner", "-C", string(r), "-xf", archive)
	return err
}

// Run runs a script inside the root filesystem. Its own namespaces keep it off the network, and end
// its mounts and daemons with it.
func (r Root) Run(ctx context.Context, script string, args ...string) (string, error) {
	script = "mount -t proc proc /proc; mount -t tmpfs run /run\n" + script
	cmd := exec.CommandContext(ctx, "chroot", append([]string{string(r), "/bin/sh", "-euc", script, "sh"}, args...)...)
	cmd.Env = []string{"PATH=" + SystemPath}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
	}
	return OutputOf(cmd)
}

// Output runs a command on the host, and returns what it printed.
func Output(ctx context.Context, name string, args ...string) (string, error) {
	return OutputOf(exec.CommandContext(ctx, name, args...))
}

// OutputOf returns what a command printed. The error carries both of its outputs.
func OutputOf(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
