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
  # A revocation denies the waiting CertificateSigningRequests of its class, and deletes those that are approved.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, delete]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [hypershift.openshift.io/*]
    verbs: [approve]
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
  # patch sets an annotation. Without it, a new bundle takes up to 2 minutes to reach a pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  # Without this rule, a revocation leaves open sessions on the API servers' pods.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kube-apiserver, control-plane-pki-operator]
    verbs: [get]
  # This is for pausedUntil.
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedcontrolplanes]
    verbs: [list]
  - apiGroups: [certificates.hypershift.openshift.io]
    resources: [certificatesigningrequestapprovals]
    verbs: [list]
  # The rest is for watchRequests.
  - apiGroups: [certificates.hypershift.openshift.io]
    resources: [certificaterevocationrequests]
    verbs: [list, watch]
  # Purser writes a status only where HyperShift's controller does not run.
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
