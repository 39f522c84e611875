{{- /*
A move can have its pod stopped, and only the operator can start that again. So Helm cancels the moves before it removes the operator.
The lookup finds nothing under `helm template`, whose users would run the Job each time that they applied it.
*/}}
{{- if and .Values.operator.enabled .Values.operator.storage (lookup "v1" "Namespace" "" "kube-system") }}
{{- $operator := .Values.operator }}
apiVersion: batch/v1
kind: Job
metadata:
  name: nodekit-cancel-moves
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodekit.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180
  template:
    spec:
      restartPolicy: Never
      {{- include "nodekit.operator.placement" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cancel-moves
          image: {{ $operator.image | quote }}
          imagePullPolicy: IfNotPresent
          args: [--cancel-moves]
          env:
            - {name: WATCH_NAMESPACE, value: {{ .Release.Namespace | quote }}}
          resources: {{- toYaml $operator.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
