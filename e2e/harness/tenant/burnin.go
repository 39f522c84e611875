package main

import (
	"fmt"
	"os"
	"path/filepath"

	"nodekit.dev/nodekit/e2e/harness/marker"
)

// burnIn writes blocks from end to end of each disk, reads them back and zeroes them. It refuses a
// disk that has anything in those blocks. An exclusive open could collide with diskmaker's probe.
func burnIn(pattern string) error {
	const owner = "burn-in"
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return fmt.Errorf("no disk matches %s", pattern)
	}
	zeros := make([]byte, marker.Size)
	for _, path := range paths {
		disk := volumeAt(path)
		err := disk.withMarkers(owner, os.O_RDONLY, func(file *os.File, _ int, offset int64) error {
			return expect(file, offset, zeros)
		})
		if err != nil {
			return fmt.Errorf("%s is not blank: %w", path, err)
		}
		if err := disk.write(owner); err != nil {
			return err
		}
		if err := disk.verify(owner); err != nil {
			return err
		}
		err = disk.withMarkers(owner, os.O_WRONLY|os.O_SYNC, func(file *os.File, _ int, offset int64) error {
			_, err := file.WriteAt(zeros, offset)
			return err
		})
		if err != nil {
			return err
		}
	}
	fmt.Println(len(paths), "disks passed")
	return nil
}
