{{- if .Values.operator.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: local-storage-operator-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app: local-storage-operator
    {{- include "nodekit.labels" . | nindent 4 }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: operator-metric-serving-cert
spec:
  selector:
    name: local-storage-operator
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- include "nodekit.monitoring.controller" (dict "root" . "name" "local-storage-operator-metrics"
  "selector" (dict "app" "local-storage-operator") "issued" (include "nodekit.openshift" .)) }}
{{- end }}
