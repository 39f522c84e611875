{{- /* Mistakes that the schema can't put into words. */}}
{{- if not (and .Values.admissionPolicy .Values.monitoring) }}
{{- fail "the values lack this version's defaults: upgrade with --reset-then-reuse-values, not --reuse-values" }}
{{- end }}
{{- include "nodekit.static.refuseLater" . }}
