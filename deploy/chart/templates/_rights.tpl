{{- /* The rules that one entry of clusters or discover needs in its namespace. */}}
{{- define "purser.clusterRules" }}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, update{{ if or (ne (.signing | default "managed") "delegated") (.apiServers | default dict).endpoints }}, create{{ end }}]}
{{- if .layout }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [hypershift.openshift.io], resources: [hostedcontrolplanes], verbs: [list]}
- {apiGroups: [certificates.hypershift.openshift.io], resources: [certificatesigningrequestapprovals], verbs: [list]}
{{- end }}
{{- if and .layout (not (.apiServers | default dict).endpoints) }}
- {apiGroups: [apps], resources: [deployments], resourceNames: [kube-apiserver], verbs: [get]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if or .watchRequests .requests }}
- {apiGroups: [apps], resources: [deployments], resourceNames: [control-plane-pki-operator], verbs: [get]}
- {apiGroups: [certificates.hypershift.openshift.io], resources: [certificaterevocationrequests], verbs: [list, watch]}
- {apiGroups: [certificates.hypershift.openshift.io], resources: [certificaterevocationrequests/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- end }}

{{- /* The rules that the config needs in this cluster, by namespace. Those for all namespaces are under "*". */}}
{{- define "purser.rights" }}
{{- $needs := list }}
{{- $config := include "purser.config" . | fromYaml }}
{{- range concat ($config.clusters | default list) ($config.discover | default list) }}
{{- if not .kubeconfig }}
{{- $needs = append $needs (list (.namespace | default "*") (include "purser.clusterRules" .)) }}
{{- if and .layout (eq (.signing | default "") "delegated") }}
{{- $needs = append $needs (list "*" `[{apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, delete]},
  {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]},
  {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: ["hypershift.openshift.io/*"], verbs: [approve]}]`) }}
{{- end }}
{{- if .namespaceSelector }}
{{- $needs = append $needs (list "*" `[{apiGroups: [""], resources: [namespaces], verbs: [list, watch]}]`) }}
{{- else if not .namespace }}
{{- fail "each of config.clusters needs a namespace" }}
{{- end }}
{{- if not (or .layout (.apiServers | default dict).kubeconfig) }}
{{- $needs = append $needs (list "kube-system" `[{apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, update]}]`) }}
{{- $needs = append $needs (list "kube-system" `[{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}, {apiGroups: [""], resources: [pods], verbs: [list]}]`) }}
{{- $needs = append $needs (list "*" `[{apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}, {apiGroups: [""], resources: [nodes], verbs: [list]}]`) }}
{{- $needs = append $needs (list "default" `[{apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}]`) }}
{{- end }}
{{- end }}
{{- end }}
{{- $claimNamespaces := .Values.rbac.claimNamespaces }}
{{- if and (hasKey $config "aws") (not $config.aws.kubeconfig) }}
{{- range $config.access }}{{ $claimNamespaces = concat $claimNamespaces (.namespaces | default list) }}{{ end }}
{{- end }}
{{- range $claimNamespaces }}
{{- $needs = append $needs (list . `[{apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}]`) }}
{{- end }}
{{- if and $config.aws $config.aws.watchClaims (not $config.aws.kubeconfig) }}
{{- $needs = append $needs (list "*" `[{apiGroups: [aws.managed.openshift.io], resources: [accountclaims], verbs: [list, watch, patch]},
  {apiGroups: [aws.managed.openshift.io], resources: [accountclaims/status], verbs: [patch]},
  {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [accountclaims.aws.managed.openshift.io], verbs: [get]}]`) }}
{{- end }}
{{- if and $config.grpc (hasKey $config.grpc "tokenReview") (not ($config.grpc.tokenReview | default dict).kubeconfig) }}
{{- $needs = append $needs (list "*" `[{apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}]`) }}
{{- end }}
{{- $rights := dict }}
{{- range $needs }}
{{- $namespace := first . | toString }}
{{- $_ := set $rights $namespace (concat (get $rights $namespace | default list) (last . | fromYamlArray) | uniq) }}
{{- end }}
{{- toYaml $rights }}
{{- end }}
