package plan_test

import (
	"testing"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/plan"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

const volumeID = "6f1c2a9e-03b7-4d52-9c11-5be0a7d4f388"

func serial(text string) func(*drive) { return func(d *drive) { d.Serial = text } }

func virtual(d *drive) { d.Virtual = true }

func (s *sim) attachCSI(handle string) *plan.CSIVolume {
	s.csi.Volumes = append(s.csi.Volumes, plan.CSIVolume{Driver: "csi.example.test", Handle: handle})
	return &s.csi.Volumes[len(s.csi.Volumes)-1]
}

func TestWhichDiskAHandleNames(t *testing.T) {
	for name, c := range map[string]struct {
		handle string
		drive  func(*drive)
		named  bool
	}{
		"Cinder or oVirt on virtio-blk": {volumeID, serial(volumeID[:20]), true},
		"Cinder on virtio-scsi":         {volumeID, serial(volumeID), true},
		"only a link":                   {volumeID, withIDs("scsi-0QEMU_QEMU_HARDDISK_" + volumeID[:20]), true},
		"Cinder on ESXi":                {volumeID, func(d *drive) { d.Identity.WWID = "naa.6F1C2A9E03B74D529C115BE0A7D4F388" }, true},
		"CloudStack":                    {volumeID, serial("6f1c2a9e03b74d529c11"), true},
		"Hetzner":                       {"25004672", serial("25004672"), true},
		"a handle that is a path":       {"projects/p/zones/z/disks/pvc-" + volumeID, withIDs("google-pvc-" + volumeID), true},

		"another volume's serial":       {volumeID, serial("6f1c2a9e-03b7-4d52-8"), false},
		"a short handle in a serial":    {"4672", serial("25004672"), false},
		"another LUN of the same array": {"600a098038314762522b4f7a00000001", withIDs("wwn-0x600a098038314762522b4f7a00000002"), false},
		"a handle with no letters":      {"/", func(*drive) {}, false},
	} {
		t.Run(name, func(t *testing.T) {
			anyDisk := volumeSet("fast")
			anyDisk.Filter.Network = true
			for _, selector := range []plan.Selector{anyDisk, localVolume("fast", "/dev/vdb")} {
				s := newSim(t, selector)
				s.attachCSI(c.handle)
				d := s.plug("a", c.drive, func(d *drive) { d.Name = "vdb" })
				if c.named {
					s.wantRefused(d, report.ReasonCSIVolume)
				} else {
					s.wantOffered(d)
				}
			}
		})
	}
}

func TestCSIVolumes(t *testing.T) {
	withSet(t, map[string]func(*sim){
		"one that names no disk holds up only virtual disks, until it is mounted": func(s *sim) {
			v := s.attachCSI("pvc-1")
			guest := s.plug("a", virtual)
			s.wantOffered(s.plug("b"))
			s.wantRefused(guest, report.ReasonCSIVolume)
			v.Mounted = true
			s.wantOffered(guest)
		},
		"it holds up network disks that a Set asks for": func(s *sim) {
			s.selectors[0].Filter.Network = true
			s.attachCSI("pvc-1")
			s.wantRefused(s.plug("a", func(d *drive) { d.Provider = "iSCSI" }), report.ReasonCSIVolume)
		},
		"it doesn't hold up a disk that came long before it": func(s *sim) {
			s.selectors[0].DryRun = true
			old := s.plug("a", virtual)
			s.settle()
			s.now = s.now.Add(time.Hour)
			s.attachCSI("pvc-1").Since = s.now
			s.selectors[0].DryRun = false
			s.wantRefused(s.plug("b", virtual), report.ReasonCSIVolume)
			s.wantOffered(old)
		},
		"it leaves the Set's volumes alone": func(s *sim) {
			alice := s.use(s.plug("a", virtual))
			s.attachCSI("pvc-1")
			s.release(alice.pv)
			s.wantRecycled(alice)
		},
		"virtual disks wait while the Node can't be watched": func(s *sim) {
			s.csi.Unknown = true
			s.wantRefused(s.plug("a", virtual), report.ReasonCSIVolume)
			s.wantOffered(s.plug("b"))
		},
		"a disk that turns out to be one loses its free PV": func(s *sim) {
			d := s.plug("a", serial(volumeID))
			s.wantOffered(d)
			s.attachCSI(volumeID)
			s.wantPVs(0)
			if got := s.verdict(d).Reasons; len(got) != 1 || got[0].Code != report.ReasonCSIVolume {
				s.t.Fatalf("the reasons are %v", got)
			}
		},
		"and is not cleaned": func(s *sim) {
			alice := s.use(s.plug("a", serial(volumeID)))
			s.attachCSI(volumeID)
			s.wantProblem(alice.pv, report.ReasonCSIVolume)
			s.release(alice.pv)
			s.wantIntact(alice)
			s.wantProblem(alice.pv, report.ReasonCSIVolume)
		},
	})
}
