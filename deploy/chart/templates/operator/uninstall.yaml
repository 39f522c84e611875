{{- /*
A move can have its pod stopped, and only the operator can start that again. So Helm cancels the moves before an uninstall
or an upgrade takes the storage controllers away.
*/}}
{{- $operator := .Values.operator }}
{{- $job := dict "root" . "name" "cancel-moves" }}
{{- $container := dict "args" (list "--cancel-moves") "env" (list (dict "name" "WATCH_NAMESPACE" "value" .Release.Namespace)) }}
{{- if and $operator.enabled $operator.storage }}
{{- if include "nodekit.hook.possible" . }}
{{- $pod := include "nodekit.operator.placement" . | fromYaml }}
{{ include "nodekit.hook.job" (merge $job (dict "hook" "pre-delete" "pod" $pod "container" (merge $container (pick $operator "image" "resources")))) }}
{{- end }}
{{- else }}
{{- with $pod := include "nodekit.hook.installed" (dict "root" . "name" "local-storage-operator") | fromJson }}
{{- $installed := first $pod.containers }}
{{- /* An operator from before there were moves lacks the second flag. */}}
{{- if and (has "--storage=true" $installed.args) (contains "--moves-per-node=" (join " " $installed.args)) }}
{{- $pod = pick $pod "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" }}
{{ include "nodekit.hook.job" (merge $job (dict "hook" "pre-upgrade" "pod" $pod "container" (merge $container (pick $installed "image" "resources")))) }}
{{- end }}
{{- end }}
{{- end }}
