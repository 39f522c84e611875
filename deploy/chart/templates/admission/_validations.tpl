{{/* The longer validations of own-node.yaml. */}}

{{/*
An agent touches only PVs that name it as their provisioner, as the replaced tools' do too. Adopted
ones may have no label, and a hostname that is not the node's name, so neither of those can be asked for.
*/}}
{{- define "nodekit.admission.volumes" -}}
{{- $shared := list }}
{{- range .Values.classes }}{{ if .selector }}{{ $shared = append $shared .name }}{{ end }}{{ end -}}
- expression: >-
    variables.resource != 'persistentvolumes' || variables.objects.all(o, has(o.spec.local) &&
      o.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('').startsWith('local-volume-provisioner-' + variables.node) &&
      o.metadata.annotations['pv.kubernetes.io/provisioned-by'].substring(size('local-volume-provisioner-' + variables.node))
        .matches('^(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?$'))
  {{- include "nodekit.admission.refusal" "write only local PVs that were provisioned by it" | nindent 2 }}
- expression: variables.resource != 'persistentvolumes' || !variables.updates || variables.new.spec == variables.old.spec
  {{- include "nodekit.admission.refusal" "not change the spec of a PV" | nindent 2 }}
- expression: >-
    variables.resource != 'persistentvolumes' || !variables.creates || !has(variables.new.spec.claimRef) &&
    variables.new.spec.nodeAffinity.required.nodeSelectorTerms[0].?matchExpressions[?0].optMap(r,
      r.key == 'kubernetes.io/hostname' && r.operator == 'In' && size(r.values) == 1 &&
      (r.values[0] == variables.node || variables.new.metadata.?labels[?'nodekit.dev/hostname-differs'].hasValue())).orValue(false)
  {{- include "nodekit.admission.refusal" "create only unclaimed PVs that are pinned to its hostname" | nindent 2 }}
- expression: >-
    variables.resource != 'persistentvolumes' || !variables.creates ||
    size(variables.new.spec.nodeAffinity.required.nodeSelectorTerms) == 1
    {{- with $shared }} || variables.new.spec.?storageClassName.orValue('') in {{ toJson . }}{{ end }}
  {{- include "nodekit.admission.refusal" "offer a PV to other nodes only in a class that has a selector in the values of the chart" | nindent 2 }}
{{- end }}

{{/*
A record is named by a hash where its node's name is too long. CEL can't check a hash, but
such a record's name has no dot, so it is never that of a node with a shorter name.
*/}}
{{- define "nodekit.admission.records" -}}
- expression: >-
    variables.resource != 'volumerecords' || variables.objects.all(o, o.spec.nodeName == variables.node &&
      [o.spec.operatorNamespace + '.' + variables.node].all(name, size(name) <= 253 ? o.metadata.name == name :
        !o.metadata.name.contains('.') && o.metadata.name.startsWith(name.substring(0, 220).replace('.', '-'))))
  {{- include "nodekit.admission.refusal" "write only its own volume record" | nindent 2 }}
{{- end }}

{{/* A discovery result is also named by a hash where its node's name is too long. */}}
{{- define "nodekit.admission.reports" -}}
- expression: >-
    variables.resource != 'localvolumedevicelinks' || variables.objects.all(o,
      o.?spec.?nodeName.orValue('') == variables.node && o.spec.persistentVolumeName == o.metadata.name)
  {{- include "nodekit.admission.refusal" "write only its own device links" | nindent 2 }}
- expression: >-
    variables.resource != 'localvolumediscoveryresults' || variables.objects.all(o, o.?spec.?nodeName.orValue('') == variables.node &&
      (o.metadata.name == 'discovery-result-' + variables.node || size('discovery-result-' + variables.node) > 253))
  {{- include "nodekit.admission.refusal" "write only its own discovery result" | nindent 2 }}
{{- end }}

{{/*
The replaced provisioner's Jobs have no nodeName. A new Job must give the node nothing that it lacks:
kubelet may read whatever its pods refer to, and a manual selector would adopt other nodes' pods.
*/}}
{{- define "nodekit.admission.jobs" -}}
- expression: >-
    variables.resource != 'jobs' || variables.objects.all(o, o.metadata.?name.orValue('').startsWith('cleanup-') &&
      o.spec.template.spec.?nodeName.orValue(variables.new != null ? '' :
        o.spec.template.spec.?nodeSelector[?'kubernetes.io/hostname'].orValue('')) == variables.node) &&
    (!variables.updates || variables.new.spec == variables.old.spec)
  {{- include "nodekit.admission.refusal" "write only the cleaning Jobs that run on it, and not change their specs" | nindent 2 }}
- expression: >-
    variables.resource != 'jobs' || !variables.creates || !variables.new.spec.?manualSelector.orValue(false) &&
    [variables.new.spec.template.spec].all(pod,
      pod.?serviceAccountName.orValue('') == {{ toJson .Values.serviceAccount.name }} &&
      !has(pod.initContainers) && !has(pod.imagePullSecrets) && !has(pod.resourceClaims) &&
      pod.?volumes.orValue([]).all(v, has(v.hostPath)) &&
      pod.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom))))
  {{- include "nodekit.admission.refusal" "create only Jobs that have its own account, and refer to nothing but host paths" | nindent 2 }}
{{- end }}

{{- define "nodekit.admission.pods" -}}
- expression: variables.resource != 'pods' || variables.creates || variables.old.spec.?nodeName.orValue('') == variables.node
  {{- include "nodekit.admission.refusal" "delete only its own pods" | nindent 2 }}
- expression: variables.resource != 'pods' || !variables.creates || variables.new.metadata.?labels[?'nodekit.dev/eviction'].hasValue()
  {{- include "nodekit.admission.refusal" "make only evictions with the label nodekit.dev/eviction, by which their pods are checked" | nindent 2 }}
{{- end }}

{{/*
What one agent may change on its own Node, where other labels and taints would draw other nodes' pods.
Takes user; the keys of labels, annotations and spec; the keys of the taints that it adds and removes; and may, for the message.
*/}}
{{- define "nodekit.admission.nodeFields" -}}
- expression: >-
    variables.resource != 'nodes' || request.userInfo.username != {{ toJson .user }} || variables.updates &&
    ({{ include "nodekit.admission.changed" "?metadata" }}).all(k, k in ['labels', 'annotations', 'managedFields']) &&
    ({{ include "nodekit.admission.changed" "metadata.?labels" }}).all(k, k in {{ toJson .labels }}) &&
    ({{ include "nodekit.admission.changed" "metadata.?annotations" }}).all(k, k in {{ toJson .annotations }}) &&
    ({{ include "nodekit.admission.changed" "?spec" }}).all(k, k in {{ append .spec "taints" | toJson }}) &&
    variables.new.?spec.?taints.orValue([]).all(t, t.key in {{ toJson .adds }} || t in variables.old.?spec.?taints.orValue([])) &&
    variables.old.?spec.?taints.orValue([]).all(t, t.key in {{ toJson .removes }} || t in variables.new.?spec.?taints.orValue([]))
  {{- include "nodekit.admission.refusal" .may | nindent 2 }}
{{- end }}
