package static_test

import (
	"fmt"
	"path"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
)

// inAgentAndInJob tells a story without useJobForCleaning, and with it.
func inAgentAndInJob(t *testing.T, tell func(*site)) {
	t.Helper()
	t.Parallel()
	for name, jobs := range map[string]bool{"agent": false, "job": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(suite.Parallel(t))
			s.Jobs = jobs
			tell(s)
		})
	}
}

func (s *site) jobOf(pv *corev1.PersistentVolume) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "cleanup-" + pv.Name}}
}

func TestSlowTheWellKnownScripts(t *testing.T) {
	inAgentAndInJob(t, func(s *site) {
		classes := []*class{
			s.class("quick", block, "blockCleanerCommand: [/scripts/quick_reset.sh]"),
			s.class("default", block),
			s.class("discard", block, "blockCleanerCommand: [/scripts/blkdiscard.sh]"),
			s.class("zero", block, `blockCleanerCommand: ["/scripts/dd_zero.sh", "2"]`),
			s.class("shred", block, `blockCleanerCommand: ["/scripts/shred.sh", "1"]`),
		}
		s.install()
		var disks []*harness.Disk
		var pvs []*corev1.PersistentVolume
		for _, c := range classes {
			d := s.linked(c, "a")
			pv, claim := s.used(c, "a", d)
			if c == classes[0] {
				d.Run("mkfs.ext4", "-qF", "-Enodiscard")
			}
			s.Delete(claim.Object)
			disks, pvs = append(disks, d), append(pvs, pv)
		}
		for _, pv := range pvs {
			s.AwaitRecycled(pv)
			s.AwaitGone(s.jobOf(pv))
		}
		const ext4Magic = 1080
		if magic, left := disks[0].ReadAt(2, ext4Magic), disks[0].Markers(); string(magic) != "\x00\x00" || len(left) == 0 {
			s.Errorf("quick_reset.sh should erase the signature, %x, and leave the data, %v", magic, left)
		}
		for _, d := range disks[1:] {
			s.wantZero(d)
		}
		kind := map[bool]string{false: `type="process"`, true: `type="job"`}[s.Jobs]
		if cleaned, _ := s.agent().Metrics("http", 8080).Sum("local_volume_provisioner_persistentvolume_delete_total", kind); cleaned != 5 {
			s.Errorf("%v cleans have %s, want 5", cleaned, kind)
		}
	})
}

func TestTheScriptsAreProgramsInTheImage(t *testing.T) {
	s := newSite(suite.Parallel(t))
	c := s.class("files")
	s.node.WriteFile(path.Join(c.HostDir, "deep/secret"), "alice")
	s.RunPod(corev1.PodSpec{
		NodeName: s.node.Name, RestartPolicy: corev1.RestartPolicyNever,
		Volumes: []corev1.Volume{{Name: "volume", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.HostDir}}}},
		Containers: []corev1.Container{{
			Name: "cleaner", Image: s.Image, Command: []string{"/scripts/fsclean.sh"},
			Env:          []corev1.EnvVar{{Name: "LOCAL_PV_FILESYSTEM", Value: "/volume"}},
			VolumeMounts: []corev1.VolumeMount{{Name: "volume", MountPath: "/volume"}},
		}},
	})
	if left := s.node.Exec("ls", "-A", c.HostDir); left != "" {
		s.Errorf("fsclean.sh left %s", left)
	}
}

// scripted adds a class whose cleaner is a shell script, which runs in the class's directory.
func (s *site) scripted(script string) *class {
	s.Image = s.Story.Image(onOwnBase)
	c := s.class("raw", block)
	c.Settings = append(c.Settings, fmt.Sprintf(`blockCleanerCommand: [%s/erase.sh, "$(MY_NODE_NAME) $$"]`, c.MountDir))
	file := path.Join(c.HostDir, "erase.sh")
	s.node.WriteFile(file, "#!/bin/sh\nset -e\ncd "+c.MountDir+"\n"+script)
	s.node.Exec("chmod", "+x", file)
	return c
}

