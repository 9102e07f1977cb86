# Whole CPUs with equal requests and limits: the kubelet pins these.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: shop}
spec:
  replicas: 6
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
        - name: gateway
          image: registry.example/gateway:1
          resources:
            limits: {cpu: 4, memory: 4Gi}
---
# Six CPUs are exactly one cache of this machine.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 8
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: registry.example/search:1
          resources:
            limits: {cpu: 6, memory: 16Gi}
---
# Never two on one node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: pricing, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: pricing}
  template:
    metadata:
      labels: {app: pricing}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: pricing}
      containers:
        - name: pricing
          image: registry.example/pricing:1
          resources:
            limits: {cpu: 12, memory: 24Gi}
---
# Wide enough that a node can have the CPUs, but not in one NUMA node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker, namespace: shop}
spec:
  replicas: 6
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
---
# These run in the shared pool.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example/web:1
          resources:
            requests: {cpu: 500m, memory: 512Mi}
