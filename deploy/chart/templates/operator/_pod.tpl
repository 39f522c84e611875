{{/* The account of a pod that runs the operator's program, and where that pod may run. */}}
{{- define "nodekit.operator.placement" -}}
{{- $operator := .Values.operator -}}
serviceAccountName: local-storage-operator
{{- with $operator.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with $operator.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- /* In a new cluster, every node may be waiting for this pod. */}}
tolerations: {{- append ($operator.tolerations | default list) (dict "key" "nodekit.dev/preparing" "operator" "Exists") | toYaml | nindent 2 }}
{{- end }}
