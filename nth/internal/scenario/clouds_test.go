package scenario_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/e2e/sim/aws"
	"nodekit.dev/nodekit/e2e/sim/azure"
	"nodekit.dev/nodekit/e2e/sim/gce"
	"nodekit.dev/nodekit/e2e/sim/standin"
	"nodekit.dev/nodekit/internal/node/placement"
	"nodekit.dev/nodekit/nth/internal/record"
)

// machine makes a Node with a provider id of any cloud, and a pod. The result only names them, for the story's other methods.
func (s *story) machine(providerID string, changes ...func(*corev1.Pod)) aws.Instance {
	s.Helper()
	i := s.join(aws.NewInstance(int(serial.Add(1))), func(node *corev1.Node) { node.Spec.ProviderID = providerID })
	s.pod(i, i.ID, changes...)
	return i
}

func (s *story) startAzure(options azure.Options) *azure.Server {
	cloud, err := azure.Start(options)
	s.must(err)
	s.Cleanup(cloud.Close)
	return cloud
}

func (s *story) startGCE(options gce.Options) *gce.Server {
	cloud, err := gce.Start(options)
	s.must(err)
	s.Cleanup(cloud.Close)
	return cloud
}

// azureVM makes a member of a scale set, and returns the settings for a handler on it.
func (s *story) azureVM(cloud *azure.Server, changes ...func(*corev1.Pod)) (name string, i aws.Instance, env []string) {
	vm := azure.NewVM(fmt.Sprint("AKS-pool-vmss_", serial.Add(1)))
	cloud.Put(vm)
	i = s.machine(vm.ProviderID(), changes...)
	return vm.Name, i, onNode("azure", cloud.MetadataURL(vm.Name), i)
}

func (s *story) gceInstance(cloud *gce.Server) (vm gce.Instance, i aws.Instance, env []string) {
	vm = gce.NewInstance(fmt.Sprint("gke-pool-", serial.Add(1)))
	cloud.Put(vm)
	i = s.machine(vm.ProviderID())
	return vm, i, append(onNode("gce", cloud.MetadataURL(vm.Name), i), cloud.Env()...)
}

func onNode(cloud, url string, i aws.Instance) []string {
	return []string{"CLOUD=" + cloud, "INSTANCE_METADATA_URL=" + url, "ENABLE_SQS_TERMINATION_DRAINING=false", "NODE_NAME=" + i.PrivateDNSName, "TAINT_NODE=true"}
}

// awaitCalls returns when so many more requests have arrived. A poller that has sent two has acted on the answer to the first.
func (s *story) awaitCalls(cloud *standin.Server, action standin.Action, more int) {
	s.Helper()
	want := cloud.Calls(action) + more
	s.await(fmt.Sprint("there have been ", more, " more of ", action), func() bool { return cloud.Calls(action) >= want })
}

// fail has the action fail until the result is called.
func fail(cloud *standin.Server, action standin.Action, fault *standin.Fault) (mend func()) {
	cloud.Intercept(func(a standin.Action) *standin.Fault {
		if a == action {
			return fault
		}
		return nil
	})
	return func() { cloud.Intercept(nil) }
}

func (s *story) expectTaint(i aws.Instance, key string) {
	s.Helper()
	found := s.node(i).Spec.Taints
	s.expect(slices.ContainsFunc(found, func(t corev1.Taint) bool { return t.Key == key }), "the taints are %v, want %s", found, key)
	s.expect(slices.Contains(placement.LeavingTaints, key), "termination jobs don't tolerate %s", key)
}

func (s *story) awaitUndone(i aws.Instance) {
	s.Helper()
	s.await("the cordon and the taints are gone", func() bool { node := s.node(i); return !node.Spec.Unschedulable && len(node.Spec.Taints) == 0 })
}

