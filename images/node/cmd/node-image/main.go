// Command node-image builds the kind node image unless it is cached, and prints its reference.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"nodekit.dev/nodekit/images/node"
)

func main() {
	ref, err := node.Ensure(context.Background(), cmp.Or(os.Getenv("NODEKIT_ENGINE"), "podman"), os.Stderr)
	if err != nil {
		slog.Error("There is no node image", "error", err)
		os.Exit(1)
	}
	fmt.Println(ref)
}
