{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: corefit
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "corefit.labels" . | fromYaml) (default (dict) .Values.podMonitor.labels) | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/part-of: corefit}
  podMetricsEndpoints:
  - port: metrics
    honorLabels: true  # burst's namespace, pod and container are the workload's, not the agent's
    relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
