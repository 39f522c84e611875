package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/internal/timing"
	storage "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

const (
	// idlePerSample gives enough requests to show how they are spread.
	idlePerSample = 3
	// answerTime is how long after a request the API server's CPU time is put down to it.
	answerTime = 200 * time.Millisecond
	busiest    = 3 * time.Second
)

// cutOff is an agent whose proxy answers 503, as a load balancer does, until the outage ends. Refused connections could not be counted.
type cutOff struct {
	*agent
	before reading

	mu      sync.Mutex
	back    time.Time
	refused int
	// sent has the time of each request since back.
	sent      []time.Duration
	lastWatch time.Duration
}

func (a *cutOff) intercept(call nodes.Call, _ string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.back.IsZero() {
		a.refused++
		return http.StatusServiceUnavailable
	}
	a.sent = append(a.sent, time.Since(a.back))
	if call.Verb == "watch" {
		a.lastWatch = time.Since(a.back)
	}
	return 0
}

func (a *cutOff) askedJustNow() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.sent) > 0 && time.Since(a.back)-a.sent[len(a.sent)-1] < answerTime
}

func (c *cluster) endOutage(agents []*cutOff) {
	for _, a := range agents {
		a.mu.Lock()
		a.proxy.Reset()
		a.before, a.back = c.read(a.program), time.Now()
		a.mu.Unlock()
	}
}

// outageEnds restarts the API server while agents are cut off. The operator's agents are let back first, and then the static provisioner's.
func (c *cluster) outageEnds(ctx context.Context) ([]sample, error) {
	managed, err := c.fleet(func(name string) (*agent, error) { return c.newAgent(ctx, name, name) })
	if err != nil {
		return nil, err
	}
	// The lists of the operator and of the simulated kubelets would count as the agents'. No case follows this one.
	c.stop(c.operatorProgram)
	if err := c.installStatic(); err != nil {
		return nil, err
	}
	static, err := c.fleet(func(name string) (*agent, error) { return c.newStaticAgent(ctx, name) })
	if err != nil {
		return nil, err
	}
	c.Stop()
	began := time.Now()
	for _, a := range slices.Concat(managed, static) {
		a.proxy.Intercept(a.intercept)
		if err := a.cutConnections(); err != nil {
			return nil, err
		}
	}
	for _, a := range slices.Concat(managed[:c.samples], static[:c.samples]) {
		if err := c.addDisk(a.agent); err != nil {
			return nil, err
		}
	}
	if err := c.restartServer(ctx); err != nil {
		return nil, fmt.Errorf("restarting the API server: %w", err)
	}
	if timing.Sleep(ctx, c.outage-time.Since(began)) != nil {
		return nil, context.Cause(ctx)
	}
	samples, err := c.fleetReturns(ctx, managed, began)
	if err != nil {
		return nil, err
	}
	ofStatic, err := c.fleetReturns(ctx, static, began)
	for _, s := range ofStatic {
		for m, value := range s {
			samples = append(samples, sample{m.static(): value})
		}
	}
	return samples, err
}

// fleet starts the agents of one kind. The first of them, one for each sample, are to get a disk during the outage.
func (c *cluster) fleet(start func(name string) (*agent, error)) (agents []*cutOff, _ error) {
	for range (1 + idlePerSample) * c.samples {
		a, err := start(c.newName("cut-off"))
		if err != nil {
			return nil, err
		}
		agents = append(agents, &cutOff{agent: a})
	}
	return agents, nil
}

// fleetReturns lets back the agents that have a new disk, and then the idle ones, so that the server's CPU time for each can be told apart.
func (c *cluster) fleetReturns(ctx context.Context, agents []*cutOff, outageBegan time.Time) ([]sample, error) {
	withWork, err := c.busyReturn(ctx, agents[:c.samples])
	if err != nil {
		return nil, err
	}
	withNone, err := c.idleReturn(ctx, agents[c.samples:], outageBegan)
	for _, a := range agents[c.samples:] {
		c.stop(a.program)
	}
	return append(withWork, withNone...), err
}

// busyReturn times how long after the outage each agent asks for its new disk's PV.
func (c *cluster) busyReturn(ctx context.Context, agents []*cutOff) ([]sample, error) {
	c.endOutage(agents)
	samples := make([]sample, len(agents))
	err := forRange(ctx, 0, len(agents), func(ctx context.Context, i int) error {
		a := agents[i]
		err := a.awaitVolumes(ctx, 1)
		took := time.Since(a.back)
		err = errors.Join(err, c.settle(ctx, a.program))
		samples[i] = c.read(a.program).since(a.before, idling{}, 1)
		samples[i][elapsed] = took.Seconds()
		return err
	})
	for _, a := range agents {
		c.stop(a.program)
	}
	return without(samples, serverCPU), err
}

