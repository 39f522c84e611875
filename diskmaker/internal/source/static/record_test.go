package static_test

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// oldPV makes a PV as the replaced provisioner does: with no label, and none of nodekit's annotations.
func (r *rig) oldPV(entry, class string) *corev1.PersistentVolume {
	pv := r.oldPVOf(r.name, r.hostname(), entry, class)
	r.must(admin.Create(r.Context(), pv))
	return pv
}

func hostTerm(hostnames ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "kubernetes.io/hostname", Operator: "In", Values: hostnames}}}
}

func (r *rig) oldPVOf(node, hostname, entry, class string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        plan.PVName(entry, node, class),
			Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": fmt.Sprintf("local-volume-provisioner-%s-%s", node, r.node().UID)},
		},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{"storage": resource.MustParse("16Mi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: hostDir + "/" + entry}},
			AccessModes:            []corev1.PersistentVolumeAccessMode{"ReadWriteOnce"}, PersistentVolumeReclaimPolicy: "Delete",
			StorageClassName: class, VolumeMode: new(corev1.PersistentVolumeBlock),
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{hostTerm(hostname)}}},
		},
	}
}

func TestPVsMadeWhileTheOldImageWasBackAreFound(t *testing.T) {
	r := newRig(t, narrow)
	r.attach("a")
	r.start()
	r.offered("a")
	r.stop()

	d := r.attach("b")
	old := r.oldPV("b", "former-name")
	r.bind(old)
	d.Mark()
	r.start()
	r.recorded(old.Name, ledger.Used)
	r.wantPVs("a", "b")
	r.release(old)
	r.offered("b")
	r.wantMarkers(d, 0)
	r.wantPVs("a", "b")
}

func TestAHeldVolumeAwaitsADecision(t *testing.T) {
	for _, account := range []string{narrow, wide} {
		t.Run(account, func(t *testing.T) {
			r := newRig(t, account)
			d := r.attach("a")
			r.start()
			pv := r.hold("a")
			d.Mark()
			r.stop()
			r.start()
			r.attach("b")
			r.offered("b")
			r.wantPVs("b")
			r.wantMarkers(d, looptest.Markers)
			r.decide(pv.Name, plan.Wipe)
			r.offered("a", pv.UID)
			r.wantMarkers(d, 0)
		})
	}
}

func TestAVolumeRecordShowsDataWhileTheNodeIsGone(t *testing.T) {
	r := newRig(t, wide)
	await := func(want ...report.RecordTotals) {
		r.Helper()
		r.until(fmt.Sprint("VolumeRecords with the totals ", want), func() bool {
			var list report.VolumeRecordList
			r.must(admin.List(r.Context(), &list, client.MatchingFields{"spec.nodeName": r.name}, client.HasLabels{report.StaticLabel}))
			return slices.EqualFunc(list.Items, want, func(o report.VolumeRecord, totals report.RecordTotals) bool { return o.Spec.Totals == totals })
		})
	}
	r.attach("a")
	r.attach("free")
	r.start()
	pv := r.offered("a")
	r.retain(pv)
	r.bind(pv)
	await(report.RecordTotals{Volumes: 1, Used: 1})

	r.release(pv)
	r.must(admin.Delete(r.Context(), pv))
	await(report.RecordTotals{Volumes: 1, Held: 1})
	r.stop()
	r.recreateNode()
	await(report.RecordTotals{Volumes: 1, Held: 1})

	r.start()
	r.decide(pv.Name, plan.Wipe)
	r.offered("a", pv.UID)
	await()
}

func TestAHeldVolumeShowsOnTheNodeForAutoscalers(t *testing.T) {
	r := newRig(t, narrow)
	await := func(want string) {
		r.Helper()
		r.until("the holders "+want, func() bool { return r.node().Annotations[volumekeys.HeldByAnnotation] == want })
	}
	allowScaleDown := func(value string) {
		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
		r.must(admin.Patch(r.Context(), class, merge(`{"metadata":{"annotations":{%q:%q}}}`, volumekeys.AllowScaleDownAnnotation, value)))
	}
	r.must(admin.Patch(r.Context(), r.node(), merge(`{"metadata":{"annotations":{%q:"other"}}}`, volumekeys.HeldByAnnotation)))
	both := "other " + volumerecord.StaticOwner(hostDir)
	r.attach("a")
	r.start()
	pv := r.hold("a")
	await(both)
	allowScaleDown("true")
	await("other")
	allowScaleDown("false")
	await(both)
	r.decide(pv.Name, plan.Wipe)
	await("other")
}

