{{- if .Values.operator.enabled }}
{{- $operator := .Values.operator }}
{{- $openshift := include "nodekit.openshift" . }}
{{- $pods := dict "root" . "name" "local-storage-operator" "replicas" $operator.replicas "selector" (dict "name" "local-storage-operator") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: local-storage-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodekit.labels" . | nindent 4 }}
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels:
      name: local-storage-operator
  template:
    metadata:
      labels:
        name: local-storage-operator
        {{- include "nodekit.labels" . | nindent 8 }}
    spec:
      {{- include "nodekit.operator.placement" . | nindent 6 }}
      terminationGracePeriodSeconds: 10
      {{- include "nodekit.spread" $pods | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: local-storage-operator
          image: {{ $operator.image | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --max-lost-nodes={{ int $operator.maxLostNodes }}
            - --storage={{ $operator.storage }}
            - --gate={{ $operator.gate }}
            - --lifecycle-namespaces={{ include "nodekit.lifecycle.namespaces" . }}
            - --daemonjob-api={{ include "nodekit.daemonjob.group" . }}/{{ include "nodekit.daemonjob.version" . }}
            - --disruption-namespace={{ include "nodekit.disruption.namespace" . }}
            {{- with $operator.moves | default (dict "perNode" 1 "bandwidth" "200Mi") }}
            - --moves-per-node={{ int .perNode }}
            - --move-bandwidth={{ .bandwidth }}
            {{- end }}
            - -v={{ int $operator.verbosity }}
          env:
            - name: WATCH_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: DISKMAKER_IMAGE
              value: {{ .Values.diskmaker.image | quote }}
            - name: MOVER_IMAGE
              value: {{ $operator.image | quote }}
            - name: LOCAL_DISK_LOCATION
              value: {{ .Values.diskmaker.linkDirectory | quote }}
            {{- with .Values.diskmaker.priorityClassName }}
            - name: PRIORITY_CLASS_NAME
              value: {{ . | quote }}
            {{- end }}
            {{- with .Values.diskmaker.maxParallelCleans }}
            - name: MAX_PARALLEL_CLEANS
              value: {{ int . | quote }}
            {{- end }}
            {{- with .Values.diskmaker.resources }}
            - name: DISKMAKER_RESOURCES
              value: {{ toJson . | quote }}
            {{- end }}
            {{- with (.Values.monitoring).labels }}
            - name: MONITORING_LABELS
              value: {{ toJson . | quote }}
            {{- end }}
            - name: RUNBOOK_URL
              value: {{ include "nodekit.monitoring.runbook" . | quote }}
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
          resources: {{- toYaml $operator.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: metrics-serving-cert, mountPath: /etc/tls/private, readOnly: true}
      volumes:
        - name: metrics-serving-cert
          secret:
            secretName: operator-metric-serving-cert
            # OpenShift issues it. Elsewhere the operator signs its own, unless you supply one.
            optional: {{ not $openshift }}
{{- include "nodekit.budget" $pods }}
{{- end }}
