package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/bench/figure"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/e2e/sim/nodes"
)

const (
	rounds = 5
	// longRounds is for the cases that take seconds.
	longRounds = 3
	// floorClass is the class and the node of the plain client's PVs.
	floorClass = "floor"
)

func (t *trial) single() {
	t.prepare(rounds, sparse)
	var appeared, recycled []time.Duration
	survivors := 0
	for _, d := range t.disks {
		appeared = append(appeared, t.appear(d))
		t.settle()
		took, left := t.recycle(d)
		recycled, survivors = append(recycled, took), survivors+left
		t.settle()
	}
	t.report("Disk appears, to PV Available", "%s", spread(appeared))
	t.report("Claim deleted, to fresh PV", "%s; %d of %d markers left", spread(recycled), survivors, rounds*marker.Count)
	t.record(timing("Disk appears, to PV Available", median(appeared)).AtMost(0.2))
	t.record(timing("Claim deleted, to fresh PV", median(recycled)).AtMost(1))
}

// appear shows disks to the node, and times them until the last is Available.
func (t *trial) appear(disks ...*harness.Disk) time.Duration {
	links := make([]string, len(disks))
	for i, d := range disks {
		links[i] = d.Link()
	}
	start := time.Now()
	for _, d := range disks {
		d.Show(t.node)
	}
	return t.pvs.available("", links...).available.Sub(start)
}

// recycle times a used volume from its claim's deletion, and counts the markers that outlive it.
func (t *trial) recycle(d *harness.Disk) (time.Duration, int) {
	pv := t.pvs.available("", d.Link()).pv
	claim := t.ClaimPV(pv)
	d.WriteMarkers("tenant")
	t.settle()
	start := time.Now()
	t.Delete(claim.Object)
	return t.pvs.available(pv.UID, d.Link()).available.Sub(start), d.Markers()["tenant"]
}

// zeroing compares a whole recycle with dd alone, so the API's share counts against the provisioner.
func (t *trial) zeroing() {
	size := t.options.zeroingGiB * harness.GiB
	t.prepare(1, harness.DiskSpec{Size: size, Backing: harness.Ramfs})
	d := t.disks[0]
	dd := func() time.Duration {
		start := time.Now()
		t.node.Exec("dd", "if=/dev/zero", "of="+d.Path(), "bs=4M", fmt.Sprint("count=", size/(4*harness.MiB)), "oflag=direct", "conv=fsync")
		took := time.Since(start)
		start = time.Now()
		t.node.Exec("true")
		return took - time.Since(start)
	}
	t.appear(d)
	dd() // The first pass also allocates the memory.
	var ours, theirs []time.Duration
	survivors := 0
	for range longRounds {
		took, left := t.recycle(d)
		t.settle()
		ours, theirs, survivors = append(ours, took), append(theirs, dd()), survivors+left
	}
	t.report("Zeroing without offload", "%.0f%% of dd on %d GiB (%.2f s to recycle, %.2f s for dd); %d markers left",
		100*median(theirs)/median(ours), t.options.zeroingGiB, median(ours), median(theirs), survivors)
	// The target is 95% of dd's speed.
	t.record(figure.Figure{Name: "Zeroing without offload, over dd's time", Value: median(ours) / median(theirs), Unit: "times"}.AtMost(1 / 0.95))
}

func (t *trial) hundred() {
	sizes := t.burst("100", 100)
	slices.SortFunc(sizes, func(a, b footprint) int { return cmp.Compare(a.resident, b.resident) })
	memory := sizes[len(sizes)/2]
	t.report("Agent's memory with 100 disks", "%s", memory)
	t.record(memory.figure("Agent's memory with 100 disks").AtMost(30))
}

func (t *trial) thousand() { t.burst("1,000", 1000) }

// burst takes turns between the provisioner and a plain client that makes the same PVs. It returns the agent's memory after each round.
func (t *trial) burst(name string, count int) (sizes []footprint) {
	var ours, floor []time.Duration
	var ourCPU, floorCPU []profile
	for range longRounds {
		t.prepare(count, sparse)
		ourCPU = append(ourCPU, t.profiled(func() { ours = append(ours, t.appear(t.disks...)) }))
		t.settle()
		sizes = append(sizes, t.memory())
		made, err := t.ListPVs(t.ID)
		t.Must(err)
		t.clear()
		t.settle()
		floorCPU = append(floorCPU, t.profiled(func() { floor = append(floor, t.makeAgain(made)) }))
		t.deletePVs(floorClass)
	}
	row, ratio := fmt.Sprintf("%[1]s disks, to %[1]s PVs", name), median(ours)/median(floor)
	t.report(row, "%s; %.2f times a plain client's %s", spread(ours), ratio, spread(floor))
	t.report("CPU for each of those disks", "%s", perDisk(ourCPU, count))
	t.report("The same for the plain client", "%s", perDisk(floorCPU, count))
	t.record(timing(row, median(ours)))
	t.record(timing("Floor: a plain client makes "+name+" PVs", median(floor)))
	t.record(figure.Figure{Name: row + ", over a plain client's time", Value: ratio, Unit: "times"}.AtMost(1.2))
	return sizes
}

