# Build the image with deploy/Dockerfile, and push it where your nodes can pull it.
image:
  repository: purser
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The server's config: clusters, discover, aws and access. The chart writes grpc, admission and metrics,
# and a key that you give in those wins. A cluster with no kubeconfig is the one that Purser runs in.
config: {}
# Secrets whose keys become files beside the config, such as kubeconfigs.
secrets: []
logLevel: info

# More than one needs postgres.
replicas: 1
postgres:
  # Such as postgres://purser@db/purser?sslmode=verify-full&sslrootcert=/etc/purser/db-ca.crt. Without it, the log is on the volume.
  url: ""
  # A Secret with the key password.
  passwordSecret: ""

# The API on TCP. Without it, use kubectl exec.
grpc:
  enabled: false
  port: 7443
  # A Secret with tls.crt and tls.key.
  tlsSecret: ""
  # A Secret whose ca.crt signs the callers' certificates.
  clientCASecret: ""
  # Take this cluster's tokens, if they were made for one of the audiences.
  tokenReview: false
  audiences: [purser]
  serviceType: ClusterIP

# The webhook for Hive's ClusterDeployments.
webhook:
  enabled: false
  port: 9443
  rules: hive-2026
  tlsSecret: ""
  # A Secret whose ca.crt signs the API server's client certificate. Without it, recorded actors are unverified.
  clientCASecret: ""
  # The CA of tlsSecret, in PEM; or else the annotation that has it injected, such as cert-manager.io/inject-ca-from.
  caBundle: ""
  annotations: {}
  # With Fail, no ClusterDeployment can change while Purser is down.
  failurePolicy: Fail

metrics:
  port: 9090
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  labels: {}

# A Secret whose signing.key signs the log: make the file with purser new-key. Without it, the key is made on the volume.
signingKeySecret: ""
# Each replica's volume, for the log or, with postgres, for its checkpoint alone. It outlives the release.
persistence:
  size: 10Gi
  storageClass: ""

rbac:
  # Give the rights that config needs in this cluster, and no others.
  create: true
  # The namespaces that claims' Secrets may be in, besides those of the claimants' grants.
  claimNamespaces: []
serviceAccount:
  # Such as the role for AWS.
  annotations: {}

env: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
# OpenShift assigns the ids itself: set these three to null there.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