func TestAnAzureEventIsApprovedOnlyWhenAllItsVMsAreDrained(t *testing.T) {
	s := begin(t, chartRights)
	cloud := s.startAzure(azure.Options{})
	firstVM, first, firstEnv := s.azureVM(cloud)
	secondVM, second, secondEnv := s.azureVM(cloud, slow)
	shared, withUnknownVM := azure.NewEvent("Redeploy", firstVM, secondVM), azure.NewEvent("Reboot", firstVM, "not-in-the-cluster")
	cloud.SetEvents(shared, withUnknownVM)
	s.launch(secondEnv...)
	s.start(firstEnv...).awaitLog("Not approving the event", 2)
	s.awaitPod(second.ID, "stopping")
	s.expectPod(first.ID, "gone")
	s.expectTaint(first, "nth.nodekit.dev/maintenance")
	s.expect(cloud.Calls(azure.StartEvents) == 0, "an event was approved while a pod still ran")

	mend := fail(cloud.Server, azure.StartEvents, &standin.Fault{Status: http.StatusTooManyRequests})
	s.stop(second.ID)
	s.await("an approval is refused", func() bool { return cloud.Calls(azure.StartEvents) > 0 })
	mend()
	s.await("the event is approved", func() bool { return cloud.Approved(shared.ID) })
	s.expect(!cloud.Approved(withUnknownVM.ID), "an event was approved for a VM that is no Node")

	cloud.SetEvents()
	s.awaitUndone(first)
	s.awaitUndone(second)
}

func TestAnAzureEventThatWasPutOffIsApprovedAfterItsDrain(t *testing.T) {
	s := begin(t, chartRights)
	cloud := s.startAzure(azure.Options{})
	vm, i, env := s.azureVM(cloud)
	event := azure.NewEvent("Reboot", vm)
	cloud.SetEvents(event)
	p := s.start(append(env, "MAINTENANCE_LEAD_TIME_SECONDS=60")...)
	p.awaitLog("Putting off a notice", 1)
	s.awaitCalls(cloud.Server, azure.GetEvents, 2)
	s.expect(!s.cordoned(i) && !cloud.Approved(event.ID), "the event was not put off")

	event.NotBefore = time.Now().Add(65 * time.Second)
	cloud.SetEvents(event)
	s.await("the event is approved", func() bool { return cloud.Approved(event.ID) })
	s.expectPod(i.ID, "gone")
}

func TestAnAzurePreemptionDrainsAndOtherNewsDoesNot(t *testing.T) {
	s := begin(t, chartRights)
	// The first answer takes longer than any later one may.
	cloud := s.startAzure(azure.Options{FirstAnswer: 6 * time.Second})
	vm, i, env := s.azureVM(cloud)
	recovered := azure.NewEvent("Reboot", vm)
	recovered.NotBefore = time.Time{}
	harmless := []azure.Event{azure.NewEvent("Freeze", vm), azure.NewEvent("Terminate", vm+"0"), recovered}
	cloud.SetEvents(harmless...)
	p := s.start(append(env, s.sink(), "WEBHOOK_TEMPLATE={{.Kind}} {{.InstanceID}} {{.Region}}")...)
	s.awaitCalls(cloud.Server, azure.GetEvents, 3)
	s.expect(!s.cordoned(i), "the node is cordoned for a freeze, a neighbour's event or a reboot that is over")
	s.expect(!strings.Contains(p.output(), "deadline exceeded"), "the handler didn't wait for the first answer")

	cloud.SetEvents(append(harmless, azure.NewEvent("Preempt", strings.ToUpper(vm)))...)
	s.awaitStage(i, record.Drained)
	s.expectPod(i.ID, "gone")
	s.expectTaint(i, "nth.nodekit.dev/preemption")

	for _, fault := range []standin.Fault{{Status: http.StatusInternalServerError, Body: `{"Events": []}`}, {Status: http.StatusOK, Body: `{}`}} {
		fail(cloud.Server, azure.GetEvents, &fault)
		s.awaitCalls(cloud.Server, azure.GetEvents, 2)
		s.expect(s.cordoned(i), "the answer %v was taken for a cancellation", fault)
	}
	cloud.SetEvents()
	cloud.Intercept(nil)
	s.awaitUndone(i)
	p.stop()
	want := []string{"SPOT_ITN " + strings.ToLower(vm) + " " + azure.Location}
	s.expect(slices.Equal(s.posted(), want), "webhooks: %q, want %q", s.posted(), want)
	s.expect(cloud.Calls(azure.StartEvents) == 0, "an event was approved")
}

