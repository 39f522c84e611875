// Package image builds and pushes the OCI images of tools/rules/image.bzl.
// Nothing in an image depends on the time, the user or the build's paths.
package image

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
)

// Spec describes an image.
type Spec struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Binaries holds, for each GOARCH, the file that goes at Path.
	Binaries map[string]string `json:"binaries"`
	Path     string            `json:"path"`
	// Links are hard links to Path.
	Links []string `json:"links"`
	User  string   `json:"user"`
	// Base is an OCI layout. Without one, the image gets a system layer made from Zones.
	Base string `json:"base"`
	// Zones is Go's zoneinfo.zip.
	Zones string `json:"zones"`
	// Status is Bazel's stable-status.txt, in a release.
	Status string `json:"status"`
}

// numericUser is the only form with which a kubelet can enforce runAsNonRoot.
var numericUser = regexp.MustCompile(`^\d+(:\d+)?$`)

func (s Spec) validate() error {
	if len(s.Binaries) == 0 {
		return fmt.Errorf("image %s has no binary", s.Name)
	}
	if !numericUser.MatchString(s.User) {
		return fmt.Errorf("user %q is not a numeric UID or UID:GID", s.User)
	}
	for _, p := range append([]string{s.Path}, s.Links...) {
		if !path.IsAbs(p) || path.Clean(p) != p || p == "/" {
			return fmt.Errorf("%q is not a clean absolute path to a file", p)
		}
	}
	return nil
}

// Stamp says which commit an image was built from.
type Stamp struct {
	Version, Revision string
}

// ReadStamp reads Bazel's stable-status.txt. An everyday build has none, and is called dev.
func ReadStamp(statusFile string) (Stamp, error) {
	result := Stamp{Version: "dev"}
	if statusFile == "" {
		return result, nil
	}
	status, err := os.ReadFile(statusFile)
	if err != nil {
		return Stamp{}, err
	}
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "STABLE_NODEKIT_VERSION":
			result.Version = value
		case "STABLE_NODEKIT_REVISION":
			result.Revision = value
		}
	}
	return result, nil
}
