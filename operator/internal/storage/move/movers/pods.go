// Package movers makes the two pods that copy a volume, and gives them their orders.
package movers

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/storage/agents"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

const controllerFlag = "--controller="

// Spec is what both movers are made from.
type Spec struct {
	Move    *move.VolumeMove
	Staging *corev1.PersistentVolumeClaim
	Image   string
	// Controller is the fingerprint of the operator's key.
	Controller string
}

// pod asks for no resources and has no priority, so that a full node takes it, and evicts it before any tenant's pod.
func (s Spec) pod(name, node string, args ...string) *corev1.Pod {
	if ptr.Deref(s.Staging.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		args = append(args, "--block")
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Staging.Namespace, Name: name,
			Labels: map[string]string{volumekeys.MoveLabel: s.Staging.Namespace, "app.kubernetes.io/name": "mover"},
			// kubectl refuses to drain a node that has a pod with no controller.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: s.Staging.Name, UID: s.Staging.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ServiceAccountName: agents.ServiceAccount, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			// The count of nodes out of service waits only for pods that always restart.
			RestartPolicy: corev1.RestartPolicyOnFailure, TerminationGracePeriodSeconds: new(int64(5)),
			Containers: []corev1.Container{{
				Name: "mover", Image: s.Image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command: []string{"/usr/bin/mover"}, Args: append(args, controllerFlag+s.Controller),
				Ports: []corev1.ContainerPort{{Name: "mover", ContainerPort: mover.Port}},
				// The default path would leave a file in the host's /dev.
				TerminationMessagePath: "/termination-log", TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true)},
			}},
		},
	}
}

// Sender reaches the source by its path on the node. Through the claim it would have to run in the tenant's namespace, and could not start once the claim is deleted.
func (s Spec) Sender(source *corev1.PersistentVolume) *corev1.Pod {
	name, _ := plan.MoverNames(s.Move.UID)
	local := source.Spec.Local
	pod := s.pod(name, s.Move.Status.Source.Node, "send", "--pv="+source.Name, "--path="+literal(local.Path),
		"--fs-type="+literal(ptr.Deref(local.FSType, "")), "--mount-options="+literal(strings.Join(source.Spec.MountOptions, ",")))
	// The node's mounts and processes show whether a pod that was deleted by force can still write.
	pod.Spec.HostPID = true
	container := &pod.Spec.Containers[0]
	container.SecurityContext.Privileged = new(true)
	mount := func(name, directory string, mount corev1.VolumeMount) {
		mount.Name, mount.MountPath = name, directory
		container.VolumeMounts = append(container.VolumeMounts, mount)
		host := &corev1.HostPathVolumeSource{Path: directory, Type: new(corev1.HostPathDirectory)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: host}})
	}
	mount("devices", "/dev", corev1.VolumeMount{})
	if directory := path.Dir(local.Path); !strings.HasPrefix(directory+"/", "/dev/") {
		mount("source", directory, corev1.VolumeMount{ReadOnly: true, MountPropagation: new(corev1.MountPropagationHostToContainer)})
	}
	return pod
}

// literal keeps kubelet from expanding $(NAME) in an argument.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Receiver gets the target from kubelet, which formats it as it would for the claim's own pod.
func (s Spec) Receiver() *corev1.Pod {
	const volume = "target"
	_, name := plan.MoverNames(s.Move.UID)
	pod := s.pod(name, s.Move.Status.Target.Node, "receive", "--path=/"+volume)
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: s.Staging.Name}
	pod.Spec.Volumes = []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	container := &pod.Spec.Containers[0]
	if ptr.Deref(s.Staging.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		container.VolumeDevices = []corev1.VolumeDevice{{Name: volume, DevicePath: "/" + volume}}
	} else {
		container.VolumeMounts = []corev1.VolumeMount{{Name: volume, MountPath: "/" + volume}}
	}
	container.SecurityContext.Capabilities = &corev1.Capabilities{
		Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP", "SYS_ADMIN"},
	}
	// With this type the runtime leaves the files' SELinux labels alone, and the mover may set them.
	container.SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
	return pod
}

// Obeys tells whether a mover takes orders from the key with this fingerprint.
func Obeys(pod *corev1.Pod, controller string) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, controllerFlag+controller) })
}

// NotRunning says why a mover can't take an order, or gives "". The pod may be nil.
func NotRunning(pod *corev1.Pod, controller string) string {
	if pod == nil {
		return "a pod that copies has yet to be created"
	}
	subject, state := "the pod "+pod.Namespace+"/"+pod.Name+" on "+pod.Spec.NodeName, status(pod).State
	switch {
	case pod.DeletionTimestamp != nil, !Obeys(pod, controller):
		return subject + " is being replaced"
	case state.Running != nil && pod.Status.PodIP != "":
		return ""
	case state.Waiting != nil:
		return subject + " is not running (" + state.Waiting.Reason + ")"
	}
	return subject + " is not running (" + cmp.Or(pod.Status.Reason, string(pod.Status.Phase)) + ")"
}

func status(pod *corev1.Pod) corev1.ContainerStatus {
	for _, s := range pod.Status.ContainerStatuses {
		if s.Name == "mover" {
			return s
		}
	}
	return corev1.ContainerStatus{}
}
