apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "purser.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "purser.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "purser.name" . }}-metrics
  # With OrderedReady, a pod that cannot start because of a bad config would never get the fixed config.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "purser.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "purser.labels" . | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (include "purser.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "purser.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        {{- $fixed := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- merge $fixed (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: purser
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config=/etc/purser/purser.yaml, --data-dir=/var/lib/purser, --log-level={{ .Values.logLevel }}]
          env:
            - {name: PURSER_SERVER, value: "unix:///var/lib/purser/purser.sock"}
            {{- with .Values.postgres.passwordSecret }}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- range $name := list "grpc" "console" "webhook" }}
            {{- if (index $.Values $name | default dict).enabled }}
            - {name: {{ $name }}, containerPort: {{ (index $.Values $name).port }}}
            {{- end }}
            {{- end }}
          # The whole log is verified before any port opens.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- if and .Values.webhook.enabled (gt (int .Values.replicas) 1) }}
            # While the database is down no replica is ready, and the webhook must still be reached.
            httpGet: {path: /healthz, port: metrics}
            {{- else }}
            httpGet: {path: /readyz, port: metrics}
            {{- end }}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/purser, readOnly: true}
            - {name: data, mountPath: /var/lib/purser}
            {{- $hiveFiles := ternary (include "purser.hiveFiles" . | fromYaml) dict .Values.webhook.enabled }}
            {{- range $name, $path := $hiveFiles }}
            - {name: {{ $name }}, mountPath: {{ $path }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ include "purser.name" . }}}
              {{- with .Values.signingKeySecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: signing.key, path: store/signing.key}]
              {{- end }}
              {{- range .Values.secrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- range $name := list "grpc" "console" "webhook" }}
              {{- $values := index $.Values $name | default dict }}
              {{- if $values.enabled }}
              - secret:
                  name: {{ quote $values.tlsSecret }}
                  items: [{key: tls.crt, path: {{ $name }}/tls.crt}, {key: tls.key, path: {{ $name }}/tls.key}]
              {{- with $values.clientCASecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: {{ $name }}/client-ca.crt}]
              {{- end }}
              {{- with $values.oidcSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: client-secret, path: {{ $name }}/client-secret}]
              {{- end }}
              {{- end }}
              {{- end }}
        {{- range $name, $_ := $hiveFiles }}
        - {name: {{ $name }}, configMap: {name: {{ $name }}, optional: true}}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "purser.selector" . | nindent 14 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
