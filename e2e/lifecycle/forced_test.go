package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	"nodekit.dev/nodekit/e2e/harness/marker"
)

// lateWriter writes nothing until it is told to stop, and then only after a last pass would have ended. Its arguments are
// a file, an offset and a record. The image's stop signal is SIGINT.
const lateWriter = `
if grep --quiet --text --no-messages "$3" "$1"; then
  trap exit INT TERM
  echo "found $3"
else
  trap 'echo stopping; sleep 20; echo "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc,fsync; exit' INT TERM
  echo "found nothing"
fi
sleep infinity & wait`

// writeLate replaces the counter with a lateWriter, on the same claim.
func (tr *traveller) writeLate(file, record string) *harness.Pod {
	tr.Helper()
	counter := tr.Pod().Object
	command, err := json.Marshal([]string{"bash", "-c", lateWriter, "bash", file, fmt.Sprint(marker.Size), record})
	tr.Must(err)
	tr.Kubectl("patch", "statefulset", tr.Name, "--namespace", tr.ID, "--patch", fmt.Sprintf(`{"spec": {"template": {"spec": {
		"terminationGracePeriodSeconds": 60,
		"containers": [{"name": "data", "image": "postgres:15", "command": %s, "args": null, "securityContext": {"runAsUser": 0}}]}}}}`, command))
	tr.AwaitGone(counter)
	return tr.Pod()
}

func TestSlowAForceDeletedPodLosesNoWrite(t *testing.T) {
	for mode, file := range map[corev1.PersistentVolumeMode]string{corev1.PersistentVolumeFilesystem: "/data/last", corev1.PersistentVolumeBlock: "/data"} {
		t.Run(string(mode), func(t *testing.T) {
			s := begin(t)
			// This is the tests' only image with a shell.
			s.LoadPostgres()
			tr, record := newTraveller(s, mode), "the-last-record-of-"+s.ID
			pod, source := tr.writeLate(file, record), tr.PV()

			m := tr.create("forced")
			pod.AwaitLog("stopping")
			s.Must(s.Client.Delete(s.Context(), pod.Object, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.Object.UID}))
			s.AwaitGone(pod.Object)
			s.Await(m, "the move to wait for the pod", func() bool { return strings.Contains(m.Status.Message, "still uses the volume") })
			tr.awaitCompleted(m)

			target := tr.PV()
			if nodeOf(target) == nodeOf(source) {
				t.Fatalf("the claim is still on %s", nodeOf(source))
			}
			if logs := tr.Pod().Logs(); !strings.Contains(logs, record) {
				t.Fatalf("the target lacks the last record: the next pod says %q", logs)
			}
			tr.expectMarkers(target, marker.Count)
			s.AwaitRecycled(source)
		})
	}
}
