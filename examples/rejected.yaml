# Three pods of 30 CPUs. A node of pools.yaml has 94 to give, but one NUMA node has at most 48.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker, namespace: shop}
spec:
  replicas: 3
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: ranker
          image: registry.example/ranker:1
          resources:
            limits: {cpu: 30, memory: 64Gi}
