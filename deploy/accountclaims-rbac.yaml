# For aws.watchClaims. Each namespace with AccountClaims needs claims-rbac.yaml too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-accountclaims}
rules:
  - apiGroups: [aws.managed.openshift.io]
    resources: [accountclaims]
    verbs: [list, watch, patch]
  - apiGroups: [aws.managed.openshift.io]
    resources: [accountclaims/status]
    verbs: [patch]
  # Deleting the CRD deletes each object, which must release no claim.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [accountclaims.aws.managed.openshift.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-accountclaims}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-accountclaims}
subjects:
  - {kind: ServiceAccount, name: purser, namespace: purser-system}
