package release

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"

	"nodekit.dev/nodekit/tools/internal/image"
	"nodekit.dev/nodekit/tools/internal/sbom"
)

// Spec describes a whole release.
type Spec struct {
	// Manifests and BundleLayout are what the function Manifests wrote.
	Manifests    string `json:"manifests"`
	BundleLayout string `json:"bundleLayout"`
	// Layouts are the components' images, each of which has all the Architectures.
	Layouts       []string `json:"layouts"`
	Architectures []string `json:"architectures"`
	Registry      string   `json:"registry"`
	// Files holds the source of each file to copy, by its path in the release.
	Files map[string]string `json:"files"`
	// ZoneRecipe is the script by which Go's time zones were made.
	ZoneRecipe string `json:"zoneRecipe"`

	// Out is the directory to fill. Checksums gets a copy of its SHA256SUMS.
	Out       string `json:"out"`
	Checksums string `json:"checksums"`
}

// Assemble writes the release.
func Assemble(spec Spec) error {
	if err := os.CopyFS(spec.Out, os.DirFS(spec.Manifests)); err != nil {
		return err
	}
	for name, source := range spec.Files {
		content, err := os.ReadFile(source)
		if err == nil {
			err = writeFile(filepath.Join(spec.Out, name), content)
		}
		if err != nil {
			return err
		}
	}
	if err := writeImages(spec); err != nil {
		return err
	}
	sums, err := checksums(os.DirFS(spec.Out))
	if err != nil {
		return err
	}
	return cmp.Or(writeFile(filepath.Join(spec.Out, "SHA256SUMS"), sums), writeFile(spec.Checksums, sums))
}

func writeImages(spec Spec) error {
	system, err := systemSources(spec.ZoneRecipe)
	if err != nil {
		return err
	}
	dir := filepath.Join(spec.Out, "images")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var digests []byte
	for _, layout := range append(slices.Clip(spec.Layouts), spec.BundleLayout) {
		built, err := image.Open(layout, spec.Registry)
		if err != nil {
			return err
		}
		name := path.Base(built.Tag.RepositoryStr())
		if err := built.Save(filepath.Join(dir, name+".tar")); err != nil {
			return err
		}
		digests = fmt.Appendln(digests, built.Reference())
		architectures := spec.Architectures
		if layout == spec.BundleLayout {
			architectures = []string{image.DataArchitecture}
		}
		for _, arch := range architectures {
			if err := writeSBOM(built, arch, system, filepath.Join(spec.Out, "sbom", name+"."+arch+".cdx.json")); err != nil {
				return err
			}
		}
	}
	return writeFile(filepath.Join(dir, "digests.txt"), digests)
}

func writeSBOM(built image.Built, arch string, system sbom.System, file string) error {
	img, err := built.For(arch)
	if err != nil {
		return err
	}
	document, err := sbom.Describe(img, built.Tag, system)
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(file, append(text, '\n'))
}

var zoneRelease = regexp.MustCompile(`(?m)^DATA=(\w+)$`)

func systemSources(zoneRecipe string) (sbom.System, error) {
	recipe, err := os.ReadFile(zoneRecipe)
	if err != nil {
		return sbom.System{}, err
	}
	zones := zoneRelease.FindSubmatch(recipe)
	if zones == nil {
		return sbom.System{}, fmt.Errorf("%s names no release of the time zones", zoneRecipe)
	}
	// This program links the package that wrote the roots, and so the same version of them.
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "golang.org/x/crypto/x509roots/fallback" {
				return sbom.System{Zones: string(zones[1]), Roots: *dep}, nil
			}
		}
	}
	return sbom.System{}, errors.New("the linker did not record this program's modules, so an SBOM would miss the images' too")
}

// checksums lists every file, as sha256sum would.
func checksums(release fs.FS) (sums []byte, _ error) {
	err := fs.WalkDir(release, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(release, name)
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
		return err
	})
	return sums, err
}
