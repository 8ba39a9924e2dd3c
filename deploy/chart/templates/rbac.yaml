apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "purser.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if .Values.rbac.create }}
{{- range $namespace, $rules := include "purser.rights" . | fromYaml }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") }}
{{- $metadata := dict "name" (include "purser.wideName" $) "labels" (include "purser.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: [{kind: ServiceAccount, name: {{ include "purser.name" $ }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
{{- end }}
