{{/* "true" or empty, from any spelling that the agent accepts. Takes a list of the value's name and the value. */}}
{{- define "nodekit.static.switch" -}}
{{- $text := index . 1 | default "" | toString | trim | lower }}
{{- if has $text (list "true" "yes" "y" "on") }}true
{{- else if not (has $text (list "false" "no" "n" "off" "")) }}
{{- fail (printf "%s must be true or false, not %q" (first .) $text) }}
{{- end }}
{{- end }}

{{/* Refuses the values of the replaced chart's later releases that would otherwise do nothing. */}}
{{- define "nodekit.static.refuseLater" -}}
{{- $fixes := list }}
{{- $homes := dict
  "common" "useJobForCleaning jobTolerations useNodeNameOnly setPVOwnerRef useAlphaAPI minResyncPeriod labelsForPV removeNodeNotReadyTaint provisionerNotReadyNodeTaintKey"
  "daemonset" "image imagePullPolicy nodeLabels nodeSelector tolerations affinity resources priorityClassName kubeConfigEnv podAnnotations podLabels" }}
{{- range $home, $keys := $homes }}
{{- range splitList " " $keys }}
{{- if hasKey $.Values . }}{{ $fixes = append $fixes (printf "move %s to %s.%s" . $home .) }}{{ end }}
{{- end }}
{{- end }}
{{- if hasKey .Values "serviceAccount" }}{{ $fixes = append $fixes "remove serviceAccount, and put its name in daemonset.serviceAccount" }}{{ end }}
{{- range splitList " " "additionalVolumes additionalVolumeMounts initContainers updateStrategy rbac serviceMonitor nodeCleanupController enableWindows nodeSelectorWindows nameOverride fullnameOverride mountDevVolume privileged hostPID" }}
{{- if hasKey $.Values . }}{{ $fixes = append $fixes (printf "remove %s, which this chart lacks" .) }}{{ end }}
{{- end }}
{{- range list "initContainers" "additionalHostPathVolumes" }}
{{- if get $.Values.daemonset . }}{{ $fixes = append $fixes (printf "remove daemonset.%s, which this chart lacks" .) }}{{ end }}
{{- end }}
{{- with $fixes }}{{ fail (printf "these values would have no effect: %s" (join "; " .)) }}{{ end }}
{{- end }}
