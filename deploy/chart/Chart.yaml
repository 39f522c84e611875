apiVersion: v2
name: nodekit
description: Looks after Kubernetes nodes and their local disks, from joining to termination
type: application
version: 0.1.0
appVersion: dev
# The CRDs use selectable fields and validation ratcheting.
kubeVersion: ">=1.31.0-0"
