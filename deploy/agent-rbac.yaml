# purser agent reads the CA bundle with its order, and writes its own report.
apiVersion: v1
kind: ServiceAccount
metadata: {name: purser-agent, namespace: purser-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-agent, namespace: purser-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [total-client-ca, total-client-ca-order, total-client-ca-reports]
    verbs: [get, list, watch]
  # With a name, create allows only a server-side apply of that one object.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [total-client-ca-reports]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-agent, namespace: purser-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-agent}
subjects: [{kind: ServiceAccount, name: purser-agent, namespace: purser-system}]
