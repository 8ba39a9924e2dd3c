{{- /* The mode of the installed webhook, or nothing if there is none. An upgrade that cannot look assumes enforce. */}}
{{- define "purser.installedMode" -}}
{{- if .Release.IsUpgrade }}
{{- with lookup "v1" "ConfigMap" .Release.Namespace (include "purser.name" .) }}
{{- with (get .data "purser.yaml" | fromYaml).admission }}{{ .mode | default "enforce" }}{{ end }}
{{- else }}enforce{{ end }}
{{- end }}
{{- end }}

{{- define "purser.mode" -}}
{{- $installed := include "purser.installedMode" . }}
{{- $implied := ternary "enforce" "record" (eq .Values.webhook.failurePolicy "Fail") }}
{{- coalesce (.Values.config.admission | default dict).mode .Values.webhook.mode $installed $implied }}
{{- end }}

{{- define "purser.failurePolicy" -}}
{{- $mode := include "purser.mode" . }}
{{- $policy := ternary "Ignore" "Fail" (eq $mode "record") }}
{{- if eq $mode (include "purser.installedMode" .) }}
{{- with lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" (include "purser.wideName" .) }}
{{- $policy = (first .webhooks).failurePolicy }}
{{- end }}
{{- end }}
{{- $policy = .Values.webhook.failurePolicy | default $policy }}
{{- if and (eq $mode "record") (eq $policy "Fail") }}
{{- fail "with webhook.mode record, set webhook.failurePolicy to Ignore: Fail would block changes while Purser is down" }}
{{- end }}
{{- $policy }}
{{- end }}

{{- /* Hive's ConfigMaps, by where Hive mounts them. They exist only in Hive's namespace. */}}
{{- define "purser.hiveFiles" -}}
hive-managed-domains: /data/config
aws-private-link: /data/aws-private-link-config
hive-supported-contracts: /data/supported-contracts-config
{{- end }}
