// Package database runs deploy/examples/postgres.yaml under pgbench, and checks that it keeps what it acknowledged.
package database

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/e2e/harness"
)

// These are the example's names.
const (
	Namespace = "postgres"
	Class     = "local-disks"
	// Primary is the primary until a story promotes another member.
	Primary = "postgres-0"
)

// Members are the example's pods.
var Members = []string{Primary, "postgres-1", "postgres-2"}

// rebuildTimeout covers a rebuild, which starts only when Kubernetes has removed the pods of a deleted Node.
const rebuildTimeout = 4 * time.Minute

// Database is the example, in a story.
type Database struct {
	s *harness.Story
}

// Start sets the example up as the quick start does, and starts the load. Three workers must have a volume of Class.
// The story's end removes the database and its claims. The test's data must list //deploy/examples.
func Start(s *harness.Story) *Database {
	s.Helper()
	d := &Database{s}
	s.LoadPostgres()
	s.Apply(s.Example("postgres.yaml"))
	s.Cleanup(func() {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}
		s.Delete(namespace)
		s.AwaitGone(namespace)
	})
	d.Kubectl("create", "secret", "generic", "postgres", "--from-literal=password="+rand.Text())
	d.AwaitBlank(Primary)
	d.Kubectl("exec", Primary, "--", "/scripts/create-database")
	d.AwaitWhole(Primary)
	d.startLoad()
	return d
}

// Kubectl runs kubectl in the example's namespace.
func (d *Database) Kubectl(args ...string) string {
	d.s.Helper()
	return d.s.Kubectl(append([]string{"--namespace", Namespace}, args...)...)
}

// Exec runs a command in a member.
func (d *Database) Exec(member string, command ...string) (string, error) {
	return d.s.TryKubectl(append([]string{"--namespace", Namespace, "exec", member, "--"}, command...)...)
}

// Query returns a member's answer, with a line for each row.
func (d *Database) Query(member, sql string) (string, error) {
	return d.Exec(member, "psql", "--no-align", "--tuples-only", "--command", sql)
}

// Pod reads a member's pod.
func (d *Database) Pod(member string) *corev1.Pod {
	d.s.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: member}}
	d.s.Get(pod)
	return pod
}

// Node returns the worker that a member is on.
func (d *Database) Node(member string) *harness.Node {
	d.s.Helper()
	name := d.Pod(member).Spec.NodeName
	for _, node := range d.s.Workers() {
		if node.Name == name {
			return node
		}
	}
	d.s.Fatalf("%s is on %q, which is no worker", member, name)
	return nil
}

func (d *Database) logs(pod string) (string, error) {
	logs, err := d.s.API.CoreV1().Pods(Namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(d.s.Context())
	return string(logs), err
}

// AwaitBlank waits until a member says that its volume is blank.
func (d *Database) AwaitBlank(member string) {
	d.s.Helper()
	d.s.Within(rebuildTimeout, member+" to find its volume blank", func() error {
		logs, err := d.logs(member)
		if err == nil && !strings.Contains(logs, "This volume is blank.") {
			return fmt.Errorf("its log is:\n%s", logs)
		}
		return err
	})
}

// AwaitWhole waits until every member is ready, and both replicas stream from this primary synchronously.
func (d *Database) AwaitWhole(primary string) {
	d.s.Helper()
	d.s.Within(rebuildTimeout, "the database to be whole", func() error {
		for _, member := range Members {
			pod, err := d.s.API.CoreV1().Pods(Namespace).Get(d.s.Context(), member, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !harness.Serving(pod) {
				return fmt.Errorf("%s is not ready: %+v", member, pod.Status)
			}
		}
		count, err := d.Query(primary, "SELECT count(DISTINCT application_name) FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'quorum'")
		if err == nil && count != "2" {
			return fmt.Errorf("%s has %s synchronous replicas", primary, count)
		}
		return err
	})
}
