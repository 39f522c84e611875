package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// freezer exists only under cgroup v1, where a frozen process can't be killed.
const freezer = "/sys/fs/cgroup/freezer"

// Kill runs an engine command that kills containers. runc freezes a pod for a moment as it starts
// it, and a node that is killed just then would never die, so this thaws what the command waits for.
func (s *Sandbox) Kill(ctx context.Context, args ...string) error {
	ids, err := Output(s.EngineCommand(ctx, "ps", "--all", "--quiet", "--no-trunc", "--filter", "label="+s.label()))
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		_, err := Output(s.EngineCommand(ctx, args...))
		done <- err
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(time.Second):
			thawCgroups(strings.Fields(ids))
		}
	}
}

// thawCgroups ignores errors, since the cgroups are being removed. The command says if one is left.
func thawCgroups(containers []string) {
	_ = filepath.WalkDir(freezer, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "freezer.state" && slices.ContainsFunc(containers, func(id string) bool { return strings.Contains(path, id) }) {
			_ = os.WriteFile(path, []byte("THAWED"), 0)
		}
		return nil
	})
}
