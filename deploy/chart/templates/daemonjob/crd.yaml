{{- /* Helm does not render crds/, so a DaemonJob CRD of another group or version is made from it here. */}}
{{- if .Values.daemonjob.enabled }}
{{- $group := include "nodekit.daemonjob.group" . }}
{{- $version := include "nodekit.daemonjob.version" . }}
{{- if ne $group "ctl.example.com" }}
{{- $crd := .Files.Get "crds/ctl.example.com_daemonjobs.yaml" | fromYaml }}
{{- $_ := set $crd "metadata" (dict "name" (printf "daemonjobs.%s" $group) "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- $_ := set $crd.spec "group" $group }}
{{- $_ := set (first $crd.spec.versions) "name" $version }}
{{ toYaml $crd }}
{{- else if ne $version "v1" }}
{{- fail "daemonjob.version can differ from v1 only along with daemonjob.group" }}
{{- end }}
{{- end }}
