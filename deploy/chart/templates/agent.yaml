{{- $agent := .Values.agent }}{{ $kubelet := $agent.kubelet }}
{{- $opened := ternary (list "pod-resources" "device-plugins") (list) (eq (toString $agent.devices) "true") }}
{{- /* The device manager ignores --root-dir, so its folder may need a mount of its own. */}}
{{- $apart := and $opened (ne (clean $kubelet.rootDir) "/var/lib/kubelet") -}}
# The agent follows this file, so a change replaces no pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: corefit-agent
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
data:
  agent.yaml: | {{- pick $agent "burst" "cachefit" | toYaml | nindent 4 }}
{{- range $mode := ternary (list "observe" "manage") (list "observe") $agent.manage }}
{{- $manages := eq $mode "manage" }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: corefit-agent-{{ $mode }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "corefit.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: corefit-agent, app.kubernetes.io/component: {{ $mode }}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ ternary 1 "10%" $manages }}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: corefit-agent
        app.kubernetes.io/component: {{ $mode }}
        {{- include "corefit.labels" $ | nindent 8 }}
      annotations: {{ toJson $agent.podAnnotations }}
    spec:
      {{- include "corefit.pod" (list $ $agent) | nindent 6 }}
      serviceAccountName: corefit-agent
      # Root, with no capabilities: only their owner may read the checkpoints or write a cgroup.
      securityContext: {runAsUser: 0, runAsGroup: 0, seLinuxOptions: {{ toJson $agent.seLinuxOptions }}}
      {{- if $agent.manage }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: corefit.dev/mode, operator: {{ ternary "In" "NotIn" $manages }}, values: [manage]}
      {{- end }}
      containers:
      - name: agent
        {{- include "corefit.container" (list $ $agent) | nindent 8 }}
        args:
        - agent
        - --node-name=$(NODE_NAME)
        - --mode={{ $mode }}
        - --root=/host
        - --config=/etc/corefit/agent.yaml
        - --namespace={{ $.Release.Namespace }}
        - --dialect={{ $agent.dialect }}
        {{- range $agent.schedulerNames }}
        - {{ print "--scheduler-name=" . | quote }}
        {{- else }}
        {{- range (default (dict) $.Values.scheduler.config).profiles }}
        - {{ print "--scheduler-name=" (.schedulerName | default "corefit") | quote }}
        {{- end }}
        {{- end }}
        - --listen=:9102
        env:
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        ports: [{name: metrics, containerPort: 9102}]
        # Never the node's whole /: read-only does not stop a connection to the runtime's socket,
        # nor, on older runtimes, a write to anything mounted further down.
        volumeMounts:
        - {name: config, mountPath: /etc/corefit, readOnly: true}
        - {name: devices, mountPath: /host/sys/devices, readOnly: true}
        - name: cgroups
          mountPath: /host/sys/fs/cgroup
          {{- if not (or $manages $agent.burst) }}
          readOnly: true
          recursiveReadOnly: IfPossible
          {{- end }}
        - {name: proc, mountPath: /host/proc, readOnly: true}
        - {name: mask, mountPath: /host/proc/sys, readOnly: true}  # binfmt_misc is mounted in it
        - name: kubelet
          mountPath: {{ print "/host" $kubelet.rootDir | quote }}
          readOnly: true
          mountPropagation: HostToContainer  # or we would keep gone pods' volumes mounted
        {{- range $kubelet.masked }}
        {{- if not (has . $opened) }}
        - {name: mask, mountPath: {{ print "/host" $kubelet.rootDir "/" . | quote }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- if $apart }}
        - {name: device-plugins, mountPath: /host/var/lib/kubelet/device-plugins, readOnly: true}
        {{- end }}
        {{- range $index, $path := $kubelet.configPaths }}
        - {name: kubelet-config-{{ $index }}, mountPath: {{ print "/host" $path | quote }}, readOnly: true}
        {{- end }}
        {{- if $manages }}
        - {name: nri, mountPath: /host/var/run/nri, readOnly: true}
        {{- end }}
      volumes:
      - {name: config, configMap: {name: corefit-agent}}
      - {name: mask, emptyDir: {}}
      - {name: devices, hostPath: {path: /sys/devices, type: Directory}}
      - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
      - {name: proc, hostPath: {path: /proc, type: Directory}}
      - {name: kubelet, hostPath: {path: {{ quote $kubelet.rootDir }}, type: Directory}}
      {{- if $apart }}
      - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
      {{- end }}
      {{- range $index, $path := $kubelet.configPaths }}
      - {name: kubelet-config-{{ $index }}, hostPath: {path: {{ quote $path }}}}
      {{- end }}
      {{- if $manages }}
      # The folder, since the runtime makes a new socket each time it starts.
      - {name: nri, hostPath: {path: /var/run/nri, type: DirectoryOrCreate}}
      {{- end }}
{{- end }}
