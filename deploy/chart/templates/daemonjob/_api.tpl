{{/* crds has the original chart's names for these. */}}

{{- define "nodekit.daemonjob.group" -}}
{{ (.Values.crds).group_name | default .Values.daemonjob.group }}
{{- end }}

{{- define "nodekit.daemonjob.version" -}}
{{ (.Values.crds).group_version | default .Values.daemonjob.version }}
{{- end }}
