{{- define "purser.name" -}}
{{- $name := ternary .Release.Name (printf "%s-purser" .Release.Name) (contains "purser" .Release.Name) | replace "." "-" }}
{{- ternary $name (print "purser-" $name) (regexMatch "^[a-z]" $name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- /* For objects outside the release's namespace, where two releases could have the same name. */}}
{{- define "purser.wideName" -}}
{{ include "purser.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "purser.selector" -}}
app.kubernetes.io/name: purser
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "purser.labels" -}}
{{ include "purser.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "purser.config" -}}
{{- range $section := list "grpc" "console" "admission" "metrics" }}
{{- if (get $.Values.config $section | default dict).address }}
{{- fail (printf "config.%s.address would not fit the probes and the Services: set the port among the chart's own values" $section) }}
{{- end }}
{{- end }}
{{- if (.Values.config.store | default dict).postgres }}{{ fail "give the database as postgres.url, not in config.store" }}{{ end }}
{{- $config := dict "metrics" (dict "address" (printf ":%d" (int .Values.metrics.port))) }}
{{- range $name, $section := dict "grpc" "grpc" "console" "console" "webhook" "admission" }}
{{- $values := index $.Values $name | default dict }}
{{- if $values.enabled }}
{{- $_ := required (printf "%s.tlsSecret is required: name a Secret with tls.crt and tls.key" $name) $values.tlsSecret }}
{{- $listener := dict "address" (printf ":%d" (int $values.port)) "certFile" (print $name "/tls.crt") "keyFile" (print $name "/tls.key") }}
{{- if $values.clientCASecret }}{{ $_ = set $listener "clientCAFile" (print $name "/client-ca.crt") }}{{ end }}
{{- $_ = set $config $section $listener }}
{{- end }}
{{- end }}
{{- $oidc := merge (dict) ((.Values.config.grpc | default dict).oidc | default dict) (.Values.grpc.oidc | default dict) }}
{{- if and .Values.grpc.enabled $oidc }}
{{- if not (and $oidc.issuer $oidc.clientID) }}{{ fail "grpc.oidc needs issuer and clientID" }}{{ end }}
{{- $_ := set $config.grpc "oidc" $oidc }}
{{- end }}
{{- with .Values.console }}
{{- if .enabled }}
{{- if not (and $.Values.grpc.enabled $oidc) }}{{ fail "the console needs grpc.enabled and grpc.oidc: people log in with OIDC" }}{{ end }}
{{- $_ := set $config.console "publicURL" (required "console.publicURL is required: the address that people open" .publicURL) }}
{{- with .clientID }}{{ $_ = set $config.console "clientID" . }}{{ end }}
{{- if .oidcSecret }}{{ $_ = set $config.console "clientSecretFile" "console/client-secret" }}{{ end }}
{{- else if $.Values.config.console }}
{{- fail "config.console needs console.enabled" }}
{{- end }}
{{- end }}
{{- with .Values.grpc }}
{{- if and .enabled .tokenReview }}
{{- $_ := set $config.grpc "tokenReview" (dict "audiences" .audiences) }}
{{- else if and .enabled (not .clientCASecret) (not $oidc) }}
{{- fail "set grpc.oidc, grpc.clientCASecret or grpc.tokenReview: there is no anonymous mode" }}
{{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $_ := set $config.admission "rules" .Values.webhook.rules }}
{{- $_ = set $config.admission "mode" (include "purser.mode" .) }}
{{- end }}
{{- if .Values.signingKeySecret }}{{ $_ := set $config "store" (dict "signingKeyFile" "store/signing.key") }}{{ end }}
{{- with .Values.postgres.url }}
{{- if regexMatch "^[^/]*//[^/@]*:.*@|[?&]password=" . }}{{ fail "postgres.url goes into a ConfigMap: take the password out, and name postgres.passwordSecret" }}{{ end }}
{{- $_ := required "signingKeySecret is required with postgres: all replicas share one key, which purser new-key makes" $.Values.signingKeySecret }}
{{- $_ = set $config.store "postgres" . }}
{{- else }}
{{- if gt (int .Values.replicas) 1 }}{{ fail "more than one replica needs postgres.url: each would have a log of its own" }}{{ end }}
{{- end }}
{{- mergeOverwrite $config (deepCopy .Values.config) | toYaml }}
{{- end }}
