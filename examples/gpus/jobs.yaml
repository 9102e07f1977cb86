# Sixteen GPUs in all: three small pods, and then three that need a whole NUMA node of GPUs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: embed}
spec:
  replicas: 1
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      containers:
      - name: app
        image: example.com/embed
        resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rank}
spec:
  replicas: 1
  selector: {matchLabels: {app: rank}}
  template:
    metadata: {labels: {app: rank}}
    spec:
      containers:
      - name: app
        image: example.com/rank
        resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tune}
spec:
  replicas: 1
  selector: {matchLabels: {app: tune}}
  template:
    metadata: {labels: {app: tune}}
    spec:
      containers:
      - name: app
        image: example.com/tune
        resources: {limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 3
  selector: {matchLabels: {app: train}}
  template:
    metadata: {labels: {app: train}}
    spec:
      containers:
      - name: app
        image: example.com/train
        resources: {limits: {cpu: 16, memory: 16Gi, nvidia.com/gpu: 4}}
