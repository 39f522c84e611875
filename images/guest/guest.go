// Package guest builds the Debian system that //e2e/kernel boots in QEMU: a kernel, an initramfs and a root disk.
package guest

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"nodekit.dev/nodekit/images/internal/debian"
)

var (
	//go:embed guest.go
	recipe string
	//go:embed setup.sh
	setup string
)

const packages = "systemd-sysv,udev,kmod,iproute2,busybox-static,lvm2,mdadm,multipath-tools,kpartx," +
	"nvme-cli,smartmontools,sg3-utils,cryptsetup-bin,fdisk,e2fsprogs,xfsprogs"

// With no configuration of its own, mdadm would scan the host's disks as it is installed.
const noScan = `mkdir -p "$1/etc/mdadm" && printf "HOMEHOST <system>\nMAILADDR root\n" >"$1/etc/mdadm/mdadm.conf"`

// Kernels maps each version of Linux that there is an image of to the package that depends on its latest build.
var Kernels = map[string]string{"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}

// Image is a directory of files that are never changed.
type Image string

// Kernel is the kernel's file.
func (i Image) Kernel() string { return filepath.Join(string(i), "vmlinuz") }

// Initramfs mounts the virtio disk whose serial number is "root".
func (i Image) Initramfs() string { return filepath.Join(string(i), "initramfs") }

// RootDisk is a raw image of an ext4 filesystem.
func (i Image) RootDisk() string { return filepath.Join(string(i), "root.img") }

// Ensure returns the image with one of Kernels, and builds it first unless it is cached.
func Ensure(ctx context.Context, version string, progress io.Writer) (Image, error) {
	if Kernels[version] == "" {
		return "", fmt.Errorf("there is no guest with Linux %q", version)
	}
	r := debian.Recipe{Kind: "guest", Options: []string{"--include=" + packages, "--setup-hook=" + noScan}, Progress: progress}
	r.Finish = func(ctx context.Context, root debian.Root, work, image string) error {
		return finish(ctx, root, Kernels[version], Image(filepath.Join(work, "image")), Image(image))
	}
	path, err := r.EnsureFile(ctx, "linux-"+version+"-%x", recipe+setup)
	return Image(path), err
}

func finish(ctx context.Context, root debian.Root, kernel string, draft, image Image) error {
	if err := download(ctx, kernel, root.Path("tmp")); err != nil {
		return err
	}
	if _, err := root.Run(ctx, setup); err != nil {
		return err
	}
	if err := os.Rename(root.Path("out"), string(draft)); err != nil {
		return err
	}
	if _, err := debian.Output(ctx, "mkfs.ext4", "-q", "-d", string(root), draft.RootDisk(), "2G"); err != nil {
		return err
	}
	return os.Rename(string(draft), string(image))
}

var kernelDependency = regexp.MustCompile(`Depends: (linux-image-\S+)`)

// download fetches a kernel's package. It is only unpacked, as installing it would build an initramfs for this machine's disks.
func download(ctx context.Context, metapackage, dir string) error {
	depends, err := debian.Output(ctx, "apt-cache", "depends", metapackage)
	if err != nil {
		return err
	}
	match := kernelDependency.FindStringSubmatch(depends)
	if match == nil {
		return fmt.Errorf("%s depends on no kernel: %s", metapackage, depends)
	}
	get := exec.CommandContext(ctx, "apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", match[1])
	get.Dir = dir
	_, err = debian.OutputOf(get)
	return err
}
