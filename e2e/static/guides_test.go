package static_test

import (
	"path"
	"testing"

	"nodekit.dev/nodekit/e2e/harness"
)

// asInGuides starts a story with a blank disk and one that has alice's data. They are attached before
// the agent starts, since a pod that doesn't mount the host's /dev gets no device that comes later.
func asInGuides(t *testing.T) (s *site, blank, used *harness.Disk) {
	t.Helper()
	s = newSite(suite.Parallel(t))
	s.AsInGuides = true
	blank, used = s.node.AttachDisk(harness.DiskSpec{}), s.node.AttachDisk(harness.DiskSpec{})
	used.WriteMarkers("alice")
	return s, blank, used
}

// recyclesOnlyTheBlankDisk expects the class's entries to have the disks' kernel names.
func (s *site) recyclesOnlyTheBlankDisk(c *class, blank, used *harness.Disk) {
	s.Helper()
	pv := s.available(c, blank.Name())
	claim := s.ClaimPV(pv)
	claim.Write("bob")
	claim.Delete()
	s.wantNone(s.ClaimPV(s.AwaitRecycled(pv)).Read())

	s.told(s.node.Name, s.pvName(c, used.Name()), "=wipe:")
	if pvs, err := s.ListPVs(c.Name); err != nil || len(pvs) != 1 {
		s.Fatalf("the class has %d PVs, want only the blank disk's: %v", len(pvs), err)
	}
	s.wantIntact(used.Markers())
}

func TestSlowAGuideThatMountsNoDevices(t *testing.T) {
	s, blank, used := asInGuides(t)
	c := s.class("raw", block, "blockCleanerCommand: [/scripts/blkdiscard.sh]")
	for _, d := range []*harness.Disk{blank, used} {
		s.node.Exec("ln", "-s", d.Path(), path.Join(c.HostDir, d.Name()))
	}
	s.install()
	s.recyclesOnlyTheBlankDisk(c, blank, used)
}

func TestSlowAGuideWhoseDirectoryIsDev(t *testing.T) {
	s, blank, used := asInGuides(t)
	c := s.class("files", "fsType: ext4", "blockCleanerCommand: [/scripts/quick_reset.sh]", "namePattern: "+blank.Name()+","+used.Name())
	c.HostDir, c.MountDir = "/dev", "/dev"
	s.install()
	s.recyclesOnlyTheBlankDisk(c, blank, used)
}
