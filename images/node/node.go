// Package node builds the image that kind nodes boot from, without pulling anything: a Debian root
// filesystem, kind's own boot files, and the Kubernetes binaries that are on PATH.
package node

import (
	"context"
	"io"
	"path/filepath"

	"nodekit.dev/nodekit/images/internal/debian"
)

// Repository is the image's name. Its tag is a hash of the inputs.
const Repository = "localhost/nodekit/node"

// Ensure returns the image's reference, building it first unless the container engine has one made from the
// same inputs. engine is the engine's command.
func Ensure(ctx context.Context, engine string, progress io.Writer) (string, error) {
	in, err := findInputs(ctx)
	if err != nil {
		return "", err
	}
	tag, err := in.hash()
	if err != nil {
		return "", err
	}
	ref := Repository + ":" + tag

	r := debian.Recipe{Kind: "node", Options: []string{"--include=" + packages}, Progress: progress}
	r.Finish = func(ctx context.Context, root debian.Root, work, ref string) error {
		return finish(ctx, rootfs{root}, in, work, engine, ref)
	}
	return ref, r.Ensure(ctx, in.sources, ref, func() bool {
		_, err := debian.Output(ctx, engine, "image", "inspect", ref)
		return err == nil
	})
}

func finish(ctx context.Context, root rootfs, in inputs, work, engine, ref string) error {
	if err := root.installKind(ctx); err != nil {
		return err
	}
	if err := root.installKubernetes(ctx, in); err != nil {
		return err
	}

	archive := filepath.Join(work, "root.tar")
	if _, err := debian.Output(ctx, "tar", "--numeric-owner", "-C", string(root.Root), "-cf", archive, "."); err != nil {
		return err
	}
	_, err := debian.Output(ctx, engine, "import",
		"--change", `ENTRYPOINT ["/usr/local/bin/entrypoint", "/sbin/init"]`,
		"--change", "ENV container=docker",
		"--change", "ENV PATH="+debian.SystemPath,
		"--change", "STOPSIGNAL 37", // SIGRTMIN+3 halts systemd.
		archive, ref)
	return err
}
