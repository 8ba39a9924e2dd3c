# Sends Hive's ClusterDeployments to Purser too. It goes with admission.mode: record, beside Hive's own webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: purser-clusterdeployments
webhooks:
  - name: clusterdeployments.admission.purser
    clientConfig:
      # Outside the cluster, give a url with this path instead.
      service: {namespace: purser-system, name: purser-webhook, port: 9443, path: /apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators}
      # The CA of admission.certFile, in base64.
      caBundle: ""
    rules:
      - apiGroups: [hive.openshift.io]
        apiVersions: [v1]
        resources: [clusterdeployments]
        operations: [CREATE, UPDATE, DELETE]
    admissionReviewVersions: [v1, v1beta1]
    # Purser records its answers, except to dry runs.
    sideEffects: NoneOnDryRun
    # While Purser is down, changes go through unrecorded. With admission.mode: enforce, set Fail.
    failurePolicy: Ignore
    timeoutSeconds: 3
---
# admission.certFile must be for purser-webhook.purser-system.svc. With a url above, leave this out.
apiVersion: v1
kind: Service
metadata: {name: purser-webhook, namespace: purser-system}
spec:
  # The label of the pods that run purser serve.
  selector: {app.kubernetes.io/name: purser}
  # targetPort is the port of admission.address.
  ports: [{name: webhook, port: 9443, targetPort: 9443}]
