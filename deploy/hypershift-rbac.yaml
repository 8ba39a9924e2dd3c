# The minimal permissions that Purser needs on a HyperShift management cluster, with
# delegated signing, discover and watchRequests.
apiVersion: v1
kind: Namespace
metadata: {name: purser-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: purser, namespace: purser-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-namespaces}
rules:
  # list and watch are for discover.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-namespaces}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-namespaces}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-control-planes}
rules:
  # create and delete are for probes. update sets the annotation that asks for a new certificate.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # For managed signing, or for replicas that have agents, add create.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Without this rule, a revocation leaves open sessions on the API servers' pods.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kube-apiserver]
    verbs: [get]
  # The rest is for watchRequests.
  - apiGroups: [certificates.hypershift.openshift.io]
    resources: [certificaterevocationrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.hypershift.openshift.io]
    resources: [certificaterevocationrequests/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# This grants access to the Secrets of every namespace. To narrow it, put a RoleBinding
# to the same ClusterRole into each control plane's namespace instead.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-control-planes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-control-planes}
subjects: [{kind: ServiceAccount, name: purser, namespace: purser-system}]
