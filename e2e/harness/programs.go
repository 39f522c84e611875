package harness

import (
	"os"
	"os/exec"
	"path/filepath"
)

// InstallProgram copies a program from the Bazel data, or from an absolute path, into PluginDir.
// It is a copy, since Bazel's outputs may change while a demo's cluster is up.
func (s *Story) InstallProgram(path string) {
	s.Helper()
	built, err := runfile(path)
	s.Must(err)
	s.Must(s.runOnHost("install", "-D", "--target-directory="+s.PluginDir(), built))
}

// LinkProgram gives PluginDir one of the programs that tools/run provides.
func (s *Story) LinkProgram(name string) {
	s.Helper()
	path, err := exec.LookPath(name)
	s.Must(err)
	s.Must(os.MkdirAll(s.PluginDir(), 0o755))
	link := filepath.Join(s.PluginDir(), name)
	s.Must(os.RemoveAll(link))
	s.Must(os.Symlink(path, link))
}
