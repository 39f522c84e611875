package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/bazelbuild/rules_go/go/runfiles"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"nodekit.dev/nodekit/e2e/harness/cluster"
	"nodekit.dev/nodekit/images/node"
)

// Image is an OCI archive of one named image, such as Bazel's image rule makes.
type Image struct {
	// Archive is its path in the workspace: the target //images:operator is "images/operator.tar".
	// An absolute path is taken as it is.
	Archive string
	// ChartValue, if any, is set to the image's reference when the chart is installed.
	ChartValue string
}

// The components' images.
var (
	Operator  = Image{Archive: "images/operator.tar", ChartValue: "operator.image"}
	Diskmaker = Image{Archive: "images/diskmaker.tar", ChartValue: "diskmaker.image"}
	DaemonJob = Image{Archive: "images/daemonjob.tar", ChartValue: "daemonjob.image"}
	Nodecfg   = Image{Archive: "images/nodecfg.tar", ChartValue: "nodecfg.image"}

	tenantImage = Image{Archive: "e2e/harness/tenant/tenant-image.tar"}
)

// runfile finds a file of the workspace among the program's Bazel data.
func runfile(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	found, err := runfiles.Rlocation("nodekit/" + path)
	if err == nil {
		_, err = os.Stat(found)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not in this program's Bazel data: %w", path, err)
	}
	return found, nil
}

func (su *Suite) setUp(ctx context.Context, nodeImage string) error {
	log.SetLogger(klog.Background())
	config := cluster.Config{Workers: su.workers(), NodeImage: nodeImage}
	su.images = map[Image]cluster.Image{}
	for _, image := range append([]Image{tenantImage}, su.Images...) {
		archive, err := runfile(image.Archive)
		if err != nil {
			return err
		}
		su.images[image], err = cluster.ReadImage(archive)
		if err != nil {
			return err
		}
		config.Images = append(config.Images, su.images[image])
	}

	err := step("Node image ready", func() (err error) {
		if nodeImage != "" {
			return su.box.Pull(ctx, nodeImage)
		}
		config.NodeImage, err = node.Ensure(ctx, string(su.box.Engine()), os.Stdout)
		return err
	})
	if err != nil {
		return err
	}
	if !su.keep || !su.reuse(ctx, config) {
		what := fmt.Sprintf("Cluster %s up: one control plane, %d workers", su.ClusterName(), config.Workers)
		err := step(what, func() (err error) {
			su.cluster, err = cluster.Create(ctx, su.box, config)
			if err != nil {
				return err
			}
			return su.connect()
		})
		if err != nil {
			return err
		}
	}
	if su.Chart == nil {
		return su.uninstallChart(ctx)
	}
	return step("Helm chart installed", func() error { return su.installChart(ctx, *su.Chart) })
}

// reuse takes over a kept cluster. If it can't, it empties the sandbox for a new one.
func (su *Suite) reuse(ctx context.Context, config cluster.Config) bool {
	start := time.Now()
	var err error
	su.cluster, err = cluster.Reopen(ctx, su.box, config)
	if err == nil {
		err = su.connect()
	}
	if err == nil {
		err = su.clearEarlierRun(ctx)
	}
	if err == nil {
		progress("Cluster "+su.ClusterName()+" reused", start)
		return true
	}
	if !os.IsNotExist(err) {
		fmt.Println("The kept cluster can't be reused:", err)
	}
	if err := su.box.Empty(ctx); err != nil {
		fmt.Println(err)
	}
	return false
}

func (su *Suite) connect() error {
	types := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme)
	builder.Register(su.Schemes...)
	err := builder.AddToScheme(types)
	if err == nil {
		su.client, err = client.NewWithWatch(su.cluster.REST, client.Options{Scheme: types})
	}
	return err
}
