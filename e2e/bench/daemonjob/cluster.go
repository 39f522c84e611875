package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/sim/nodes"
)

const (
	namespace = "bench"
	// inFlight is how many requests a plain client makes at once. The controller makes as many.
	inFlight     = 32
	roundTimeout = 15 * time.Minute
)

// cluster is a new API server with nodes on which every pod succeeds at once.
type cluster struct {
	bench.Cluster
	// objects is a client for nodekit's kinds as well as the core ones.
	objects client.WithWatch
	nodes   []*corev1.Node
	// pod is one that a kubelet has run.
	pod atomic.Pointer[corev1.Pod]
	// gone counts the pods that have left the API server.
	gone atomic.Int64
}

// withCluster calls use with a new cluster of that size.
func withCluster(ctx context.Context, size int, use func(context.Context, *cluster) error) error {
	c := &cluster{}
	kubelets := nodes.Options{Namespace: namespace, Run: func(pod *corev1.Pod) nodes.Outcome {
		c.pod.Store(pod)
		return nodes.Outcome{Phase: corev1.PodSucceeded}
	}}
	kubelets.Gone = func(*corev1.Pod) { c.gone.Add(1) }
	return bench.WithCluster(ctx, kubelets, func(ctx context.Context, started bench.Cluster) error {
		// For a few seconds after a CRD is established, the API server delays each creation of its kind by 2 s.
		established := time.After(6 * time.Second)
		c.Cluster = started
		if err := c.connect(); err != nil {
			return err
		}
		if err := c.populate(ctx, size); err != nil {
			return err
		}
		<-established
		return use(ctx, c)
	})
}

func (c *cluster) connect() (err error) {
	config := rest.CopyConfig(c.Server.Config)
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), djv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	c.objects, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}

func (c *cluster) populate(ctx context.Context, size int) error {
	for i := range size {
		c.nodes = append(c.nodes, lifelikeNode(fmt.Sprintf("node-%05d", i)))
	}
	if err := errors.Join(c.objects.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}), c.AddNodes(ctx, c.nodes...)); err != nil {
		return err
	}
	return nodes.ForEach(ctx, inFlight, c.nodes, func(ctx context.Context, node *corev1.Node) error {
		return c.objects.Create(ctx, nodes.Pod(metav1.NamespaceDefault, node.Name, node.Name))
	})
}

// lifelikeNode has the labels and the list of images that make real Nodes costly to cache.
func lifelikeNode(name string) *corev1.Node {
	node := nodes.Node(name)
	for i := range 15 {
		node.Labels[fmt.Sprint("topology.example.test/label-", i)] = "some-value"
	}
	for i := range 30 {
		image := fmt.Sprint("registry.example.test/team/image-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1"}})
	}
	return node
}

// writeCount leaves out the subresources of pods, which are all that the kubelets write to.
var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*(?:resource="pods",scope="\w+",subresource=""|resource="(?:daemonjob\w+|events)".*),verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\d+)$`)

// writes counts by the server's own metrics, since a proxy would slow what is being timed.
func (c *cluster) writes(ctx context.Context) (total int, err error) {
	text, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for _, match := range writeCount.FindAllSubmatch(text, -1) {
		n, _ := strconv.Atoi(string(match[1])) // The pattern admits only digits.
		total += n
	}
	return total, err
}
