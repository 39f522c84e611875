package harness

import (
	"fmt"
	"time"
)

// quietTime is how long nodekit has to keep silent. The benchmarks listen for longer.
const quietTime = 12 * time.Second

// CountRequests starts counting all of nodekit's requests but watches and leases. Give nodekit some work,
// and then call awaitQuiet, which waits until they have stopped.
func (s *Story) CountRequests() (awaitQuiet func()) {
	s.Helper()
	s.mustBeSerial("CountRequests")
	// The API server counts requests by FlowSchema.
	s.Apply(`
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: %s}
spec:
  priorityLevelConfiguration: {name: workload-low}
  matchingPrecedence: 2000
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: %s, name: "*"}}]
      resourceRules:
        - verbs: [get, list, create, update, patch, delete, deletecollection]
          apiGroups: ["", apps, batch, ctl.example.com, events.k8s.io, storage.k8s.io, local.storage.openshift.io, nodekit.dev]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true`, s.ID, ChartNamespace)

	return func() {
		s.Helper()
		var count float64
		var since time.Time
		s.Eventually(fmt.Sprint("no request for ", quietTime), func() error {
			text, err := s.API.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(s.ctx)
			if err != nil {
				return err
			}
			now, _ := Metrics(text).Sum("apiserver_flowcontrol_dispatched_requests_total", fmt.Sprintf("flow_schema=%q", s.ID))
			if now != count {
				count, since = now, time.Now()
			}
			// A count of 0 would mean that the FlowSchema catches nothing.
			if count == 0 || time.Since(since) < quietTime {
				return fmt.Errorf("there have been %v, the last at %s", count, since)
			}
			return nil
		})
	}
}
