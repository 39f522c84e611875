package job

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	results "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// streamer writes the logs of a job's pods as they come.
type streamer struct {
	job   *jobs.DaemonJob
	nodes []string
	pods  corev1client.PodInterface
	// requests has a place for each log that may be open at once.
	requests chan struct{}
	all      sync.WaitGroup

	// runs has the nodes that are at work, and told the last outcome that was written for each node.
	runs map[string]*run
	told map[string]string
	// opened names each start of a container whose log has been asked for.
	opened sets.Set[string]

	mu      sync.Mutex
	console screen.Console
	warned  sets.Set[string]
}

// run is the logs of one node, until its result is final.
type run struct {
	logs         sync.WaitGroup
	read, broken atomic.Bool
}

// StreamLogs follows the logs of a job's pods, on all nodes or the named ones, until the job's run ends.
// Where a pod's log can't be read, as after the pod has gone, it writes the output that the node's result keeps.
func StreamLogs(ctx context.Context, c *cluster.Cluster, job *jobs.DaemonJob, nodes []string, mostRequests int, console screen.Console) error {
	core, err := corev1client.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	if err := checkNodesExist(ctx, c, nodes); err != nil {
		return err
	}
	st := &streamer{
		job: job, nodes: nodes, pods: core.Pods(job.Namespace), requests: make(chan struct{}, mostRequests), console: console,
		runs: map[string]*run{}, told: map[string]string{}, opened: sets.New[string](), warned: sets.New[string](),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer st.all.Wait()
	defer cancel()
	err = c.Watch(ctx, func(_ context.Context, c *cluster.Cluster) (bool, error) {
		current, err := Find(ctx, c, job.Name+"@"+job.GroupVersionKind().Group)
		switch {
		case err != nil:
			return false, err
		case current.UID != job.UID:
			return false, errDeleted
		}
		return ProgressOf(current).Outcome != cluster.Unfinished, st.look(ctx, c)
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	// The watch of the results may be behind that of the job. A halted job's last pods finish later still, once their logs have ended.
	for range 2 {
		if err := st.look(ctx, c); err != nil {
			return err
		}
		st.all.Wait()
	}
	return nil
}

// look opens the logs that have begun, and has the outcome written of each node that has finished.
func (st *streamer) look(ctx context.Context, c *cluster.Cluster) error {
	logs, err := readResults(ctx, c, st.job, st.nodes)
	if err != nil {
		return err
	}
	var pods cluster.List[corev1.Pod]
	ofJob := []client.ListOption{client.InNamespace(st.job.Namespace), client.MatchingLabels{results.JobLabel: results.JobLabelValue(st.job.Name)}}
	query := pods.Want(ofJob...)
	if len(st.nodes) > 0 {
		query = pods.WantEach("spec.nodeName", st.nodes, ofJob...)
	}
	c.Load(ctx, query)
	if !pods.Known() {
		st.warn(pods.Gap)
	}
	byName := pods.ByName()
	for _, n := range logs {
		if st.runs[n.Node] == nil && !n.Phase.Finished() {
			st.runs[n.Node] = &run{}
		}
		// While a node waits, a pod of that name is left from an earlier attempt.
		if r, pod := st.runs[n.Node], byName[n.Pod]; r != nil && pod != nil && n.Phase != results.Waiting && n.Phase != results.Skipped {
			st.open(ctx, r, n.Node, pod)
		}
		if n.Phase.Finished() {
			st.finish(n)
		}
	}
	return nil
}

// open reads the logs that a pod has begun since the last look. Containers that have ended come first, and in order.
func (st *streamer) open(ctx context.Context, r *run, node string, pod *corev1.Pod) {
	earlier := make(chan struct{})
	close(earlier)
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		key := fmt.Sprint(pod.UID, "/", c.Name, "/", c.RestartCount)
		if (c.State.Running == nil && c.State.Terminated == nil) || st.opened.Has(key) {
			continue
		}
		st.opened.Insert(key)
		turn, done := earlier, make(chan struct{})
		if c.State.Terminated != nil {
			earlier = done
		}
		r.logs.Add(1)
		st.all.Go(func() {
			defer r.logs.Done()
			defer close(done)
			<-turn
			if err := st.copy(ctx, node, pod.Name, c.Name); err == nil {
				r.read.Store(true)
			} else if ctx.Err() == nil {
				r.broken.Store(true)
				st.warn(cluster.Refusal(corev1.SchemeGroupVersion.WithKind("Pod"), "read the logs of", pod.Namespace, err))
			}
		})
	}
}

func (st *streamer) copy(ctx context.Context, node, pod, container string) error {
	st.requests <- struct{}{}
	defer func() { <-st.requests }()
	stream, err := st.pods.GetLogs(pod, &corev1.PodLogOptions{Container: container, Follow: true}).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	// A longer line comes in pieces.
	lines := bufio.NewReaderSize(stream, 64<<10)
	for {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		st.write(node, string(line)+"\n")
	}
}

// finish writes a node's outcome once, after the last of its logs.
func (st *streamer) finish(n Log) {
	r, outcome := st.runs[n.Node], fmt.Sprint(n.Phase, n.Attempts, n.FinishedAt)
	if r == nil && st.told[n.Node] == outcome {
		return
	}
	st.told[n.Node] = outcome
	delete(st.runs, n.Node)
	tell := func() {
		if r == nil || !r.read.Load() || r.broken.Load() {
			st.write(n.Node, n.Output)
		}
		st.mu.Lock()
		defer st.mu.Unlock()
		n.printHeading(st.console.Out, time.Now())
	}
	if r == nil {
		tell()
		return
	}
	st.all.Go(func() {
		r.logs.Wait()
		tell()
	})
}

// write starts each line with the node's name, so that no output can pass for another node's, or for an outcome.
func (st *streamer) write(node, text string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.console.Out.Verbatim(screen.Plain, "["+screen.Line(node)+"] ", text)
}

func (st *streamer) warn(gap *cluster.Gap) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.warned.Has(gap.Message) {
		st.warned.Insert(gap.Message)
		st.console.Err.Item(screen.Warning, "warning: ", phrase.Sentence(gap.Message)+" The end of the output is shown once the node has finished.")
	}
}
