apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "purser.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
data:
  purser.yaml: | {{- include "purser.config" . | nindent 4 }}
