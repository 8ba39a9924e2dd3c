# For clusters that lack HyperShift's CRD for this kind. Do not apply it over HyperShift's CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certificaterevocationrequests.certificates.hypershift.openshift.io
spec:
  group: certificates.hypershift.openshift.io
  scope: Namespaced
  names:
    kind: CertificateRevocationRequest
    plural: certificaterevocationrequests
    shortNames: [crr, crrs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Class, type: string, jsonPath: .spec.signerClass}
        - {name: Revoked, type: string, jsonPath: '.status.conditions[?(@.type=="PreviousCertificatesRevoked")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="PreviousCertificatesRevoked")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks Purser to revoke every certificate of a signer class. Deleting it does not stop that.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [signerClass]
              properties:
                signerClass:
                  description: A class of the cluster whose signers this namespace holds.
                  type: string
                  minLength: 1
                  maxLength: 63
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: "it cannot change: make another request"}
            status:
              type: object
              properties:
                revocationTimestamp:
                  description: When the signers to revoke were fixed.
                  type: string
                  format: date-time
                previousSigner:
                  description: The Secret with a certificate of the old signer, by which Purser tests that it is refused.
                  type: object
                  properties:
                    name: {type: string}
                conditions:
                  description: The revocation is proven once PreviousCertificatesRevoked is True.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
