{{- /*
Not in crds/, because Helm 4 applies that directory over the CRDs that exist, and fails on
MindCluster's. A hook is no part of the release, so no upgrade, rollback or uninstall touches it.
Under `helm template` every lookup is empty, and there is no telling which CRDs are missing.
*/}}
{{- $seesCluster := lookup "v1" "Namespace" "" "kube-system" }}
{{- range $path, $_ := .Files.Glob "files/crds/**.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $marks := dict }}
{{- if not $seesCluster }}
{{- $marks = ternary (dict "helm.sh/resource-policy" "keep") $marks (not (empty $.Values.templateCrds)) }}
{{- else if not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- $marks = dict "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- end }}
{{- with $marks }}
---
{{ merge $crd (dict "metadata" (dict "annotations" .)) | toYaml }}
{{- end }}
{{- end }}
