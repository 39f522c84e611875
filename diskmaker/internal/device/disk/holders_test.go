package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
)

// hold runs a script in PID and mount namespaces of its own, as a container is run.
// The script must end by running cat, whose echo shows that it is ready.
func hold(t *testing.T, dir, script string) (pid int, stop func()) {
	t.Helper()
	holder := exec.CommandContext(t.Context(), "sh", "-ec", script)
	holder.Dir, holder.Stderr = dir, os.Stderr
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	in, err := holder.StdinPipe()
	must(t, err)
	out, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	stop = sync.OnceFunc(func() { _, _ = in.Close(), holder.Wait() })
	t.Cleanup(stop)
	_, err = io.WriteString(in, "ready\n")
	must(t, err)
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	return holder.Process.Pid, stop
}

// mountedVolume returns a directory on a host that shows no process but this one, as a pod without hostPID does.
func mountedVolume(t *testing.T, fsType string) (Host, Disk) {
	t.Helper()
	h, _, _ := examined(t)
	dir, source := t.TempDir(), fsType
	if fsType != "tmpfs" {
		source = looptest.Attach(t, looptest.Options{Size: 320 * mib}).Path
		shell(t, "mkfs."+fsType+" -q "+source)
	}
	looptest.Mount(t, source, dir, fsType, 0)
	mounts, err := h.Mounts(Self)
	must(t, err)
	d, err := h.Examine(h.DescribeMount(mounts[slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == dir })]), Depth{})
	must(t, err)
	return h, d
}

func openAndClose(h Host, d Disk) error {
	f, err := h.OpenForCleaning(d, d.Identity, "pv")
	if err != nil {
		return err
	}
	return f.Close()
}

func TestADirectoryIsInUseWhileAContainerHasAFileOpenThere(t *testing.T) {
	deep := strings.Repeat("d/", 3*openLevels)
	for _, fsType := range []string{"ext4", "xfs", "tmpfs"} {
		t.Run(fsType, func(t *testing.T) {
			h, d := mountedVolume(t, fsType)
			// The wide directory is one that the walk must close, and then go on with from where it was.
			wide := strings.Repeat("d/", 2*openLevels)
			shell(t, fmt.Sprintf("cd %s; mkdir -p %s; touch %sf; cp /bin/cat .; cd %s; mkdir $(seq 400); touch 1/f 200/f 400/f", d.Path, deep, deep, wide))
			for _, script := range []string{
				"exec cat 3>>written",
				"exec cat 3<" + deep + "f",
				"exec cat 3<" + wide + "1/f",
				"exec cat 3<" + wide + "200/f",
				"exec cat 3<" + wide + "400/f",
				"exec ./cat",
				// The loader maps a library and closes its file.
				`cp $(ldd /bin/cat | grep -o '/[^ ]*/libc\.so[^ ]*') .; LD_LIBRARY_PATH=. exec cat`,
				"exec 3<d; flock -s 3; exec cat",
				"mount --bind d d/d; exec cat 3>d/d/elsewhere",
			} {
				_, stop := hold(t, d.Path, script)
				if err := openAndClose(h, d); !errors.Is(err, ErrInUse) {
					t.Errorf("during %q: got %v, want ErrInUse", script, err)
				}
				stop()
				must(t, openAndClose(h, d))
			}
		})
	}
}

func TestFilesThatAreOnlyReachedFromADirectoryDoNotHoldIt(t *testing.T) {
	h, d := mountedVolume(t, "tmpfs")
	outside := t.TempDir()
	shell(t, fmt.Sprintf("cd %s; ln -s %s dir; ln -s %[2]s/f file; ln -s loop loop; mkfifo pipe; mknod null c 1 3; mkdir mount", d.Path, outside))
	looptest.Mount(t, outside, filepath.Join(d.Path, "mount"), "", unix.MS_BIND)
	hold(t, outside, "exec cat 3>f")
	must(t, openAndClose(h, d))
}

func TestADeviceIsInUseWhileAnotherProcessCanWriteToIt(t *testing.T) {
	h, loop, _ := examined(t)
	h.Proc = "/proc"
	part := loop.AddPartition(1, mib, mib)
	d := examine(t, h, loop.Path)
	for _, path := range []string{loop.Path, part} {
		pid, stop := hold(t, "/", "exec cat 3<>"+path)
		if err := openAndClose(h, d); !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), fmt.Sprintf("process %d (cat)", pid)) {
			t.Errorf("with a writer of %s: got %v", path, err)
		}
		stop()
	}
	// Neither a reader counts, nor this process, which has the loop device open for writing.
	hold(t, "/", "exec cat 3<"+loop.Path)
	must(t, openAndClose(h, d))
}

func TestADirectoryIsInUseUntilAnEarlierCleanHasEnded(t *testing.T) {
	h, d := mountedVolume(t, "tmpfs")
	earlier, err := h.OpenForCleaning(d, d.Identity, "pv")
	if err != nil {
		t.Fatal(err)
	}
	defer earlier.Close()
	if err := openAndClose(h, d); !errors.Is(err, ErrInUse) {
		t.Errorf("a second clean gave %v", err)
	}
}
