package harness

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/e2e/harness/marker"
)

func TestRebootKeepsDisksAndHidesTheHosts(t *testing.T) {
	s := suite.Serial(t)
	node := s.Worker(0)
	disk := node.AttachDisk(DiskSpec{})
	claim := s.ClaimPV(publish(s, node, disk, corev1.PersistentVolumeBlock))
	tenant := claim.Churn("alice")
	oldName, oldBoot := disk.Name(), node.Object().Status.NodeInfo.BootID
	if oldBoot == s.Worker(1).Object().Status.NodeInfo.BootID {
		s.Fatalf("two nodes share the boot id %s", oldBoot)
	}
	const dropIn = "/etc/systemd/system/kubelet.service.d/record-disks.conf"
	node.WriteFile(dropIn, "[Service]\nExecStartPre=/bin/sh -c 'find /dev -type b >/run/disks-at-start'\n")
	// The power may go while runc has a container frozen.
	s.Get(tenant.Object)
	node.Exec("ctr", "--namespace=k8s.io", "tasks", "pause", strings.TrimPrefix(tenant.container().ContainerID, "containerd://"))

	node.Stop()
	disk.AwaitUnused()
	disk.Renumber()
	node.Start()
	node.Exec("rm", dropIn)

	if disk.Name() == oldName || node.Object().Status.NodeInfo.BootID == oldBoot {
		s.Fatalf("the disk's name %s or the boot id %s did not change", oldName, oldBoot)
	}
	expect(s, "disks when kubelet started", node.Exec("cat", "/run/disks-at-start"), disk.Path())
	tenant.Delete()
	expectMarkers(s, "after the reboot", claim.Read(), marker.Tally{"alice": marker.Count})
	disk.AwaitUnused()
	expectOnlyDisks(s, node, disk.Path())
}

func TestNodesComeAndGo(t *testing.T) {
	s := suite.Serial(t)
	node := s.AddNode()
	expect(s, "workers", len(s.Workers()), 3)
	expectOnlyDisks(s, node)

	first := node.Object()
	node.DeleteObject()
	s.AwaitGone(first)
	node.RestartKubelet()
	second := node.Object()
	if second.UID == first.UID {
		s.Fatalf("the node kept its UID %s", first.UID)
	}

	node.WriteFile("/var/witness", "old machine")
	node.Destroy()
	expect(s, "the UID of a destroyed machine's object", node.Object().UID, second.UID)
	node = s.AddNode()
	expect(s, "the new machine's name", node.Name, second.Name)
	expect(s, "the old machine's files", node.Exec("find", "/var", "-maxdepth", "1", "-name", "witness"), "")

	node.Delete()
	s.AwaitGone(second)
	expect(s, "workers", len(s.Workers()), 2)
	expect(s, "containers", len(labelled(t, s.Sandbox().Name, "ps", "--all")), 3)
	expect(s, "volumes", len(labelled(t, s.Sandbox().Name, "volume", "ls")), 3)
}

func TestComponentsCanBeKilledAndKeptDown(t *testing.T) {
	s := suite.Parallel(t)
	s.Apply(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: %s, args: [serve], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]
`, s.TenantImage())
	agent := s.FindPod(s.ID, "app=agent", s.Worker(1))
	up, _ := agent.Metrics("http", 8080).Sum("tenant_up", `pod="`+agent.Object.Name+`"`)
	expect(s, "tenant_up", up, 1)
	s.Worker(0).Exec("curl", "--fail", "--max-time", "10", "http://"+agent.Object.Status.PodIP+":8080/metrics")

	agent.Kill()
	expect(s, "exit code", agent.container().LastTerminationState.Terminated.ExitCode, 137)

	resume := agent.KeepDown()
	if _, _, err := agent.Get("http", 8080, "/metrics", ""); err == nil {
		s.Fatalf("the agent answers while it is kept down")
	}
	resume()
	if back := s.FindPod(s.ID, "app=agent", s.Worker(1)); back.Object.UID == agent.Object.UID {
		s.Fatalf("the pod that was kept down is ready")
	}
}
