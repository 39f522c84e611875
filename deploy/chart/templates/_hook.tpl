{{/* What the Jobs that Helm runs around a component's removal have in common. */}}

{{/*
Not empty if Helm can reach the cluster. It can't under `helm template`, whose users would run a hook each time that they applied it.
*/}}
{{- define "nodekit.hook.possible" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/* The pod spec that this release's Deployment has before an upgrade, in JSON. It is empty if there is none. Takes root and name. */}}
{{- define "nodekit.hook.installed" -}}
{{- $deployment := lookup "apps/v1" "Deployment" .root.Release.Namespace .name }}
{{- $ours := eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" $deployment) .root.Release.Name }}
{{- ternary (dig "spec" "template" "spec" dict $deployment) dict $ours | toJson }}
{{- end }}

{{/* A hook's labels and annotations. Takes root and hook, and weight to order the hook's objects. */}}
{{- define "nodekit.hook.metadata" -}}
labels: {{- include "nodekit.labels" .root | nindent 2 }}
annotations:
  helm.sh/hook: {{ .hook }}
  helm.sh/hook-weight: {{ .weight | default 0 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* Takes root, hook, name, pod for the pod's account and placement, and container for its image, args, env and resources. */}}
{{- define "nodekit.hook.job" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: nodekit-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- include "nodekit.hook.metadata" . | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180
  template:
    spec:
      restartPolicy: Never
      {{- toYaml .pod | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .name }}
          {{- toYaml .container | nindent 10 }}
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
