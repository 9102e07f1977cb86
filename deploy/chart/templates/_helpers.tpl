{{/* Names are fixed, since a cluster has room for one release: two agents would share each object. */}}
{{- define "corefit.labels" -}}
app.kubernetes.io/part-of: corefit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What every pod's spec has. Takes the chart's context, and the values of `scheduler` or `agent`. */}}
{{- define "corefit.pod" -}}
{{- $top := first . }}{{ $own := last . -}}
priorityClassName: {{ $own.priorityClassName | quote }}
nodeSelector: {{ merge (dict) (default (dict) $own.nodeSelector) (dict "kubernetes.io/os" "linux") | toJson }}
tolerations: {{ toJson $own.tolerations }}
enableServiceLinks: false
{{- with $top.Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. Takes the same. */}}
{{- define "corefit.container" -}}
{{- $top := first . }}{{ $own := last . }}{{ $image := $top.Values.image }}
{{- $repository := required "set image.repository to where you pushed the image; see docs/install.md" $image.repository -}}
image: {{ printf "%s:%s" $repository (default $top.Chart.AppVersion $image.tag) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson $own.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- /* Without it, a start that is slow on a starved node would be taken for a hang. */}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 10
  periodSeconds: 5
  failureThreshold: 120
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{/* A service account, bound to the ClusterRole and the Role of its name. Takes the context and that name. */}}
{{- define "corefit.account" -}}
{{- $top := first . }}{{ $name := last . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $top.Release.Namespace }}
  labels: {{- include "corefit.labels" $top | nindent 4 }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq . "Role" }}
  namespace: {{ quote $top.Release.Namespace }}
  {{- end }}
  labels: {{- include "corefit.labels" $top | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $top.Release.Namespace }}}
{{- end }}
{{- end }}
