package storage

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
)

func TestSlowUninstallingKeepsDataAndReinstallingResumes(t *testing.T) {
	s := serial(t)
	directory, linked := "/mnt/"+s.ID, s.node.AttachDisk(harness.DiskSpec{Size: s.UniqueSize(s.Size)})
	s.node.Exec("sh", "-ec", `mkdir "$0"; ln -s "$1" "$0/"`, directory, linked.Link())
	// The CRD of another group is the only one that Helm counts as part of the release.
	whole := harness.Chart{Values: chart.Values + fmt.Sprintf(`
daemonjob: {enabled: true, group: jobs.example.org}
classes: [{name: %s-static, hostDir: %s, volumeMode: Block, storageClass: true}]`, s.ID, directory)}
	s.InstallChart(whole)

	first, second := s.attach(), s.attach()
	set := s.applySet("")
	alice, bob := s.moveIn("alice", first), s.moveIn("bob", second)
	carol := s.moveInto(s.AwaitPVs(s.ID+"-static", 1)[0], "carol", linked)
	s.awaitInUse(alice, bob)
	kept, agent := append(s.definitions(), set), s.agent()

	s.UninstallChart()
	s.awaitNoPods(operators)
	s.awaitNoPods("app=local-volume-provisioner")
	// The operator's agents outlast the release, and see this through the watches that they had open.
	bob.claim.Delete()
	s.awaitPhase(bob.pv, corev1.VolumeReleased)
	// With no rights left, they can't note the consent in the cluster's copy of the record, and so go no further.
	agent.AwaitLog("saving the node's record")
	s.expectIntact(alice, bob, carol)
	for _, object := range kept {
		s.expectKept(object)
	}

	s.InstallChart(whole)
	s.awaitCleaned(bob)
	s.expectIntact(alice, carol)
	alice.claim.Delete()
	carol.claim.Delete()
	s.awaitCleaned(alice)
	s.awaitCleaned(carol)
}

// definitions returns the cluster's CRDs, among them the one that the chart made from a template.
func (s *story) definitions() (all []client.Object) {
	s.Helper()
	var list unstructured.UnstructuredList
	list.SetAPIVersion("apiextensions.k8s.io/v1")
	list.SetKind("CustomResourceDefinitionList")
	s.Must(s.Client.List(s.Context(), &list))
	var names string
	for i := range list.Items {
		all, names = append(all, &list.Items[i]), names+" "+list.Items[i].GetName()
	}
	s.expectMention(names, "daemonjobs.jobs.example.org", "localvolumesets.local.storage.openshift.io")
	return all
}
