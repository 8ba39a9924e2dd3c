{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "purser.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "purser.selector" . | nindent 6 }}
{{- end }}
