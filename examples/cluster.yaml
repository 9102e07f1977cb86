# A small cluster as kubectl would list it, cut down to what matters. `web` and `api` are pending.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: busy}
    status:
      allocatable: {cpu: 7, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata: {name: cordoned}
    spec: {unschedulable: true}
    status:
      allocatable: {cpu: 7, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata: {name: idle}
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Pod
    metadata: {name: batch}
    spec:
      nodeName: busy
      priority: -1
      containers:
        - name: batch
          resources:
            requests: {cpu: 2500m, memory: 1Gi}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec:
      containers:
        - name: web
          resources:
            requests: {cpu: 5, memory: 1Gi}
  - apiVersion: v1
    kind: Pod
    metadata: {name: api}
    spec:
      containers:
        - name: api
          resources:
            requests: {cpu: 1, memory: 1Gi}
