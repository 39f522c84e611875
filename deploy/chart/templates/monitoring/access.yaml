{{- with (.Values.monitoring).scrapers }}
{{- $name := printf "nodekit-metrics-reader-%s" $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "nodekit.labels" $ | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "nodekit.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .namespace }}}
  {{- end }}
{{- end }}
{{- if include "nodekit.openshift" . }}
---
# OpenShift's own Prometheus finds its targets only where it is allowed to look.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodekit-metrics-targets
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodekit.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [endpoints, pods, services], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodekit-metrics-targets
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodekit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodekit-metrics-targets}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: openshift-monitoring}
{{- end }}
