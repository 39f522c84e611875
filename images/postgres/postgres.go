// Package postgres builds a stand-in for the public image postgres:15 from Debian's packages, as test clusters can pull nothing.
package postgres

import (
	"context"
	_ "embed"
	"io"
	"os"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"nodekit.dev/nodekit/images/internal/debian"
)

// The name is the public image's, so that deploy/examples/postgres.yaml runs unchanged.
const name = "docker.io/library/postgres:15"

// The recipe is an input too: editing it must rebuild the image.
//
//go:embed postgres.go
var recipe string

// Without this, the package would make a database as it is installed.
const noDatabase = `mkdir -p "$1/etc/postgresql-common/createcluster.d" &&
echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.d/none.conf"`

// The user gets the public image's numbers. The query compiler is optional, and every node would unpack its 150 MB.
const setup = `
groupmod --gid 999 postgres
usermod --uid 999 postgres
rm -rf /usr/lib/postgresql/15/lib/llvmjit* /usr/lib/postgresql/15/lib/bitcode /usr/lib/*/libLLVM* /usr/lib/*/libz3*
rm -rf /usr/share/doc /usr/share/i18n /etc/ssl/private
`

// Ensure returns the path of the image's OCI archive, and builds it first unless it is cached.
func Ensure(ctx context.Context, progress io.Writer) (string, error) {
	r := debian.Recipe{Kind: "postgres", Options: []string{"--include=postgresql-15", "--setup-hook=" + noDatabase}, Finish: finish, Progress: progress}
	return r.EnsureFile(ctx, "postgres-%x.tar", recipe)
}

func finish(ctx context.Context, root debian.Root, work, archive string) error {
	if _, err := root.Run(ctx, setup); err != nil {
		return err
	}
	layer, dir, draft := filepath.Join(work, "layer.tar"), filepath.Join(work, "layout"), filepath.Join(work, "image.tar")
	if _, err := debian.Output(ctx, "tar", "--numeric-owner", "-C", string(root), "-cf", layer, "."); err != nil {
		return err
	}
	if err := writeLayout(dir, layer); err != nil {
		return err
	}
	if _, err := debian.Output(ctx, "tar", "-C", dir, "-cf", draft, "oci-layout", "index.json", "blobs"); err != nil {
		return err
	}
	return os.Rename(draft, archive)
}

// writeLayout gives the image the public one's PATH and stop signal. It lacks that one's entrypoint, which the example doesn't use.
func writeLayout(dir, layerFile string) error {
	layer, err := os.ReadFile(layerFile)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=" + debian.SystemPath + ":/usr/lib/postgresql/15/bin"}, StopSignal: "SIGINT"},
	})
	if err != nil {
		return err
	}
	// The layer is not compressed, because every node unpacks it.
	image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
	if err != nil {
		return err
	}
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendImage(image, layout.WithAnnotations(map[string]string{"io.containerd.image.name": name}))
}
