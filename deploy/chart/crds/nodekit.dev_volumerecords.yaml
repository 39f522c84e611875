---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: volumerecords.nodekit.dev
spec:
  group: nodekit.dev
  names:
    kind: VolumeRecord
    listKind: VolumeRecordList
    plural: volumerecords
    singular: volumerecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.operatorNamespace
      name: Operator
      priority: 1
      type: string
    - jsonPath: .spec.totals.volumes
      name: Volumes
      type: integer
    - jsonPath: .spec.totals.used
      name: Used
      type: integer
    - jsonPath: .spec.totals.held
      name: Held
      type: integer
    - jsonPath: .spec.totals.forgotten
      name: Forgotten
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VolumeRecord is the cluster's copy of what one node's storage agent remembers: which
          disks were used, are held or were force-wiped. It has no owner, so that it outlasts
          the Node and the namespace. Delete it only once that node's disks are gone for good.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VolumeRecordSpec is the record. Only the node's agent writes
              it.
            properties:
              nodeName:
                description: NodeName is the node whose agent keeps the record.
                type: string
              operatorNamespace:
                description: |-
                  OperatorNamespace is the namespace of the operator that runs the agent. A static
                  provisioner has no operator, and gives `static-` and a hash of its directory.
                pattern: ^[a-z0-9-]{1,63}$
                type: string
              record:
                description: Record is the record's JSON, compressed with gzip and
                  encoded in base64.
                type: string
              totals:
                description: Totals sums the record up for people and for DaemonJobs.
                properties:
                  forgotten:
                    description: Forgotten counts the disks that have no volume any
                      more, and may still hold data.
                    format: int32
                    type: integer
                  held:
                    description: Held counts the volumes that wait for an administrator's
                      decision.
                    format: int32
                    type: integer
                  used:
                    description: Used counts the volumes that have had a claim, and
                      are not yet cleaned or held.
                    format: int32
                    type: integer
                  volumes:
                    description: Volumes counts every volume.
                    format: int32
                    type: integer
                required:
                - forgotten
                - held
                - used
                - volumes
                type: object
            required:
            - nodeName
            - operatorNamespace
            - record
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
    subresources: {}
