// These tests run the controller, with the chart's rights, on a real API server with simulated kubelets.
package scenario_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/internal/controller"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/e2e/sim/sealed"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/testapi"
)

// slotNamespace is the release's, and so has the slots.
const slotNamespace = "nodekit"

// The tests share one server and one controller. Each has its own namespace and nodes.
var (
	server *testapi.Server
	admin  client.Client
	// proxy stands between the controller and the server.
	proxy   *nodes.Proxy
	metrics *prometheus.Registry
	// stopController is for tests that are not parallel, which call startController afterwards.
	stopController func()
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	logging.Replace(slog.New(slog.DiscardHandler))
	os.Exit(sealed.Run(func() int {
		code, err := withCluster(m)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return code
	}))
}

func withCluster(m *testing.M) (code int, err error) {
	server, err = testapi.Start()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	scheme, err := controller.Scheme(djv1.GroupVersion)
	if err != nil {
		return 0, err
	}
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return 0, err
	}
	admin, err = client.New(server.Config, client.Options{Scheme: scheme, FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return 0, err
	}
	account, err := install(slotNamespace)
	if err != nil {
		return 0, err
	}
	proxy, err = nodes.NewProxy(account)
	if err != nil {
		return 0, err
	}
	defer proxy.Close()
	if err := startController(); err != nil {
		return 0, err
	}
	defer func() { stopController() }()
	return m.Run(), nil
}

// install applies the chart with only this component, and connects as its account.
func install(namespace string, settings ...string) (*rest.Config, error) {
	if err := testapi.Install(admin, namespace, append([]string{"--set=operator.enabled=false,daemonjob.enabled=true"}, settings...)...); err != nil {
		return nil, err
	}
	return server.As("system:serviceaccount:" + namespace + ":nodekit-daemonjob")
}

func startController() (err error) {
	metrics = prometheus.NewRegistry()
	stopController, err = run(proxy.Config, djv1.GroupVersion, metrics)
	return err
}

func run(config *rest.Config, api schema.GroupVersion, registry prometheus.Registerer) (stop func(), err error) {
	clients, err := kubernetes.NewForConfig(config)
	scheme, schemeErr := controller.Scheme(api)
	if err := errors.Join(err, schemeErr); err != nil {
		return nil, err
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: clients.EventsV1()})
	c, err := controller.New(config, controller.Options{
		API: api, LifecycleNamespaces: named, DisruptionNamespace: slotNamespace, Events: broadcaster.NewRecorder(scheme, "daemonjob"), Metrics: registry,
		Leader: client.ObjectKey{Namespace: slotNamespace, Name: "daemonjobs." + api.Group},
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = c.Start(ctx) }) // It never fails.
	return func() { cancel(); running.Wait() }, broadcaster.StartRecordingToSinkWithContext(ctx)
}
