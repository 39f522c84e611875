package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"nodekit.dev/nodekit/internal/testapi"
)

const staticAccount = "static"

// staticManifests has the rights that the replaced provisioner's chart grants, which are fewer than nodekit's.
const staticManifests = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: static}
provisioner: kubernetes.io/no-provisioner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: static}
rules:
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [watch, create, update, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: static}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: static}
subjects: [{kind: ServiceAccount, namespace: nodekit, name: static}]
`

// staticClasses makes a volume of each disk that addDisk shows the agent.
const staticClasses = `static: {hostDir: /dev, mountDir: /dev, volumeMode: Block, namePattern: "loop*"}`

func (c *cluster) staticConfig() string { return filepath.Join(c.dir, "static-config") }

func (c *cluster) installStatic() error {
	return errors.Join(
		testapi.Create(c.api, namespace, []byte(staticManifests)),
		os.Mkdir(c.staticConfig(), 0o755), os.WriteFile(filepath.Join(c.staticConfig(), "storageClassMap"), []byte(staticClasses), 0o600))
}

// newStaticAgent adds a node that has as many disks as the others and a real static provisioner, and returns once that is quiet.
func (c *cluster) newStaticAgent(ctx context.Context, name string) (*agent, error) {
	if _, err := c.addBareNode(ctx, name, name); err != nil {
		return nil, err
	}
	a, err := c.startDiskmaker(name, staticAccount, nodeVolumes, []string{"-config-dir=" + c.staticConfig()}, []string{"MY_NODE_NAME=" + name})
	if err != nil {
		return nil, err
	}
	if err := a.awaitVolumes(ctx, nodeVolumes); err != nil {
		return nil, err
	}
	return a, c.settle(ctx, a.program)
}
