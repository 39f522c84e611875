{{- if .Values.daemonjob.enabled }}
{{- $values := .Values.daemonjob }}
{{- $pods := dict "root" . "name" "nodekit-daemonjob" "replicas" $values.replicas "selector" (dict "app.kubernetes.io/name" "daemonjob") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodekit-daemonjob
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodekit.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: daemonjob
  template:
    metadata:
      labels:
        app.kubernetes.io/name: daemonjob
        {{- include "nodekit.labels" . | nindent 8 }}
    spec:
      serviceAccountName: nodekit-daemonjob
      {{- with $values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with $values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        # If every node is joining, this is what lets them in.
        - {key: nodekit.dev/preparing, operator: Exists}
      {{- with $values.tolerations }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "nodekit.spread" $pods | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemonjob
          image: {{ $values.image | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --leader-elect-namespace={{ .Release.Namespace }}
            - --api-group={{ include "nodekit.daemonjob.group" . }}
            - --api-version={{ include "nodekit.daemonjob.version" . }}
            - --lifecycle-namespaces={{ include "nodekit.lifecycle.namespaces" . }}
            - --disruption-namespace={{ include "nodekit.disruption.namespace" . }}
            - -v={{ int $values.verbosity }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          resources: {{- toYaml $values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: nodekit-daemonjob-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: daemonjob
    {{- include "nodekit.labels" . | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/name: daemonjob
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- include "nodekit.budget" $pods }}
{{- include "nodekit.monitoring.controller" (dict "root" . "name" "nodekit-daemonjob-metrics" "selector" $pods.selector "honorLabels" true) }}
{{- end }}