func TestAnIdleAgentMakesNoRequest(t *testing.T) {
	r := newRig(t, narrow)
	r.settings.DiscoveryPeriod = 10 * time.Millisecond
	r.attach("a")
	r.attach("b")
	r.start()
	pv := r.offered("a")
	r.offered("b")
	r.bind(pv)
	r.recorded(pv.Name, ledger.Used)
	// Every timer of the agent fires several times in this window.
	last, since := -1, time.Now()
	r.until("ten decision periods with no request", func() bool {
		if n := len(r.matching(&r.requests, "")); n != last {
			last, since = n, time.Now()
		}
		return time.Since(since) > 10*r.agent.DecisionPeriod
	})
}

func TestTheRecordSurvivesARecreatedNode(t *testing.T) {
	t.Run("by polling", func(t *testing.T) {
		r := newRig(t, narrow)
		r.attach("a")
		r.start()
		pv := r.hold("a")
		r.recreateNode()
		r.recorded(pv.Name, ledger.Held)
	})
	t.Run("by watching", func(t *testing.T) {
		r := newRig(t, wide)
		r.attach("a")
		r.start()
		pv := r.hold("a")
		r.recreateNode()
		r.recorded(pv.Name, ledger.Held)
	})
	t.Run("at shutdown", func(t *testing.T) {
		r := newRig(t, narrow)
		r.attach("a")
		r.start()
		pv := r.offered("a")
		r.bind(pv)
		r.recorded(pv.Name, ledger.Used)
		r.recreateNode()
		r.stop()
		r.recorded(pv.Name, ledger.Used)
	})
	t.Run("at the next PV", func(t *testing.T) {
		r := newRig(t, narrow)
		r.configure("setPVOwnerRef", "true")
		r.attach("a")
		r.start()
		pv := r.offered("a")
		r.recreateNode()
		r.attach("b")
		if owner := r.offered("b").OwnerReferences[0].UID; owner != r.node().UID {
			t.Error("the new PV is owned by the deleted Node, and would be collected")
		}
		r.recorded(pv.Name, ledger.Offered)
	})
	t.Run("from the copy", func(t *testing.T) {
		r := newRig(t, wide)
		r.settings.RecordDir = t.TempDir()
		r.attach("a")
		r.start()
		pv := r.hold("a")
		r.stop()
		r.recreateNode()
		r.start()
		r.recorded(pv.Name, ledger.Held)
		r.wantPVs()
	})
}

func TestAStaleCopyIsNoConsent(t *testing.T) {
	r := newRig(t, wide)
	copyDir := t.TempDir()
	r.settings.RecordDir = copyDir
	r.configureClass("blockCleanerCommand: [/bin/false]")
	d := r.attach("a")
	r.start()
	first := r.offered("a")
	r.bind(first)
	r.must(admin.Delete(t.Context(), first))
	r.release(first)
	r.recorded(first.Name, ledger.Cleaning)
	r.until("the PV to go", func() bool { return len(r.pvs()) == 0 })
	r.stop()

	// A manifest without that copy has only the annotation's word for the consent, so it asks. The next tenant's data is retained.
	r.settings.RecordDir = ""
	r.configureClass("blockCleanerCommand: [/scripts/dd_zero.sh]")
	r.start()
	r.decide(first.Name, plan.Wipe)
	r.hold("a")
	d.Mark()
	r.stop()

	r.recreateNode()
	r.settings.RecordDir = copyDir
	r.start()
	r.recorded(first.Name, ledger.Held)
	r.wantMarkers(d, looptest.Markers)
}

