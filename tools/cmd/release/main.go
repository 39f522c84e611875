// Release is the program behind the rules of tools/rules/release.bzl.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"nodekit.dev/nodekit/tools/internal/release"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "manifests":
		err = run(release.Manifests, args[1])
	case len(args) == 2 && args[0] == "assemble":
		err = run(release.Assemble, args[1])
	default:
		err = errors.New("usage: release manifests SPEC_JSON, or release assemble SPEC_JSON")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run[Spec release.ManifestSpec | release.Spec](step func(Spec) error, text string) error {
	var spec Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	return step(spec)
}
