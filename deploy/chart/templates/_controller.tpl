{{/* What the Deployments of the controllers have in common. */}}

{{/* A pod's spread over nodes. Takes replicas, and selector, its labels. */}}
{{- define "nodekit.spread" -}}
{{- if gt (int .replicas) 1 -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ toJson .selector }}}
{{- end }}
{{- end }}

{{/*
A disruption budget, but never for one replica, whose node has to drain before the cloud takes it.
Takes root, name, replicas, selector, and optionally spec and labels.
*/}}
{{- define "nodekit.budget" -}}
{{- if gt (int .replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- .labels | default (include "nodekit.labels" .root) | nindent 4 }}
spec:
  {{- .spec | default (dict "maxUnavailable" 1 "unhealthyPodEvictionPolicy" "AlwaysAllow") | toYaml | nindent 2 }}
  selector:
    matchLabels: {{ toJson .selector }}
{{- end }}
{{- end }}
