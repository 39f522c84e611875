{{- if ((.Values.monitoring).dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodekit-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nodekit.labels" . | fromYaml) (.Values.monitoring.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  nodekit.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
