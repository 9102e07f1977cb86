# Whole CPUs and equal requests and limits pin these pods. The annotation keeps each on one cache.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
      annotations:
        corefit.dev/require: l3
    spec:
      schedulerName: corefit
      containers:
        - name: cache
          image: registry.example/cache:1
          resources:
            limits: {cpu: 4, memory: 4Gi}
