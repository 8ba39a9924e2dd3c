# Build the image with deploy/Dockerfile, and push it where your nodes can pull it.
image:
  repository: purser
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The server's config: clusters, discover, aws, access, approvals, notifications and audit. The chart writes grpc,
# console, admission and metrics, and keys that you set there override the chart's. A cluster with no kubeconfig is the
# one that Purser runs in.
config: {}
# Secrets whose keys become files beside the config, such as kubeconfigs.
secrets: []
logLevel: info

# More than one replica requires postgres.
replicas: 1
postgres:
  # For example, postgres://purser@db/purser?sslmode=verify-full&sslrootcert=/etc/purser/db-ca.crt
  # If empty, the event log is stored on the volume.
  url: ""
  # A Secret with the database password under the key "password".
  passwordSecret: ""

# The API on TCP. Without it, use kubectl exec.
grpc:
  enabled: false
  port: 7443
  # A Secret with tls.crt and tls.key.
  tlsSecret: ""
  # A Secret whose ca.crt signs the callers' certificates.
  clientCASecret: ""
  # Accept this cluster's tokens, if they were issued for one of the audiences.
  tokenReview: false
  audiences: [purser]
  # Accept an OIDC issuer's ID tokens, such as {issuer: https://login.example.com, clientID: purser}.
  # It takes all keys of the config's grpc.oidc.
  oidc: {}
  serviceType: ClusterIP

# The team's console. It needs grpc.enabled and grpc.oidc.
console:
  enabled: false
  port: 8443
  # The address that people open, such as https://purser.example.com. A proxy must keep the header Host.
  publicURL: ""
  # A Secret with tls.crt and tls.key.
  tlsSecret: ""
  # The console's OIDC client. If empty, it is grpc.oidc.clientID.
  clientID: ""
  # A Secret with that client's secret under the key "client-secret". Leave it empty for a public client.
  oidcSecret: ""
  serviceType: ClusterIP
  servicePort: 443

# The webhook for Hive's ClusterDeployments.
webhook:
  enabled: false
  port: 9443
  rules: hive-2026
  tlsSecret: ""
  # A Secret whose ca.crt signs the API server's client certificate. Without it, recorded actors are unverified.
  clientCASecret: ""
  # The CA of tlsSecret, in PEM. Or set an annotation that injects the CA, such as cert-manager.io/inject-ca-from.
  caBundle: ""
  annotations: {}
  # record only warns, and enforce denies. If empty, a new install records, and an upgrade keeps its mode.
  mode: ""
  # With Fail, no ClusterDeployment can change while Purser is down. If empty, it is Ignore for record and Fail for
  # enforce, and an upgrade that keeps its mode keeps its policy.
  failurePolicy: ""

metrics:
  port: 9090
  # serviceMonitor and alerts need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  labels: {}

# A Secret whose signing.key signs the event log. Create the file with purser new-key.
# If empty, Purser creates the key on the volume.
signingKeySecret: ""
# Each replica's volume. It holds the event log or, with postgres, only the checkpoint, and outlives the release.
persistence:
  size: 10Gi
  storageClass: ""

rbac:
  # Grant only the permissions that config needs in this cluster.
  create: true
  # The namespaces that claims' Secrets may be in, besides those of the claimants' grants.
  claimNamespaces: []
serviceAccount:
  # For example, the IAM role for AWS.
  annotations: {}

env: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
# On OpenShift, which assigns the ids itself, set these three to null.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