func TestAPVOfARenamedClassIsFoundAtARecordedPath(t *testing.T) {
	for name, renamed := range map[string]bool{"the recorded PV has gone": false, "the recorded PV stays": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, narrow)
			r.attach("a")
			r.start()
			first := r.offered("a")
			r.stop()

			class := r.name + "-renamed"
			if renamed {
				r.class(class, corev1.PersistentVolumeReclaimDelete)
				r.configure("storageClassMap", fmt.Sprintf("%s: {hostDir: %s, mountDir: %s, volumeMode: Block}", class, hostDir, r.dir))
			} else {
				r.must(admin.Delete(t.Context(), first))
				r.until("the PV to go", func() bool { return len(r.pvs()) == 0 })
			}
			old := r.oldPV("a", class)
			r.bind(old)
			r.start()
			r.recorded(old.Name, ledger.Used)
			r.until("only the bound PV to be left", func() bool { pvs := r.pvs(); return len(pvs) == 1 && pvs[0].UID == old.UID })
		})
	}
}

func TestARestartWithEveryPVInPlaceSearchesNothing(t *testing.T) {
	r := newRig(t, narrow)
	r.attach("a")
	r.attach("b")
	old := r.oldPV("b", r.name)
	r.start()
	r.offered("a")
	r.recorded(old.Name, ledger.Offered)
	r.stop()
	r.start()
	if surveys := r.surveys(); len(surveys) != 2 {
		t.Errorf("want only the searches for the first start and for its new disk, got %q", surveys)
	}
}

// surveys returns the requests that listed the PVs of the whole cluster.
func (r *rig) surveys() []string {
	return r.matching(&r.requests, url.QueryEscape("hostname!="))
}

func TestADecisionInAnOvertakenCopyIsNoConsent(t *testing.T) {
	r := newRig(t, wide)
	r.settings.RecordDir = t.TempDir()
	r.configureClass("blockCleanerCommand: [/bin/false]")
	d := r.attach("a")
	r.start()
	pv := r.offered("a")
	r.recorded(pv.Name, ledger.Offered)
	r.stop()
	r.retain(pv)
	r.bind(pv)
	r.release(pv)
	r.start()
	r.recorded(pv.Name, ledger.Used)
	r.stop()
	d.Mark()

	file, err := ledger.OpenFile(r.settings.RecordDir)
	r.must(err)
	copied, err := file.Load(t.Context())
	r.must(err)
	copied.Volumes[0].State, copied.Volumes[0].Consent = ledger.Cleaning, ledger.ByDecision
	// The agent may have been stopped between saving the copy and the annotation, so the copy's own revision won't do.
	annotated, err := ledger.OnNode(r.node())
	r.must(err)
	copied.Volumes[0].Revision = annotated.Volumes[0].Revision - 1
	r.must(errors.Join(file.Save(t.Context(), copied), file.Close()))

	r.configureClass("blockCleanerCommand: [/scripts/dd_zero.sh]")
	r.start()
	r.catchUp()
	r.recorded(pv.Name, ledger.Used)
	r.wantMarkers(d, looptest.Markers)
}

func TestTheCopyKeepsADirectoryThatIsNotConfigured(t *testing.T) {
	r := newRig(t, wide)
	r.settings.RecordDir = t.TempDir()
	r.attach("a")
	r.start()
	pv := r.hold("a")
	r.stop()

	r.recreateNode()
	r.configure("storageClassMap", fmt.Sprintf("%s: {hostDir: /mnt/other, mountDir: %s}", r.name, t.TempDir()))
	r.start()
	r.recorded(pv.Name, ledger.Held)
	r.stop()

	r.recreateNode()
	r.configureClass("volumeMode: Block")
	r.start()
	r.recorded(pv.Name, ledger.Held)
	r.wantPVs()
}

func TestARecordThatCannotBeSavedIsAnnounced(t *testing.T) {
	r := newRig(t, narrow)
	r.must(admin.Patch(t.Context(), r.node(), merge(`{"metadata":{"annotations":{"filler":%q}}}`, strings.Repeat("x", 253<<10))))
	r.attach("a")
	r.start()
	r.wantText(r.event(r.name, "StorageBlocked"), "limit of 256 KiB")
	r.must(admin.Patch(t.Context(), r.node(), merge(`{"metadata":{"annotations":{"filler":null}}}`)))
	r.offered("a")
	if said := r.matching(&r.log, "StorageBlocked"); len(said) != 1 {
		t.Errorf("want one warning, got %q", said)
	}
}
