# Two nodes with 12 CPUs free between them, and a pod that waits for 7 on one NUMA node.
apiVersion: v1
kind: List
items:
  - kind: Pod
    metadata:
      name: search-1
      ownerReferences: [{kind: ReplicaSet, name: search, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: main, resources: {limits: {cpu: 4, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: api-1
      ownerReferences: [{kind: ReplicaSet, name: api, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: main, resources: {limits: {cpu: 2, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: search-2
      ownerReferences: [{kind: ReplicaSet, name: search, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: main, resources: {limits: {cpu: 4, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: api-2
      ownerReferences: [{kind: ReplicaSet, name: api, controller: true}]
    spec:
      nodeName: node-2
      containers: [{name: main, resources: {limits: {cpu: 2, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: search-3
      ownerReferences: [{kind: ReplicaSet, name: search, controller: true}]
    spec:
      nodeName: node-2
      containers: [{name: main, resources: {limits: {cpu: 4, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: api-3
      ownerReferences: [{kind: ReplicaSet, name: api, controller: true}]
    spec:
      nodeName: node-2
      containers: [{name: main, resources: {limits: {cpu: 2, memory: 1Gi}}}]
  - kind: Pod
    metadata:
      name: trainer
      uid: 6f1c2b1e-5a47-4c0e-9d53-2f6a8e0b7c11
    spec:
      containers: [{name: main, resources: {limits: {cpu: 7, memory: 1Gi}}}]