// makeAgain times a plain client that makes copies of PVs. They are another node's and nobody's own, so that no agent acts on them.
func (t *trial) makeAgain(made []*corev1.PersistentVolume) time.Duration {
	var paths []string
	for _, pv := range made {
		labels := map[string]string{}
		for key, value := range pv.Labels {
			labels[key] = floorClass + "-" + value[:min(len(value), 40)] + "x"
		}
		labels[corev1.LabelHostname] = floorClass
		pv.ObjectMeta, pv.Status = metav1.ObjectMeta{Name: floorClass + "-" + pv.Name, Labels: labels, Annotations: pv.Annotations}, corev1.PersistentVolumeStatus{}
		pv.Spec.StorageClassName, pv.Spec.NodeAffinity = floorClass, onHost(floorClass)
		pv.Spec.Local.Path += "-" + floorClass
		paths = append(paths, pv.Spec.Local.Path)
	}
	start := time.Now()
	t.createAll(made)
	return t.pvs.available("", paths...).available.Sub(start)
}

func (t *trial) withHundred() {
	if len(t.disks) != 100 {
		t.prepare(100, sparse)
		t.appear(t.disks...)
		t.settle()
	}
}

func (t *trial) idle() {
	t.withHundred()
	count := t.countRequests()
	before := count()
	time.Sleep(time.Minute)
	idle := figure.Figure{Name: "API requests a minute when idle, watches aside", Value: count() - before}
	t.report(idle.Name, "%.0f", idle.Value)
	// The agent reads its two kinds of owner again every few minutes.
	t.record(idle.AtMost(2))
}

// crowd measures twice: an agent can be told of others' PVs by its watch, or by its first list.
func (t *trial) crowd() {
	const others = 5000
	t.withHundred()
	t.createPVs("other", others)
	t.settle()
	live := t.memory()
	old := t.agent()
	t.Delete(old)
	t.AwaitGone(old)
	t.agent()
	t.settle()
	restarted := t.memory()
	t.report("The same with 5,000 other PVs", "%s; after a restart %s", live, restarted)
	t.record(live.figure("Agent's memory with 5,000 other PVs"))
	t.record(restarted.figure("Agent's memory with 5,000 other PVs, after a restart"))
	t.deletePVs("other")
}

// createPVs makes PVs of another node.
func (t *trial) createPVs(class string, count int) {
	pvs := make([]*corev1.PersistentVolume, count)
	for i := range pvs {
		name := fmt.Sprint(class, "-", i)
		pvs[i] = &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: class}},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Capacity:               corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(diskSize, resource.BinarySI)},
				PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/" + name}},
				NodeAffinity:           onHost(class),
			},
		}
	}
	t.createAll(pvs)
}

func onHost(hostname string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{hostname}}},
	}}}}
}

// createAll makes as many PVs at once as the agent does.
func (t *trial) createAll(pvs []*corev1.PersistentVolume) {
	t.Must(nodes.ForEach(t.Context(), 16, pvs, func(ctx context.Context, pv *corev1.PersistentVolume) error {
		return t.Client.Create(ctx, pv)
	}))
}

func (t *trial) deletePVs(class string) {
	t.Within(timeout, "the other PVs to be deleted", func() error {
		return t.Client.DeleteAllOf(t.Context(), &corev1.PersistentVolume{}, client.MatchingLabels{corev1.LabelHostname: class})
	})
	t.settle()
}

// median is in seconds.
func median(times []time.Duration) float64 { return bench.Percentile(times, len(times), 50) }

func timing(name string, seconds float64) figure.Figure {
	return figure.Figure{Name: name, Value: seconds, Unit: "s"}
}

func spread(times []time.Duration) string {
	return fmt.Sprintf("%.2f s (worst %.2f s)", median(times), slices.Max(times).Seconds())
}
