# purser agent only needs to read one ConfigMap.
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
    resourceNames: [total-client-ca]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-agent, namespace: purser-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-agent}
subjects: [{kind: ServiceAccount, name: purser-agent, namespace: purser-system}]
