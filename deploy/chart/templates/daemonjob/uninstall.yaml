{{- /*
The jobs' pods have a finalizer that only the controller removes. So once an uninstall or an upgrade has taken away the
controller of an API group, Helm removes those finalizers. Before then, the controller could create more pods.
*/}}
{{- $values := .Values.daemonjob }}
{{- $group := printf "--api-group=%s" (include "nodekit.daemonjob.group" .) }}
{{- $hooks := dict }}
{{- if and $values.enabled (include "nodekit.hook.possible" .) }}
{{- $tolerations := append ($values.tolerations | default list) (dict "key" "nodekit.dev/preparing" "operator" "Exists") }}
{{- $_ := set $hooks "post-delete" (dict "group" $group "image" $values.image "pod" (dict "nodeSelector" $values.nodeSelector "tolerations" $tolerations)) }}
{{- end }}
{{- with $pod := include "nodekit.hook.installed" (dict "root" . "name" "nodekit-daemonjob") | fromJson }}
{{- $installed := first $pod.containers }}
{{- /* The values may no longer name the image. But a controller from before this hook lacks both this flag and the hook's. */}}
{{- $image := ternary $installed.image $values.image (has (print "--leader-elect-namespace=" $.Release.Namespace) $installed.args) }}
{{- range $installed.args }}
{{- if and (hasPrefix "--api-group=" .) (or (not $values.enabled) (ne . $group)) }}
{{- $_ := set $hooks "post-upgrade" (dict "group" . "image" $image "pod" (pick $pod "nodeSelector" "tolerations")) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $hook, $removed := $hooks }}
{{- /* The controller's own account has gone by then. */}}
{{- $account := printf "nodekit-daemonjob-%s" $hook }}
{{- $role := printf "%s-%s" $account $.Release.Namespace }}
{{- $metadata := include "nodekit.hook.metadata" (dict "root" $ "hook" $hook "weight" -1) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
imagePullSecrets: {{ include "nodekit.pullSecrets" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
---
{{- $container := dict "image" $removed.image "args" (list "--remove-finalizers" $removed.group) "resources" $values.resources }}
{{ include "nodekit.hook.job" (dict "root" $ "hook" $hook "name" (print "daemonjob-" $hook) "pod" (set $removed.pod "serviceAccountName" $account) "container" $container) }}
{{- end }}
