{{- if and .Values.protectChips (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-chips
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status]
  matchConditions:
    - name: ours
      expression: object.spec.schedulerName == {{ .Values.settings.schedulerName | default "volcano" | quote }}
  variables:
    - name: keys
      expression: {{ (.Files.Get "files/chip-annotations.yaml" | fromYaml).keys | toJson | quote }}
    - name: changed
      expression: >-
        variables.keys.filter(key, object.metadata.?annotations[?key].orValue('') !=
          (oldObject == null ? '' : oldObject.metadata.?annotations[?key].orValue('')))
  validations:
    # A new pod is refused whoever makes it, because a controller would copy a user's template.
    # The device plugin is known by its right to patch nodes. The cost limit allows two checks.
    - expression: >-
        variables.changed.size() == 0 || (oldObject != null && (
          authorizer.group('').resource('nodes').check('patch').allowed() ||
          authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()))
      messageExpression: >-
        'annotation ' + variables.changed[0] + ' says which chips a pod gets, and only Piton and the device plugin may set it'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-chips
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}-chips
  validationActions: [Deny]
{{- end }}
