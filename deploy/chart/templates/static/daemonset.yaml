{{- if .Values.classes }}
{{- $d := .Values.daemonset }}
{{- $image := $d.image | default .Values.diskmaker.image }}
{{- $namespace := include "nodekit.static.namespace" . }}
{{- /* Classes may share a directory, and a pod may mount each path only once. */}}
{{- $mounts := dict "/dev" "/dev" }}
{{- range .Values.classes }}
{{- $at := clean (.mountDir | default .hostDir) }}
{{- if and (hasKey $mounts $at) (ne (get $mounts $at) (clean .hostDir)) }}{{ fail (printf "two directories would be mounted at %s" $at) }}{{ end }}
{{- $_ := set $mounts $at (clean .hostDir) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $d.name | quote }}
  namespace: {{ $namespace | quote }}
  labels:
    app: local-volume-provisioner
    {{- include "nodekit.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app: local-volume-provisioner
  template:
    metadata:
      annotations:
        # The agent reviews its rights at start-up, so the Role for Jobs needs a restart.
        nodekit.dev/use-job-for-cleaning: {{ include "nodekit.static.switch" (list "common.useJobForCleaning" .Values.common.useJobForCleaning) | default "false" | quote }}
        {{- with $d.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
      labels: {{- merge (dict "app" "local-volume-provisioner") (include "nodekit.labels" . | fromYaml) ($d.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $d.serviceAccount | quote }}
      # To see the host's mounts, and a replaced provisioner that still runs.
      hostPID: true
      {{- range $key, $value := pick $d "priorityClassName" "nodeSelector" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $tolerations := append ($d.tolerations | default list) (dict "key" "nodekit.dev/preparing" "operator" "Exists") }}
      {{- if include "nodekit.static.switch" (list "common.removeNodeNotReadyTaint" .Values.common.removeNodeNotReadyTaint) }}
      {{- $tolerations = append $tolerations (dict "key" .Values.common.provisionerNotReadyNodeTaintKey "operator" "Exists") }}
      {{- end }}
      tolerations: {{- toYaml $tolerations | nindent 8 }}
      containers:
        - name: provisioner
          image: {{ $image | quote }}
          imagePullPolicy: {{ $d.imagePullPolicy | quote }}
          args:
            - -record-dir=/var/lib/nodekit/record
            - -finalizer={{ include "nodekit.static.switch" (list "common.finalizer" .Values.common.finalizer) | default "false" }}
          securityContext:
            privileged: true
          {{- with $d.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - {name: MY_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: MY_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: JOB_CONTAINER_IMAGE, value: {{ $image | quote }}}
            {{- with $d.kubeConfigEnv }}
            - {name: KUBECONFIG, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.diskmaker.maxParallelCleans }}
            - {name: MAX_PARALLEL_CLEANS, value: {{ . | quote }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/provisioner/config, readOnly: true}
            - {name: record, mountPath: /var/lib/nodekit/record}
            {{- range $at, $_ := $mounts }}
            - name: host-{{ sha256sum $at | trunc 8 }}
              mountPath: {{ $at | quote }}
              {{- if ne $at "/dev" }}
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ .Values.common.configMapName | quote }}}}
        - name: record
          hostPath: {path: {{ printf "/var/lib/nodekit/static/%s/%s" $namespace $d.name | quote }}, type: DirectoryOrCreate}
        {{- range $at, $hostDir := $mounts }}
        - name: host-{{ sha256sum $at | trunc 8 }}
          hostPath: {path: {{ $hostDir | quote }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