// idleReturn gives a sample for each agent, and one of them all, which it scales to the cluster's size.
func (c *cluster) idleReturn(ctx context.Context, agents []*cutOff, outageBegan time.Time) (samples []sample, _ error) {
	idle, err := c.measureIdling(ctx, agents[0].program)
	if err != nil {
		return nil, err
	}
	c.endOutage(agents)
	used, err := c.shareServerCPU(ctx, agents, idle)
	if err != nil {
		return nil, err
	}
	var sent []time.Duration
	var rates, costs []float64
	var last time.Duration
	for _, a := range agents {
		a.mu.Lock()
		rate := float64(a.refused) / a.back.Sub(outageBegan).Seconds()
		samples = append(samples, sample{idleRate: rate, idleRequests: float64(len(a.sent)), idleReceived: float64(a.proxy.Bytes()) / 1000, idleServerCPU: used[a]})
		sent, rates, costs, last = append(sent, a.sent...), append(rates, rate), append(costs, used[a]), max(last, a.lastWatch)
		a.mu.Unlock()
	}
	if last == 0 {
		return nil, errors.New("no idle agent watched again: give a longer -aftermath")
	}
	fmt.Fprintln(os.Stderr, "        The first idle agent's requests:", agents[0].proxy.Counts())
	slices.Sort(sent)
	most, size := 0, float64(c.size)
	for i, at := range sent {
		within, _ := slices.BinarySearch(sent[i:], at+busiest)
		most = max(most, within)
	}
	return append(samples, sample{
		idleHalf: sent[len(sent)/2].Seconds(), idleLast: last.Seconds(),
		fleetRate: size * bench.Median(rates), fleetPeak: size * float64(most) / float64(len(agents)) / busiest.Seconds(),
		fleetCPU: size * bench.Median(costs), fleetCores: size * bench.Median(costs) / last.Seconds(),
	}), nil
}

// shareServerCPU follows the aftermath, and divides each moment's CPU time among the agents that have just
// made a request. Over the whole time, the server's own chores would outweigh so few agents.
func (c *cluster) shareServerCPU(ctx context.Context, agents []*cutOff, idle idling) (map[*cutOff]float64, error) {
	used := map[*cutOff]float64{}
	for began, before := time.Now(), c.readServers(); time.Since(began) < c.aftermath; {
		if timing.Sleep(ctx, answerTime/10) != nil {
			return nil, context.Cause(ctx)
		}
		now := c.readServers()
		asking := slices.DeleteFunc(slices.Clone(agents), func(a *cutOff) bool { return !a.askedJustNow() })
		for _, a := range asking {
			used[a] += (now.serverCPU - before.serverCPU - idle.serverCPU*now.at.Sub(before.at).Seconds()) / float64(len(asking))
		}
		before = now
	}
	return used, nil
}

// restartServer kills the benchmark's kube-apiserver, starts another with the same arguments, and waits until that has filled its caches.
func (c *cluster) restartServer(ctx context.Context) error {
	for i, server := range c.servers {
		line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", server))
		if err != nil {
			return err
		}
		args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		if !strings.HasSuffix(args[0], "kube-apiserver") {
			continue
		}
		if err := syscall.Kill(int(server), syscall.SIGKILL); err != nil {
			return err
		}
		if err := poll(ctx, "its end", func(context.Context) (bool, error) { return syscall.Kill(int(server), 0) != nil, nil }); err != nil {
			return err
		}
		c.restarted, err = bench.Start(exec.Command(args[0], args[1:]...), func(error) {})
		if err != nil {
			return err
		}
		c.servers[i] = c.restarted.Process
		if err := c.awaitCaches(ctx); err != nil {
			return fmt.Errorf("%w; its log ends:\n%s", err, c.restarted.LogEnd())
		}
		return nil
	}
	return errors.New("found no kube-apiserver")
}

// awaitCaches asks for watches, which the server refuses until its cache of their kind is full. It fills a CRD's only when first asked.
func (c *cluster) awaitCaches(ctx context.Context) error {
	kinds := []client.ObjectList{
		&corev1.NodeList{}, &corev1.PersistentVolumeList{}, &localv1.LocalVolumeList{}, &localv1alpha1.LocalVolumeSetList{},
		&localv1.LocalVolumeDeviceLinkList{}, &storage.NodeStorageList{}, &storage.VolumeRecordList{},
	}
	return forRange(ctx, 0, len(kinds), func(ctx context.Context, i int) error {
		return poll(ctx, fmt.Sprintf("a watch of %T", kinds[i]), func(ctx context.Context) (bool, error) {
			if c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() != nil {
				return false, nil //nolint:nilerr // The server is still starting.
			}
			w, err := c.api.Watch(ctx, kinds[i], client.MatchingFields{"metadata.name": "none"})
			if err == nil {
				w.Stop()
			}
			return err == nil, nil
		})
	})
}
