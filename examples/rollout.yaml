# A full node, and a change of the pods on it that allows no downtime.
apiVersion: v1
kind: Node
metadata: {name: worker-1}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-x7k2p
  labels: {app: api}
spec:
  nodeName: worker-1
  containers:
    - name: api
      image: api:1
      resources:
        limits: {cpu: 10, memory: 8Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 1
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: api:2
          resources:
            limits: {cpu: 12, memory: 8Gi}
