# Lets Purser store claims' keys in one namespace. Apply it for each namespace, with its name in place of tenant-a.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-claims, namespace: tenant-a}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-claims, namespace: tenant-a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-claims}
subjects:
  - {kind: ServiceAccount, name: purser, namespace: purser-system}
