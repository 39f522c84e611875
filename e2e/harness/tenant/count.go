package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/internal/timing"
)

// count keeps a ledger of its writes. It prints the one that it found, and leaves the last as its termination message.
func count(ctx context.Context, v volume, owner string) error {
	found, err := v.readLedger()
	if err != nil {
		return err
	}
	if found == nil {
		err = v.write(owner)
	} else {
		err = v.verify(owner)
	}
	if err != nil {
		return err
	}
	fmt.Printf("found %s\n", bytes.TrimRight(found.Sector(), "\x00"))
	ledger := found.With(time.Now().UnixMilli())
	for last := false; !last; {
		last = timing.Sleep(ctx, 100*time.Millisecond) != nil
		ledger[len(ledger)-1].Writes++
		if err := v.writeScratch(ledger.Sector()); err != nil {
			return err
		}
	}
	return os.WriteFile("/dev/termination-log", bytes.TrimRight(ledger.Sector(), "\x00"), 0o644)
}

func (v volume) readLedger() (marker.Ledger, error) {
	file, err := os.Open(v.scratch())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sector := make([]byte, marker.LedgerSize)
	if _, err := file.ReadAt(sector, marker.Size); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return marker.ParseLedger(sector), nil
}
