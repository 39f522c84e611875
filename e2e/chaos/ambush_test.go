package chaos_test

import (
	"context"
	"fmt"
	"slices"
)

// ambush is a fault that waits for a disk to be released.
type ambush struct {
	wants func(*disk) bool
	// spring runs in the loop, just before the claim is deleted.
	spring func(*disk)
}

// awaitRelease hurries the next idle tenant of a wanted disk, and returns as its claim is about to go.
func (s *storage) awaitRelease(ctx context.Context, wants func(*disk) bool, spring func(*disk)) error {
	sprung := make(chan struct{})
	a := &ambush{wants, func(d *disk) {
		spring(d)
		close(sprung)
	}}
	if err := s.call(ctx, func() { s.ambushes = append(s.ambushes, a) }); err != nil {
		return err
	}
	select {
	case <-sprung:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no tenant left: %w", ctx.Err())
	}
}

func (s *storage) wanted(d *disk) bool {
	return slices.ContainsFunc(s.ambushes, func(a *ambush) bool { return a.wants(d) })
}

func (s *storage) spring(d *disk) {
	if i := slices.IndexFunc(s.ambushes, func(a *ambush) bool { return a.wants(d) }); i >= 0 {
		s.ambushes[i].spring(d)
		s.ambushes = slices.Delete(s.ambushes, i, i+1)
	}
}
