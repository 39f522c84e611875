package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Kubectl runs kubectl as the cluster's administrator, and returns all that it printed, trimmed.
func (s *Story) Kubectl(args ...string) string {
	s.Helper()
	out, err := s.TryKubectl(args...)
	s.Must(err)
	return out
}

// TryKubectl is Kubectl for commands that may fail.
func (s *Story) TryKubectl(args ...string) (string, error) {
	box := s.Sandbox()
	cmd := box.Namespace().Command(s.ctx, "kubectl", args...)
	cmd.Env = append(os.Environ(), "NO_PROXY=*", "KUBECONFIG="+s.suite.cluster.Kubeconfig(), "KUBECACHEDIR="+box.Path("kubectl-cache"),
		"PATH="+s.PluginDir()+string(filepath.ListSeparator)+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// PluginDir is where Kubectl finds plugins. It goes with the cluster.
func (s *Story) PluginDir() string { return s.Sandbox().Path("plugins") }

// InstallPlugin gives Kubectl the command nodekit. The test's data must list //tools/kubectl-nodekit.
func (s *Story) InstallPlugin() {
	s.Helper()
	s.suite.mu.Lock()
	defer s.suite.mu.Unlock()
	// The plugin is copied only once, because another story may be running it.
	if s.suite.hasPlugin {
		return
	}
	s.InstallProgram("tools/kubectl-nodekit/kubectl-nodekit_/kubectl-nodekit")
	s.suite.hasPlugin = true
}
