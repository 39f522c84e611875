{{- if and .Values.classes (include "nodekit.monitoring.makes" (list . "PodMonitor")) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Values.daemonset.name | quote }}
  namespace: {{ include "nodekit.static.namespace" . | quote }}
  labels: {{- include "nodekit.monitoring.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app: local-volume-provisioner
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - {port: metrics, interval: 1m}
{{- end }}
