{{- include "nodekit.values" . }}
{{- /* Every node's agent shares one account, so RBAC alone would let each write to all nodes' objects. */}}
{{- $agents := include "nodekit.admission.agents" . | fromJson }}
{{- if $agents }}
{{- $storage := or $agents.diskmaker $agents.static }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nodekit.admission.metadata" (dict "root" . "name" "own-node") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- $core := list }}
      {{- $own := list }}
      {{- if $storage }}{{ $core = concat $core (list "events" "persistentvolumes") }}{{ end }}
      {{- if $agents.static }}{{ $core = append $core "nodes" }}{{ end }}
      {{- if $agents.nth }}{{ $core = concat $core (list "events" "nodes" "pods/eviction") }}{{ end }}
      {{- if $storage }}{{ $own = append $own "volumerecords" }}{{ end }}
      {{- if $agents.diskmaker }}{{ $own = append $own "nodestorages" }}{{ end }}
      {{- if $agents.nodecfg }}{{ $own = concat $own (list "nodeconfigstates/status" "maintenancestates/status") }}{{ end }}
      {{- with $core }}
      - {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: {{ uniq . | toJson }}}
      {{- end }}
      {{- with $own }}
      - {apiGroups: [nodekit.dev], apiVersions: ["*"], operations: ["*"], resources: {{ toJson . }}}
      {{- end }}
      {{- if $agents.diskmaker }}
      - apiGroups: [local.storage.openshift.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [localvolumedevicelinks, localvolumedevicelinks/status, localvolumediscoveryresults, localvolumediscoveryresults/status]
      {{- end }}
      {{- if $agents.static }}
      - {apiGroups: [batch], apiVersions: [v1], operations: ["*"], resources: [jobs]}
      {{- end }}
      {{- if $agents.nth }}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      {{- end }}
  matchConditions:
    - name: node-agents
      expression: {{ printf "request.userInfo.username in %s" (values $agents | sortAlpha | toJson) | quote }}
  variables:
    - {name: node, expression: {{ include "nodekit.admission.node" . | quote }}}
    - {name: resource, expression: request.resource.resource}
    - {name: creates, expression: request.operation == 'CREATE'}
    - {name: updates, expression: request.operation == 'UPDATE'}
    - {name: old, expression: dyn(oldObject)}
    - {name: new, expression: dyn(object)}
    - {name: objects, expression: "[variables.old, variables.new].filter(o, o != null)"}
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: a node agent may write only with the token of its own pod, and this token names no node
    - expression: >-
        !(variables.resource in ['nodes', 'nodestorages', 'nodeconfigstates', 'maintenancestates']) ||
        variables.objects.all(o, o.metadata.name == variables.node)
      {{- include "nodekit.admission.refusal" "write only the object that has its name" | nindent 6 }}
    - expression: >-
        variables.resource != 'events' || variables.objects.all(o,
          o.?source.?host.orValue('') == variables.node && o.?reportingInstance.orValue('') in ['', variables.node] &&
          (o.involvedObject.?kind.orValue('') != 'Node' || o.involvedObject.name == variables.node))
      {{- include "nodekit.admission.refusal" "write only events that come from it, and none about another Node" | nindent 6 }}
    {{- if $storage }}{{ include "nodekit.admission.volumes" . | nindent 4 }}{{ end }}
    {{- if $storage }}{{ include "nodekit.admission.records" . | nindent 4 }}{{ end }}
    {{- if $agents.diskmaker }}{{ include "nodekit.admission.reports" . | nindent 4 }}{{ end }}
    {{- if $agents.static }}{{ include "nodekit.admission.jobs" . | nindent 4 }}{{ end }}
    {{- if $agents.nth }}{{ include "nodekit.admission.pods" . | nindent 4 }}{{ end }}
    {{- with $agents.static }}
    {{- $taints := list }}
    {{- if $.Values.removeNodeNotReadyTaint }}
    {{- $taints = list $.Values.provisionerNotReadyNodeTaintKey }}
    {{- end }}
    {{- include "nodekit.admission.nodeFields" (dict "user" . "labels" list "annotations" (list "nodekit.dev/volume-record" "nodekit.dev/volumes-held-by") "spec" list
      "adds" list "removes" $taints "may" "change only its record of volumes on its Node, and remove its start-up taint") | nindent 4 }}
    {{- end }}
    {{- with $agents.nth }}
    {{- $labels := list "node.kubernetes.io/exclude-from-external-load-balancers" }}
    {{- range list "event-id" "action" "action-time" }}{{ $labels = append $labels (print "aws-node-termination-handler/" .) }}{{ end }}
    {{- $taints := list "node.kubernetes.io/out-of-service" }}
    {{- range list "spot-itn" "rebalance-recommendation" "scheduled-maintenance" "asg-lifecycle-termination" }}
    {{- $taints = append $taints (print "aws-node-termination-handler/" .) }}
    {{- end }}
    {{- range list "event-id" "action" "action-time" }}{{ $labels = append $labels (print "nth.nodekit.dev/" .) }}{{ end }}
    {{- range list "preemption" "maintenance" "pause" "termination" }}{{ $taints = append $taints (print "nth.nodekit.dev/" .) }}{{ end }}
    {{- $annotations := list "nodekit.dev/termination" "nodekit.dev/leaving.v1" "cordon.nodekit.dev/nth" "cordon.nodekit.dev/earlier" }}
    {{- include "nodekit.admission.nodeFields" (dict "user" . "labels" $labels "annotations" $annotations "spec" (list "unschedulable")
      "adds" $taints "removes" $taints "may" "change only the cordon and the marks of the termination handler on its Node") | nindent 4 }}
    {{- end }}
---
{{ include "nodekit.admission.binding" (dict "root" . "name" "own-node") }}
{{- end }}
