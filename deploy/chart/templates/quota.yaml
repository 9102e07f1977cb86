# GKE admits pods of these classes outside kube-system only where a quota names them. This one is
# too large to limit anything, so it does no harm on other clusters.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: corefit-critical-pods
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
