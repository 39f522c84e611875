package practice

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/cluster"
	"nodekit.dev/nodekit/e2e/harness/sandbox"
)

// action is a step of a guide that is no kubectl command. A reader runs it as tools/demo USAGE, and a page asks for it with <!-- test: USAGE -->.
type action struct {
	usage, help string
	// do returns a sentence for the reader.
	do func(c *Cluster, argument string) (string, error)
}

var actions = []action{
	{"add-disk NODE", "Put a blank disk in a worker", (*Cluster).addDisk},
	{"format-disk NODE", "Make a filesystem on a worker's first disk, as an earlier user might have", (*Cluster).formatDisk},
	{"pull-disk PV", "Take a PV's disk out of its node", (*Cluster).pullDisk},
	{"confirm-erased NODE", "Run the commands by which node retire asks whether old disks are out", (*Cluster).confirmErased},
	{"add-node", "Join a new worker with blank disks", (*Cluster).addNode},
	{"lose-node NODE", "Destroy a worker, and delete its Node", (*Cluster).loseNode},
	{"lose-objects NAMESPACE", "Remove a namespace's StatefulSets, claims and PVs, and leave their data on the disks", (*Cluster).loseObjects},
}

// Help lists the actions.
func Help() string {
	var text strings.Builder
	for _, a := range actions {
		fmt.Fprintf(&text, "  tools/demo %-24s%s\n", a.usage, a.help)
	}
	return text.String()
}

func find(words []string) (action, error) {
	for _, a := range actions {
		if usage := strings.Fields(a.usage); len(words) == len(usage) && words[0] == usage[0] {
			return a, nil
		}
	}
	return action{}, fmt.Errorf("the practice cluster can't %q. Its commands are:\n%s", strings.Join(words, " "), strings.TrimSuffix(Help(), "\n"))
}

// Check tells whether Do knows the words.
func Check(words []string) error {
	_, err := find(words)
	return err
}

// Do carries out an action, and says what it did. A mistake in the words is an error, and does not end the story.
func (c *Cluster) Do(words []string) (string, error) {
	a, err := find(words)
	if err != nil {
		return "", err
	}
	return a.do(c, words[len(words)-1])
}

func (c *Cluster) worker(name string) (*harness.Node, error) {
	for _, node := range c.Workers() {
		if node.Name == name {
			return node, nil
		}
	}
	return nil, fmt.Errorf("there is no worker %q", name)
}

func (c *Cluster) addDisk(name string) (string, error) {
	node, err := c.worker(name)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s has a new disk, %s.", name, c.attach(node).Path()), nil
}

func (c *Cluster) formatDisk(name string) (string, error) {
	i := slices.IndexFunc(c.Disks, func(d *Disk) bool { return d.node != "" && d.node == name })
	if i < 0 {
		return "", fmt.Errorf("there is no worker %q with a disk", name)
	}
	device := c.Disks[i].Path()
	// mkfs refuses a disk that a pod has mounted.
	_, err := sandbox.Output(exec.CommandContext(c.Context(), "mkfs.ext4", "-q", device))
	return fmt.Sprintf("%s on %s has an ext4 filesystem.", device, name), err
}

func (c *Cluster) pullDisk(name string) (string, error) {
	var pv corev1.PersistentVolume
	if err := c.Client.Get(c.Context(), client.ObjectKey{Name: name}, &pv); err != nil {
		return "", err
	}
	for _, d := range c.Disks {
		if d.node != "" && pv.Spec.Local != nil && path.Base(pv.Spec.Local.Path) == path.Base(d.Link()) {
			done := fmt.Sprintf("%s is out of %s.", d.Path(), d.node)
			d.Detach()
			d.node = ""
			return done, nil
		}
	}
	return "", fmt.Errorf("no worker has the disk of %s", name)
}

func (c *Cluster) confirmErased(name string) (string, error) {
	if _, err := c.worker(name); err != nil {
		return "", err
	}
	// The plugin exits with an error when it has something to ask.
	said, _ := c.TryKubectl("nodekit", "node", "retire", name, "--dry-run")
	confirmed := 0
	for line := range strings.Lines(said) {
		if words := strings.Fields(line); strings.Contains(line, " erased.nodekit.dev/") {
			if _, err := c.TryKubectl(words[1:]...); err != nil {
				return "", err
			}
			confirmed++
		}
	}
	return fmt.Sprintf("Old disks of %s that were confirmed as erased: %d.", name, confirmed), nil
}

func (c *Cluster) addNode(string) (string, error) {
	// Each node costs the machine memory, and the harness has addresses for few more.
	const mostWorkers = 8
	if len(c.Workers()) >= mostWorkers {
		return "", fmt.Errorf("the practice cluster has %d workers at most", mostWorkers)
	}
	node := c.AddNode()
	c.giveDisks(node)
	giveBusyBox(node)
	return node.Name + " has joined.", nil
}

func (c *Cluster) loseNode(name string) (string, error) {
	node, err := c.worker(name)
	if err != nil {
		return "", err
	}
	for _, d := range c.Disks {
		if d.node == name {
			d.Detach()
			d.node = ""
		}
	}
	node.Delete()
	return name + " is gone, with its disks.", nil
}

// loseObjects removes the PVs before the claims. A claim that went first would be consent to clean its disk.
func (c *Cluster) loseObjects(namespace string) (string, error) {
	ctx, here := c.Context(), client.InNamespace(namespace)
	var volumes corev1.PersistentVolumeList
	if err := c.Client.List(ctx, &volumes); err != nil {
		return "", err
	}
	lost := slices.DeleteFunc(volumes.Items, func(pv corev1.PersistentVolume) bool {
		return pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.Namespace != namespace
	})
	if len(lost) == 0 {
		return "", fmt.Errorf("no claim in namespace %q has a PV", namespace)
	}
	if err := c.Client.DeleteAllOf(ctx, &appsv1.StatefulSet{}, here); err != nil {
		return "", err
	}
	for _, pv := range lost {
		c.ForceDelete(&pv)
	}
	err := cluster.Poll(ctx, harness.Timeout, func(context.Context) error {
		for _, pv := range lost {
			// The plugin exits with an error when it has found the problem.
			if said, _ := c.TryKubectl("nodekit", "explain", "pv", pv.Name); !strings.Contains(said, "it is held") {
				return errors.New(said)
			}
		}
		return nil
	})
	if err == nil {
		_, err = c.TryKubectl("delete", "persistentvolumeclaims", "--all", "--namespace="+namespace, "--timeout="+harness.Timeout.String())
	}
	return fmt.Sprintf("The StatefulSets, claims and PVs of %s are gone.", namespace), err
}
