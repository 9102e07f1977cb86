# One of everything that -f reads. The fuzzer changes it a value at a time.
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {kubernetes.io/hostname: a, zone: east, pool: fast, size: "8"}
spec:
  taints: [{key: spot, value: "yes", effect: PreferNoSchedule}]
status:
  capacity: {cpu: 8}
  allocatable: {cpu: 7, memory: 16Gi, pods: 110, hugepages-2Mi: 1Gi, example.com/gpu: 1}
  images: [{names: ["app:1"], sizeBytes: 900000000}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Pod
metadata:
  name: old
  uid: old
  labels: {app: old}
  ownerReferences: [{kind: ReplicaSet, name: old, controller: true}]
spec:
  nodeName: a
  priority: -1
  containers: [{name: main, resources: {limits: {cpu: 2, memory: 1Gi}}}]
status:
  phase: Running
  startTime: 2025-01-01T00:00:00Z
  containerStatuses: [{name: main, resources: {requests: {cpu: 2}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {corefit.dev/require: numa}
    spec:
      priorityClassName: high
      runtimeClassName: sandbox
      tolerations: [{key: spot, operator: Exists, tolerationSeconds: 5}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 10
              preference:
                matchExpressions: [{key: size, operator: Gt, values: ["4"]}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 5
              podAffinityTerm:
                topologyKey: zone
                labelSelector: {matchLabels: {app: web}}
      topologySpreadConstraints:
        - {maxSkew: 2, minDomains: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}
        - {maxSkew: 1, topologyKey: pool, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}
      initContainers:
        - {name: proxy, restartPolicy: Always, resources: {limits: {cpu: 0.5, memory: 64Mi}}}
      containers:
        - name: main
          image: app:1
          resources:
            limits: {cpu: 2, memory: 1Gi, hugepages-2Mi: 2Mi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  ordinals: {start: 1}
  template:
    spec:
      containers: [{name: db, ports: [{containerPort: 5432, hostPort: 5432}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: local, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: List
items:
  - kind: DaemonSet
    metadata: {name: logs}
    spec: {template: {spec: {resources: {limits: {cpu: 100m}}, containers: [{name: logs}]}}}
  - kind: CronJob
    metadata: {name: report}
    spec: {jobTemplate: {spec: {parallelism: 1, completions: 2, template: {spec: {containers: [{name: a}]}}}}}
  - {kind: PriorityClass, metadata: {name: high}, value: 1000}
  - {kind: RuntimeClass, metadata: {name: sandbox}, overhead: {podFixed: {cpu: 10m}}}
  - {kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container, defaultRequest: {cpu: 10m}}]}}
  - {kind: Service, metadata: {name: db}, spec: {selector: {app: web}}}
  - {kind: PodDisruptionBudget, metadata: {name: old}, spec: {minAvailable: 50%, selector: {matchLabels: {app: old}}}}
  - {kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
  - kind: PersistentVolume
    metadata: {name: disk}
    spec: {storageClassName: local, accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}, csi: {driver: d, volumeHandle: h}}
  - {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: d, nodeID: a, allocatable: {count: 2}}]}}
---
type: MODIFIED
object:
  kind: Node
  metadata: {name: b, labels: {zone: west}}
  status: {capacity: {cpu: 8, memory: 8Gi, pods: 10}}
