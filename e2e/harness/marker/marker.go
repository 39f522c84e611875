// Package marker is the data that tests leave on volumes: blocks that name their owner, so that
// whoever finds one knows whose data it is.
package marker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	// Count is how many markers an owner writes. One alone could be overwritten by chance.
	Count = 64
	// Size is a marker's length: a filesystem block, so that one written to a file lies whole on the disk.
	Size = 4096

	prefix = "nodekit-marker "
	sector = 512
)

// Block returns one of an owner's markers. The owner is a short word.
func Block(owner string, index int) []byte {
	line := fmt.Sprintf("%s%s %d\n", prefix, owner, index)
	return bytes.Repeat([]byte(line), Size/len(line)+1)[:Size]
}

// Offset returns where a marker lies on a device: from the first block to the last, evenly apart.
func Offset(index int, deviceSize int64) int64 {
	return (deviceSize/Size - 1) * int64(index) / (Count - 1) * Size
}

// Write spreads an owner's markers over a device.
func Write(device io.WriterAt, size int64, owner string) error {
	if size < Count*Size {
		return fmt.Errorf("%d bytes are too few for %d markers", size, Count)
	}
	for index := range Count {
		if _, err := device.WriteAt(Block(owner, index), Offset(index, size)); err != nil {
			return err
		}
	}
	return nil
}

// Tally counts, for each owner, the different markers that were found. It is empty if there were none.
type Tally map[string]int

// Sighting is what a tenant saw on its volume.
type Sighting struct {
	Found Tally
	// Damage says how its own markers differ from what it wrote.
	Damage string
}

// Scan looks for markers in every sector. A marker counts if its first sector is there.
func Scan(r io.Reader) (Tally, error) {
	tally, seen := Tally{}, map[string]bool{}
	buffer := make([]byte, 1<<20)
	for {
		n, err := io.ReadFull(r, buffer)
		for at := 0; at+sector <= n; at += sector {
			rest, ok := bytes.CutPrefix(buffer[at:at+sector], []byte(prefix))
			if !ok {
				continue
			}
			line, _, _ := strings.Cut(string(rest), "\n")
			owner, number, _ := strings.Cut(line, " ")
			if _, err := strconv.Atoi(number); err == nil && !seen[line] {
				seen[line] = true
				tally[owner]++
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return tally, nil
		} else if err != nil {
			return nil, err
		}
	}
}
