package staging

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"nodekit.dev/nodekit/internal/wording"
)

// Fill copies programs into a slot: those named, or else every file in the directory.
// It follows links, as running them in their image would.
func Fill(slot, directory string, names []string) error {
	present, err := files(directory)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		names = present
	}
	for _, name := range names {
		// A directory's entries have no slashes, so this also keeps names inside both directories.
		if !slices.Contains(present, name) {
			// The list must be short enough for a container's termination message.
			return fmt.Errorf("the image has no file %q in %s, only %s; correct network.binaries.names", name, directory, wording.List(present, ", ", 20))
		}
	}
	if _, err := os.Stat(filepath.Join(slot, complete)); err == nil {
		return nil
	}

	partial := filepath.Join(slot, "partial")
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	for _, name := range names {
		if err := copyProgram(filepath.Join(directory, name), filepath.Join(partial, name)); err != nil {
			return err
		}
	}
	if err := syncDir(partial); err != nil {
		return err
	}
	return os.Rename(partial, filepath.Join(slot, complete))
}

func files(directory string) ([]string, error) {
	entries, err := os.ReadDir(directory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(directory, entry.Name())); err == nil && info.Mode().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("the image has no files in %s; set network.binaries.directory to where it has them", directory)
	}
	return names, nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(0o755), target.Sync(), target.Close())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