func TestAnAzureEventIsNotApprovedForANodeThatKeepsItsPods(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"DRY_RUN=true", "CORDON_ONLY=true"} {
		t.Run(setting, func(t *testing.T) {
			s := begin(t, chartRights)
			cloud := s.startAzure(azure.Options{})
			vm, i, env := s.azureVM(cloud)
			cloud.SetEvents(azure.NewEvent("Terminate", vm))
			p := s.start(append(env, setting)...)
			s.awaitCalls(cloud.Server, azure.GetEvents, 2)
			p.stop()
			s.expectPod(i.ID, "running")
			s.expect(s.cordoned(i) == (setting == "CORDON_ONLY=true"), "cordoned: %v", s.cordoned(i))
			s.expect(cloud.Calls(azure.StartEvents) == 0, "the event was approved")
		})
	}
}

func TestAComputeEnginePreemptionDrainsAndAMigrationDoesNot(t *testing.T) {
	s := begin(t, chartRights)
	cloud := s.startGCE(gce.Options{FirstAnswer: time.Second})
	vm, i, env := s.gceInstance(cloud)
	vm.OnHostMaintenance, vm.MaintenanceEvent, vm.Upcoming = "MIGRATE", gce.Migrate, gce.Window("PENDING", time.Now().Add(time.Minute))
	cloud.Put(vm)
	var requests atomic.Int64
	cloud.Intercept(func(standin.Action) *standin.Fault {
		if n := requests.Add(1); n%4 == 0 {
			return &standin.Fault{Status: []int{http.StatusServiceUnavailable, http.StatusTooManyRequests}[n/4%2]}
		}
		return nil
	})
	p := s.start(append(env, s.sink(), "WEBHOOK_TEMPLATE={{.Kind}} {{.InstanceID}} {{.Region}}")...)
	p.awaitLog("Ignoring a notice", 2)
	s.expect(!s.cordoned(i), "the node is cordoned for a live migration")

	vm.Preempted = true
	cloud.Put(vm)
	entry := s.awaitStage(i, record.Drained)
	s.expect(entry.Deadline.Sub(entry.Sent) == 30*time.Second, "the notice is %+v", entry)
	s.expectPod(i.ID, "gone")
	s.expectTaint(i, "nth.nodekit.dev/preemption")
	p.stop()
	want := []string{"SPOT_ITN " + vm.Name + " europe-west4"}
	s.expect(slices.Equal(s.posted(), want), "webhooks: %q, want %q", s.posted(), want)

	// The instance is started again, and its machine type has no early notices.
	vm.Preempted, vm.Upcoming = false, ""
	cloud.Put(vm)
	p = s.start(append(env, "PAUSE_ACTION=cordon")...)
	s.await("only the migration holds the node", func() bool {
		found := s.node(i).Spec.Taints
		return slices.ContainsFunc(found, func(t corev1.Taint) bool { return t.Key == "nth.nodekit.dev/pause" }) && !strings.Contains(fmt.Sprint(found), "preemption")
	})
	s.expectTaint(i, "nth.nodekit.dev/pause")
	vm.MaintenanceEvent = "NONE"
	cloud.Put(vm)
	s.awaitUndone(i)
	s.expect(!strings.Contains(p.output(), "not defined"), "a key that the machine type lacks was reported as an error")
}

func TestComputeEngineMaintenanceDrainsUntilItIsOver(t *testing.T) {
	s := begin(t, chartRights)
	cloud := s.startGCE(gce.Options{})
	vm, i, env := s.gceInstance(cloud)
	s.start(env...)
	window := time.Now().Add(10 * time.Minute).Truncate(time.Second)
	vm.Upcoming = gce.Window("PENDING", window)
	cloud.Put(vm)
	entry := s.awaitStage(i, record.Drained)
	s.expect(entry.Deadline.Equal(window), "the notice is %+v", entry)
	s.expectPod(i.ID, "gone")
	vm.Upcoming = "NONE"
	cloud.Put(vm)
	s.awaitUndone(i)

	s.pod(i, "later")
	vm.MaintenanceEvent = gce.Terminate
	cloud.Put(vm)
	s.awaitPod("later", "gone")
	s.expectTaint(i, "nth.nodekit.dev/maintenance")
}
