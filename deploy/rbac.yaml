# The minimal permissions that Purser needs in a plain cluster, whose
# signers live in the namespace purser-system.
apiVersion: v1
kind: Namespace
metadata: {name: purser-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: purser, namespace: purser-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser, namespace: purser-system}
rules:
  # The namespace's UID shows whether the namespace was recreated under the same name.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # delete is for probes.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser, namespace: purser-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser, namespace: kube-system}
rules:
  # Without this rule, kube-controller-manager and others keep accepting revoked certificates.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, update]
  # Without these two rules and the Role below, Purser cannot notice a replica that is missing from its config.
  # The watch is also the sentinel, which shows that a replica's sessions have ended.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser, namespace: default}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
---
# The rest is for blocks and incidents.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "purser:blocks"}
rules:
  # The proof of a block, and what a leaked identity could read.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The kubelets that a leaked certificate works on.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "purser:blocks:purser-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "purser:blocks"}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
---
# To delete a leaked legacy token's Secret, Purser signs itself a certificate for this user. Its token lacks the right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "purser:incident"}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "purser:incident"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "purser:incident"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "purser:incident"}]