func TestACustomScriptOnAnotherBase(t *testing.T) {
	inAgentAndInJob(t, func(s *site) {
		c := s.scripted(`
if [ ! -e unlocked ]; then echo "$LOCAL_PV_BLKDEVICE is locked; argument: $1"; exit 3; fi
/scripts/dd_zero.sh
`)
		d := s.linked(c, "a")
		s.install()
		pv, claim := s.used(c, "a", d)
		claim.Delete()
		s.told(pv.Name, "VolumeFailedDelete", d.Path()+" is locked; argument: $(MY_NODE_NAME) $$")
		s.stays(pv, corev1.VolumeReleased)
		s.wantIntact(d.Markers())

		s.node.WriteFile(path.Join(c.HostDir, "unlocked"), "")
		s.AwaitRecycled(pv)
		s.wantZero(d)
	})
}

// gated adds a class whose cleaner zeroes the disk, then says so through one pipe and waits on another.
func (s *site) gated() (c *class, awaitWipe, letFinish func()) {
	c = s.scripted("/scripts/dd_zero.sh\necho > wiped\nread -r word < finish\n")
	wiped, finish := path.Join(c.HostDir, "wiped"), path.Join(c.HostDir, "finish")
	s.node.Exec("mkfifo", wiped, finish)
	seconds := fmt.Sprint(harness.Timeout.Seconds())
	return c, func() { s.node.Exec("timeout", seconds, "cat", wiped) }, func() { s.node.Exec("timeout", seconds, "sh", "-c", `echo > "$0"`, finish) }
}

func TestACleanIsNotCreditedToTheNextPV(t *testing.T) {
	s := newSite(suite.Parallel(t))
	c, awaitWipe, letFinish := s.gated()
	d := s.linked(c, "a")
	s.install()
	first, claim := s.used(c, "a", d)
	claim.Delete()
	awaitWipe()
	s.Delete(first)
	s.AwaitGone(first)
	letFinish()

	second, claim := s.used(c, "a", d)
	claim.Delete()
	awaitWipe()
	letFinish()
	s.AwaitRecycled(second)
	s.wantZero(d)
}

func TestAJobSurvivesItsAgent(t *testing.T) {
	s := newSite(suite.Parallel(t))
	s.Jobs = true
	c, awaitWipe, letFinish := s.gated()
	d := s.linked(c, "a")
	s.install()
	pv, claim := s.used(c, "a", d)
	claim.Delete()
	awaitWipe()
	s.agent().Kill()
	// A second Job would wait at the first pipe for ever.
	letFinish()
	s.AwaitRecycled(pv)
	s.wantZero(d)
}

func TestSlowAJobThatCannotStartShowsOnThePV(t *testing.T) {
	s := newSite(suite.Parallel(t))
	s.Jobs, s.JobImage = true, "localhost/absent:none"
	c := s.class("raw", block, zeroing)
	d := s.linked(c, "a")
	s.install()
	pv, claim := s.used(c, "a", d)
	claim.Delete()
	s.told(pv.Name, "VolumeFailedDelete", "has not started")

	s.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.AwaitGone(s.jobOf(pv))
	s.wantIntact(d.Markers())
}

func TestSlowAJobRunsWhereverTheAgentDoes(t *testing.T) {
	s := newSite(suite.Serial(t))
	const change = `{"metadata":{"labels":{"kubernetes.io/hostname":%q}},"spec":{"taints":%s}}`
	s.patch(s.node.Object(), change, "another-name", `[{"key":"dedicated","effect":"NoExecute"}]`)
	defer s.patch(s.node.Object(), change, s.node.Name, "null")
	s.Jobs = true
	c := s.class("raw", block, zeroing)
	d := s.linked(c, "a")
	s.install()
	pv, claim := s.used(c, "a", d)
	claim.Delete()
	s.AwaitRecycled(pv)
	s.wantZero(d)
}
