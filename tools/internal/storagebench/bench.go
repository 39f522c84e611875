// Package storagebench times a local volume provisioner from outside: it
// attaches disks and deletes claims, and watches PVs, the kernel and the API server.
package storagebench

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/sandbox"
	"nodekit.dev/nodekit/tools/internal/figure"
)

const diskSize = 2 * harness.GiB

//go:embed subjects
var manifests embed.FS

// Subjects names the ways to run nodekit that can be timed.
var Subjects = []string{"set", "volume", "static"}

// Settings say what to time.
type Settings struct {
	// Subject is one of Subjects, or the path of a manifest like theirs.
	Subject string
	// Image is an OCI archive for the manifest to use, in place of nodekit's.
	Image string
	// Cases is a list of Cases, with commas.
	Cases string
	// Policies turns on the admission policies, for the subjects that the chart installs.
	Policies bool
	Figures  figure.File
}

type benchCase struct {
	name string
	run  func(*bench)
}

var cases = []benchCase{
	{"single", (*bench).single}, {"zeroing", (*bench).zeroing}, {"hundred", (*bench).hundred},
	{"idle", (*bench).idle}, {"crowd", (*bench).crowd}, {"thousand", (*bench).thousand},
}

// Cases names the parts of the benchmark, in order.
func Cases() []string {
	names := make([]string, len(cases))
	for i, c := range cases {
		names[i] = c.name
	}
	return names
}

type bench struct {
	*harness.Story
	settings Settings
	node     *harness.Node
	manifest *template.Template
	image    string
	pvs      *sightings
	// disks are those that the node has now.
	disks []*harness.Disk
	rows  [][2]string
}

// Run times one subject on a new cluster, prints a table, and returns an exit code.
func Run(settings Settings) int {
	manifest, err := readManifest(settings.Subject)
	chosen := strings.Split(settings.Cases, ",")
	for _, name := range chosen {
		if !slices.Contains(Cases(), name) {
			err = fmt.Errorf("there is no case %q; the cases are %s", name, strings.Join(Cases(), ", "))
		}
	}
	if err := errors.Join(err, settings.Figures.Append()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 2
	}
	image := harness.Diskmaker
	if settings.Image != "" {
		image.Archive = settings.Image
	}
	suite := &harness.Suite{Name: "bench", Workers: 1, Images: []harness.Image{image}}
	if settings.Subject == "set" || settings.Subject == "volume" {
		suite.Images = append(suite.Images, harness.Operator)
		suite.Chart = &harness.Chart{Values: fmt.Sprintf("admissionPolicy: {enabled: %t}", settings.Policies)}
	}
	return suite.Script(sandbox.Temporary, func(s *harness.Story) {
		b := &bench{Story: s, settings: settings, node: s.Worker(0), manifest: manifest, image: s.Image(image)}
		b.pvs = watchPVs(s)
		b.node.Exec("mkdir", "-p", "/dev/disk/by-id")
		for _, c := range cases {
			if slices.Contains(chosen, c.name) {
				s.Step("Case "+c.name, func() { c.run(b) })
			}
		}
		fmt.Printf("\n| Case | %s |\n|---|---|\n", settings.Subject)
		for _, row := range b.rows {
			fmt.Printf("| %s | %s |\n", row[0], row[1])
		}
		fmt.Println()
	})
}

func readManifest(subject string) (*template.Template, error) {
	if slices.Contains(Subjects, subject) {
		return template.ParseFS(manifests, "subjects/"+subject+".yaml")
	}
	return template.ParseFiles(subject)
}

func (b *bench) report(name, format string, args ...any) {
	b.rows = append(b.rows, [2]string{name, fmt.Sprintf(format, args...)})
	fmt.Printf("    %s: %s\n", name, b.rows[len(b.rows)-1][1])
}

// record keeps a figure for programs, as report does for people.
func (b *bench) record(f figure.Figure) {
	f.Subject = b.settings.Subject
	b.Must(b.settings.Figures.Append(f))
}

// prepare takes away the last case's disks, and readies new ones that the provisioner is told to expect.
func (b *bench) prepare(count int, backing harness.Backing) {
	b.clear()
	values := struct {
		Class, Namespace, Image string
		Paths                   []string
	}{Class: b.ID, Namespace: b.ID, Image: b.image}
	for range count {
		d := b.NewDisk(harness.DiskSpec{Size: diskSize, Backing: backing})
		b.disks, values.Paths = append(b.disks, d), append(values.Paths, d.Link())
	}
	var text strings.Builder
	b.Must(b.manifest.Execute(&text, values))
	b.Apply(text.String())
	b.agent()
	b.settle()
}

func (b *bench) clear() {
	for _, d := range b.disks {
		d.Hide()
	}
	// Not every provisioner withdraws the PV of a disk that has gone.
	b.Within(patience, "the last case's PVs to go", func() error {
		pvs, err := b.ListPVs(b.ID)
		for _, pv := range pvs {
			if pv.DeletionTimestamp == nil {
				_ = b.Client.Delete(b.Context(), pv) // It may have gone by itself.
			}
		}
		if err == nil && len(pvs) > 0 {
			return fmt.Errorf("%d are left", len(pvs))
		}
		return err
	})
	b.disks = nil
}

// agent finds the provisioner's pod on the node, by the label that either replaced tool gives it.
func (b *bench) agent() *corev1.Pod {
	return b.FindPod("", "app in (diskmaker-manager, local-volume-provisioner)", b.node).Object
}
