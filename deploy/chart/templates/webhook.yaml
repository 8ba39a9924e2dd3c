{{- if .Values.webhook.enabled }}
{{- if not (or .Values.webhook.caBundle .Values.webhook.annotations) }}
{{- fail "set webhook.caBundle, or webhook.annotations that have it injected: without a CA, the API server cannot call Purser" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "purser.name" . }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  # Verdicts do not depend on the event log, so a single server answers even while it is not ready.
  publishNotReadyAddresses: {{ le (int .Values.replicas) 1 }}
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "purser.wideName" . }}
  labels: {{- include "purser.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.webhook.annotations }}
webhooks:
  - name: clusterdeployments.admission.purser
    clientConfig:
      service:
        namespace: {{ .Release.Namespace | quote }}
        name: {{ include "purser.name" . }}-webhook
        path: /apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators
      {{- with .Values.webhook.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - {apiGroups: [hive.openshift.io], apiVersions: [v1], resources: [clusterdeployments], operations: [CREATE, UPDATE, DELETE]}
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ include "purser.failurePolicy" . }}
    timeoutSeconds: {{ ternary 3 10 (eq (include "purser.mode" .) "record") }}
{{- end }}
