{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
# kubectl prints these warnings. Nothing is refused, and `piton check` finds far more.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-job-warnings
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [mindxdl.gitee.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ascendjobs]
  variables:
    {{- range $name, $value := .Files.Get "files/job-words.yaml" | fromYaml }}
    - name: {{ $name }}
      expression: {{ toJson $value | quote }}
    {{- end }}
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: roles
      expression: object.spec.replicaSpecs
    - name: framework
      expression: variables.labels.?framework.orValue('')
    - name: misspelt
      expression: >-
        variables.keys.filter(key, !(key in variables.labels) && variables.labels.exists(written,
          written.lowerAscii().replace('_', '').replace('-', '') == key.lowerAscii().replace('-', '')))
    - name: unknown
      expression: >-
        variables.choices.filter(key,
          key in variables.labels && !(variables.labels[key] in variables.choices[key]))
    - name: miscased
      expression: >-
        variables.chips.filter(chip, variables.roles.exists(role,
          variables.roles[role].template.spec.containers.exists(each,
            each.?resources.?limits.orValue({}).exists(name,
              name != chip && name.lowerAscii() == chip.lowerAscii()))))
    - name: state
      expression: >-
        oldObject == null ? [] : oldObject.?status.?conditions.orValue([])
          .filter(c, c.status == 'True' && c.?reason.orValue('') != 'JobValidFailed').map(c, c.type)
  validations:
    - expression: variables.framework in variables.leaders
      message: the job cannot start. Set label framework to pytorch, mindspore or tensorflow
    - expression: >-
        variables.roles.all(role, role in ['Worker', variables.leaders[variables.framework]])
      messageExpression: >-
        'the job cannot start. Its roles in spec.replicaSpecs must be Worker and ' +
          variables.leaders[variables.framework]
    - expression: >-
        variables.roles.all(role,
          variables.roles[role].template.spec.containers.exists(each, each.name == 'ascend'))
      message: the job cannot start. Name each role's main container ascend
    - expression: variables.miscased.size() == 0
      messageExpression: "'the job cannot start. Write the resource as ' + variables.miscased[0]"
    - expression: variables.misspelt.size() == 0
      messageExpression: "'a label does nothing. Write its key as ' + variables.misspelt[0]"
    - expression: variables.unknown.size() == 0
      messageExpression: >-
        'label ' + variables.unknown[0] + ' has an unknown value. Use one of ' +
          variables.choices[variables.unknown[0]].join(', ')
    - expression: >-
        !('Failed' in variables.state || 'Succeeded' in variables.state) ||
        variables.roles == oldObject.spec.replicaSpecs
      message: the job has ended, so this edit starts nothing. Delete it, and apply it again
    - expression: >-
        !('Running' in variables.state) || variables.roles.all(role,
          variables.roles[role].?replicas.orValue(1) == oldObject.spec.replicaSpecs[role].?replicas.orValue(1))
      message: a change of replicas restarts the job now, unless it is elastic. If it no longer fits, it waits
    - expression: >-
        !('Running' in variables.state) || variables.roles.all(role,
          variables.roles[role].template.spec == oldObject.spec.replicaSpecs[role].template.spec)
      messageExpression: >-
        'the running pods get this edit when the job restarts. To restart it now, run: piton restart ' +
          object.metadata.namespace + '/' + object.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-job-warnings
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}-job-warnings
  validationActions: [Warn]
{{- end }}
