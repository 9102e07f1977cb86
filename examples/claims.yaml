# One node with four GPUs, two on each NUMA node, and three pinned pods that claim them.
apiVersion: v1
kind: Node
metadata: {name: gpu-node}
status:
  capacity: {cpu: "32", memory: 128Gi, pods: "110"}
  allocatable: {cpu: "30", memory: 120Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
  - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-node-gpus}
spec:
  driver: gpu.example.com
  nodeName: gpu-node
  pool: {name: gpu-node, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {resource.kubernetes.io/numaNode: {int: 0}}
    capacity: {memory: {value: 40Gi}}
  - name: gpu-1
    attributes: {resource.kubernetes.io/numaNode: {int: 0}}
    capacity: {memory: {value: 40Gi}}
  - name: gpu-2
    attributes: {resource.kubernetes.io/numaNode: {int: 1}}
    capacity: {memory: {value: 80Gi}}
  - name: gpu-3
    attributes: {resource.kubernetes.io/numaNode: {int: 1}}
    capacity: {memory: {value: 80Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          selectors:
          - cel:
              expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("64Gi"))
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: train}
spec:
  replicas: 3
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      resourceClaims:
      - {name: gpu, resourceClaimTemplateName: large-gpu}
      containers:
      - name: train
        image: example.com/train
        resources:
          limits: {cpu: "4", memory: 16Gi}
          claims: [{name: gpu}]
