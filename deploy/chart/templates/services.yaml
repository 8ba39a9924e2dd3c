# A server whose log fails is not ready, and that is when its metrics matter.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "purser.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports: [{name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}]
{{- if .Values.grpc.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "purser.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  type: {{ .Values.grpc.serviceType }}
  # A server that is alone still reads and exports while its log fails.
  publishNotReadyAddresses: {{ le (int .Values.replicas) 1 }}
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports: [{name: grpc, port: {{ .Values.grpc.port }}, targetPort: grpc}]
{{- end }}
