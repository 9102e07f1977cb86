# Two training jobs, each of which is useless in part.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: large}
spec: {minMember: 5}
---
apiVersion: batch/v1
kind: Job
metadata: {name: large}
spec:
  parallelism: 5
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: large}
    spec:
      schedulerName: corefit
      containers: [{name: worker, resources: {limits: {cpu: 6, memory: 4Gi}}}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: small}
spec: {minMember: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: small}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: small}
    spec:
      schedulerName: corefit
      containers: [{name: worker, resources: {limits: {cpu: 6, memory: 4Gi}}}]
