# A server is not ready while its event log fails, but its metrics must still be scraped.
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
  # A single server still serves reads and exports while its event log fails.
  publishNotReadyAddresses: {{ le (int .Values.replicas) 1 }}
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports: [{name: grpc, port: {{ .Values.grpc.port }}, targetPort: grpc}]
{{- end }}
{{- if (.Values.console).enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "purser.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  type: {{ .Values.console.serviceType }}
  publishNotReadyAddresses: {{ le (int .Values.replicas) 1 }}
  # Two replicas that refresh one session at the same moment can make the issuer end that login.
  sessionAffinity: ClientIP
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports: [{name: https, appProtocol: https, port: {{ .Values.console.servicePort }}, targetPort: console}]
{{- end }}
