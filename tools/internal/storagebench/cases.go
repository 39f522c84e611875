package storagebench

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
	"nodekit.dev/nodekit/tools/internal/figure"
)

const rounds = 5

func (b *bench) single() {
	b.prepare(rounds, harness.Sparse)
	var appeared, recycled []time.Duration
	survivors := 0
	for _, d := range b.disks {
		appeared = append(appeared, b.appear(d))
		b.settle()
		took, left := b.recycle(d)
		recycled, survivors = append(recycled, took), survivors+left
		b.settle()
	}
	b.report("Disk appears, to PV Available", "%s", spread(appeared))
	b.report("Claim deleted, to fresh PV", "%s; %d of %d markers left", spread(recycled), survivors, rounds*marker.Count)
	b.record(timing("Disk appears, to PV Available", median(appeared)).AtMost(0.2))
	b.record(timing("Claim deleted, to fresh PV", median(recycled)).AtMost(1))
}

// appear shows disks to the node, and times them until the last is Available.
func (b *bench) appear(disks ...*harness.Disk) time.Duration {
	links := make([]string, len(disks))
	for i, d := range disks {
		links[i] = d.Link()
	}
	start := time.Now()
	for _, d := range disks {
		d.Show(b.node)
	}
	return b.pvs.available("", links...).available.Sub(start)
}

// recycle times a used volume from its claim's deletion, and counts the markers that outlive it.
func (b *bench) recycle(d *harness.Disk) (time.Duration, int) {
	pv := b.pvs.available("", d.Link()).pv
	claim := b.ClaimPV(pv)
	d.WriteMarkers("tenant")
	b.settle()
	start := time.Now()
	b.Delete(claim.Object)
	return b.pvs.available(pv.UID, d.Link()).available.Sub(start), d.Markers()["tenant"]
}

// zeroing compares a whole recycle with dd alone, so the API's share counts against the provisioner.
func (b *bench) zeroing() {
	b.prepare(1, harness.Ramfs)
	d := b.disks[0]
	dd := func() time.Duration {
		start := time.Now()
		b.node.Exec("dd", "if=/dev/zero", "of="+d.Path(), "bs=4M", fmt.Sprint("count=", diskSize/(4*harness.MiB)), "oflag=direct", "conv=fsync")
		took := time.Since(start)
		start = time.Now()
		b.node.Exec("true")
		return took - time.Since(start)
	}
	b.appear(d)
	dd() // The first pass also allocates the memory.
	var ours, theirs []time.Duration
	survivors := 0
	for range rounds {
		took, left := b.recycle(d)
		b.settle()
		ours, theirs, survivors = append(ours, took), append(theirs, dd()), survivors+left
	}
	b.report("Zeroing without offload", "%.0f%% of dd (%s to recycle, %s for dd); %d markers left",
		100*float64(median(theirs))/float64(median(ours)), seconds(median(ours)), seconds(median(theirs)), survivors)
	// The target is 90% of dd's speed.
	b.record(figure.Figure{Name: "Zeroing without offload, over dd's time", Value: median(ours).Seconds() / median(theirs).Seconds(), Unit: "times"}.AtMost(1 / 0.9))
}

func (b *bench) hundred() {
	var took []time.Duration
	for range 3 {
		b.prepare(100, harness.Sparse)
		took = append(took, b.appear(b.disks...))
	}
	b.settle()
	b.report("100 disks, to 100 PVs", "%s", spread(took))
	memory := b.memory()
	b.report("Agent's memory with 100 disks", "%s", memory)
	b.record(timing("100 disks, to 100 PVs", median(took)).AtMost(1.5))
	b.record(memory.figure("Agent's memory with 100 disks").AtMost(35))
}

func (b *bench) withHundred() {
	if len(b.disks) != 100 {
		b.prepare(100, harness.Sparse)
		b.appear(b.disks...)
		b.settle()
	}
}

func (b *bench) idle() {
	b.withHundred()
	count := b.countRequests()
	before := count()
	time.Sleep(time.Minute)
	idle := figure.Figure{Name: "API requests a minute when idle, watches aside", Value: count() - before}
	b.report(idle.Name, "%.0f", idle.Value)
	b.record(idle.AtMost(0))
}

// crowd measures twice: an agent can be told of others' PVs by its watch, or by its first list.
func (b *bench) crowd() {
	const others = 5000
	b.withHundred()
	b.createPVs("other", others)
	b.settle()
	live := b.memory()
	old := b.agent()
	b.Delete(old)
	b.AwaitGone(old)
	b.agent()
	b.settle()
	restarted := b.memory()
	b.report("The same with 5,000 other PVs", "%s; after a restart %s", live, restarted)
	b.record(live.figure("Agent's memory with 5,000 other PVs"))
	b.record(restarted.figure("Agent's memory with 5,000 other PVs, after a restart"))
	b.deletePVs("other")
}

func (b *bench) thousand() {
	b.prepare(1000, harness.Sparse)
	took := b.appear(b.disks...)
	b.report("1,000 disks, to 1,000 PVs", "%s", seconds(took))
	b.record(timing("1,000 disks, to 1,000 PVs", took).AtMost(15))
	b.settle()
	start := time.Now()
	links := b.createPVs("floor", 1000)
	floor := b.pvs.available("", links...).available.Sub(start)
	b.report("Floor: a plain client makes 1,000 PVs", "%s", seconds(floor))
	b.record(timing("Floor: a plain client makes 1,000 PVs", floor))
}

// createPVs makes PVs of another node, and returns their paths.
func (b *bench) createPVs(class string, count int) []string {
	var group errgroup.Group
	group.SetLimit(16)
	paths := make([]string, count)
	for i := range paths {
		name := fmt.Sprint(class, "-", i)
		paths[i] = "/mnt/" + name
		pv := &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: class}},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Capacity:               corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(diskSize, resource.BinarySI)},
				PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: paths[i]}},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{class}}},
				}}}},
			},
		}
		group.Go(func() error { return b.Client.Create(b.Context(), pv) })
	}
	b.Must(group.Wait())
	return paths
}

func (b *bench) deletePVs(class string) {
	b.Within(patience, "the other PVs to be deleted", func() error {
		return b.Client.DeleteAllOf(b.Context(), &corev1.PersistentVolume{}, client.MatchingLabels{corev1.LabelHostname: class})
	})
	b.settle()
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timing(name string, d time.Duration) figure.Figure {
	return figure.Figure{Name: name, Value: d.Seconds(), Unit: "s"}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func spread(times []time.Duration) string {
	return fmt.Sprintf("%s (worst %s)", seconds(median(times)), seconds(slices.Max(times)))
}
