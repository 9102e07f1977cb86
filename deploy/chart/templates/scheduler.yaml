{{- if .Values.scheduler.enabled }}
{{- $scheduler := .Values.scheduler }}
{{- $kind := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- $config := merge $kind (default (dict) $scheduler.config) | toYaml }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: corefit-scheduler
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
data:
  scheduler.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corefit-scheduler
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: corefit-scheduler}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: corefit-scheduler
        {{- include "corefit.labels" . | nindent 8 }}
      # The scheduler reads its configuration once, so a change must replace the pods.
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) (default (dict) $scheduler.podAnnotations) | toJson }}
    spec:
      {{- include "corefit.pod" (list . $scheduler) | nindent 6 }}
      serviceAccountName: corefit-scheduler
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: corefit-scheduler}
      containers:
      - name: scheduler
        {{- include "corefit.container" (list . $scheduler) | nindent 8 }}
        args:
        - scheduler
        - --config=/etc/corefit/scheduler.yaml
        - --namespace={{ .Release.Namespace }}
        - --listen=:10260
        {{- if $scheduler.legacyVolumeLimits }}
        - --legacy-volume-limits
        {{- end }}
        ports: [{name: metrics, containerPort: 10260}]
        volumeMounts:
        - {name: config, mountPath: /etc/corefit, readOnly: true}
        - {name: tmp, mountPath: /tmp}  # an extender's client key passes through a file
      volumes:
      - {name: config, configMap: {name: corefit-scheduler}}
      - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: corefit-scheduler
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: corefit-scheduler}
{{- end }}
