apiVersion: v2
name: purser
description: Revokes leaked Kubernetes client certificates, keeps pools of AWS accounts, and guards Hive ClusterDeployments
type: application
version: 0.1.0
kubeVersion: ">=1.28.0-0"
