{{- include "nodekit.values" . }}
{{- /*
A move deletes a claim and creates it again. If another controller were to create the claim in between, with a spec that the reserved PV does not fit,
the claim would get a blank volume. This policy lets only a claim for one of the move's own volumes have the name meanwhile.
*/}}
{{- if and (.Values.admissionPolicy).enabled .Values.operator.enabled .Values.operator.storage }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nodekit.admission.metadata" (dict "root" . "name" "moving-claim") | nindent 2 }}
spec:
  # Every claim in the cluster passes through here, so a missing CRD must not refuse them.
  failurePolicy: Ignore
  paramKind: {apiVersion: nodekit.dev/v1alpha1, kind: VolumeMove}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims]}
  matchConditions:
    - name: being-replaced
      expression: >-
        params.spec.claimName == object.metadata.?name.orValue('') &&
        params.?status.?phase.orValue('') in ['Stopping', 'Syncing', 'Switching', 'Cancelling']
  validations:
    - expression: object.spec.?volumeName.orValue('') in [params.status.source.name, params.status.target.name]
      reason: Forbidden
      messageExpression: "'the VolumeMove ' + params.metadata.name + ' is replacing this claim, and will create it again'"
---
{{ include "nodekit.admission.binding" (dict "root" . "name" "moving-claim" "lookup" true) }}
---
{{- /*
While a move's finalizer is on a claim, the move takes the claim's deletion for its own, and creates the claim again.
Nothing records a second deletion, so whoever asks for one is told at the time.
*/}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nodekit.admission.metadata" (dict "root" . "name" "held-claim") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}
  matchConditions:
    - name: held-by-a-move
      expression: "'nodekit.dev/volume-move' in oldObject.metadata.?finalizers.orValue([])"
    # The move may be that of another release's operator.
    - name: not-an-operator
      expression: "!request.userInfo.username.endsWith(':local-storage-operator')"
    # A move gives way to its namespace's deletion, and the new claim has the old one's owners, so these deletions are not lost.
    - name: not-kubernetes
      expression: >-
        !(request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector', 'system:serviceaccount:kube-system:namespace-controller'])
  validations:
    - expression: has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      messageExpression: >-
        'a VolumeMove is replacing this claim, and would create it again. Wait for the move to end, or cancel the move by deleting it. ' +
        'To find it, run: kubectl get volumemoves -n ' + request.namespace
---
{{ include "nodekit.admission.binding" (dict "root" . "name" "held-claim") }}
{{- end }}
