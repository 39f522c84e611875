package fit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
)

// StatefulSetOf finds the StatefulSet that creates claims of this name. It also returns the template of those, and the ordinal of their pod.
func StatefulSetOf(ctx context.Context, from client.Reader, namespace, claim string) (*appsv1.StatefulSet, *corev1.PersistentVolumeClaim, string, error) {
	var sets appsv1.StatefulSetList
	if err := from.List(ctx, &sets, client.InNamespace(namespace)); err != nil {
		return nil, nil, "", fmt.Errorf("listing StatefulSets: %w", err)
	}
	for _, set := range sets.Items {
		for _, template := range set.Spec.VolumeClaimTemplates {
			ordinal, found := strings.CutPrefix(claim, template.Name+"-"+set.Name+"-")
			if _, err := strconv.ParseUint(ordinal, 10, 31); found && err == nil {
				return &set, &template, ordinal, nil
			}
		}
	}
	return nil, nil, "", nil
}

func wants(set *appsv1.StatefulSet, ordinal string) bool {
	n, _ := strconv.Atoi(ordinal) // StatefulSetOf has checked it.
	n -= int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return n >= 0 && n < int(ptr.Deref(set.Spec.Replicas, 1))
}

func podOf(set *appsv1.StatefulSet, ordinal string) corev1.Pod {
	pod := fromTemplate(&set.Spec.Template, set.Namespace, set.Name+"-"+ordinal)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	pod.Labels = maps.Collect(maps.All(pod.Labels))
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, ordinal
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return pod
}

// futurePods are those with which a Deployment or a CronJob would use a claim.
func futurePods(ctx context.Context, from client.Reader, claim *corev1.PersistentVolumeClaim) (pods []corev1.Pod, _ error) {
	var deployments appsv1.DeploymentList
	var cronJobs batchv1.CronJobList
	if err := errors.Join(from.List(ctx, &deployments, client.InNamespace(claim.Namespace)), from.List(ctx, &cronJobs, client.InNamespace(claim.Namespace))); err != nil {
		return nil, fmt.Errorf("listing Deployments and CronJobs: %w", err)
	}
	for _, d := range deployments.Items {
		pods = append(pods, fromTemplate(&d.Spec.Template, d.Namespace, "of the Deployment "+d.Name))
	}
	for _, c := range cronJobs.Items {
		pods = append(pods, fromTemplate(&c.Spec.JobTemplate.Spec.Template, c.Namespace, "of the CronJob "+c.Name))
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !claims.Uses(&pod, claim.Name) }), nil
}

// fromTemplate takes the name that messages are to give the pod.
func fromTemplate(template *corev1.PodTemplateSpec, namespace, name string) corev1.Pod {
	template = template.DeepCopy()
	pod := corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = namespace, name
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			fillIn(&containers[i], pod.Spec.HostNetwork)
		}
	}
	return pod
}

// fillIn sets the defaults that the API server gives to a pod's container, and not to a template's.
func fillIn(c *corev1.Container, hostNetwork bool) {
	requests := maps.Collect(maps.All(c.Resources.Limits))
	maps.Copy(requests, c.Resources.Requests)
	c.Resources.Requests = requests
	for i, port := range c.Ports {
		if hostNetwork {
			c.Ports[i].HostPort = port.ContainerPort
		}
	}
}
