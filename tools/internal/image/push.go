package image

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Push copies what Build wrote in dir to REGISTRY[/PREFIX], keeping its last
// name, tag and digest. It returns the full reference.
func Push(ctx context.Context, dir, registry string, keychain authn.Keychain) (string, error) {
	built, err := Open(dir, registry)
	if err != nil {
		return "", err
	}
	if err := remote.Push(built.Tag, built.content, remote.WithContext(ctx), remote.WithAuthFromKeychain(keychain)); err != nil {
		return "", fmt.Errorf("pushing %s: %w", built.Tag, err)
	}
	return built.Reference(), nil
}

// Destination puts an image's last name and tag under REGISTRY[/PREFIX]. It is
// strict because a name with no host would otherwise mean Docker Hub.
func Destination(registry, image string) (name.Tag, error) {
	tag, err := name.NewTag(strings.TrimSuffix(registry, "/")+"/"+path.Base(image), name.StrictValidation)
	if err != nil || strings.Contains(registry, "//") {
		return name.Tag{}, fmt.Errorf("registry %q should be HOST[:PORT][/PREFIX] in lower case, with no scheme", registry)
	}
	return tag, nil
}
