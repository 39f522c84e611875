---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodecfg
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - apps
  resourceNames:
  - kube-proxy
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - nodekit.dev
  resources:
  - maintenances
  verbs:
  - list
  - watch
- apiGroups:
  - nodekit.dev
  resources:
  - maintenances/status
  - nodeconfigs/status
  verbs:
  - update
- apiGroups:
  - nodekit.dev
  resources:
  - maintenancestates
  verbs:
  - create
  - delete
  - list
  - update
  - watch
- apiGroups:
  - nodekit.dev
  resources:
  - nodeconfigs
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - nodekit.dev
  resources:
  - nodeconfigstates
  verbs:
  - create
  - delete
  - list
  - patch
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodecfg-agent
rules:
- apiGroups:
  - ""
  resources:
  - nodes/configz
  - nodes/healthz
  verbs:
  - get
- apiGroups:
  - nodekit.dev
  resources:
  - maintenancestates
  - nodeconfigstates
  verbs:
  - list
  - watch
- apiGroups:
  - nodekit.dev
  resources:
  - maintenancestates/status
  - nodeconfigstates/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodecfg
  namespace: system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - nodeconfigs.nodekit.dev
  resources:
  - leases
  verbs:
  - get
  - update
