# A replicated store with zonal disks, and the query servers in front of it.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store, namespace: db}
spec:
  replicas: 3
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: store}}
      containers:
        - name: store
          image: example.com/store
          resources: {limits: {cpu: 8, memory: 48Gi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: query, namespace: db}
spec:
  replicas: 6
  selector: {matchLabels: {app: query}}
  template:
    metadata: {labels: {app: query}}
    spec:
      containers:
        - name: query
          image: example.com/query
          resources: {limits: {cpu: 9, memory: 16Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: query, namespace: db}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: query}}
