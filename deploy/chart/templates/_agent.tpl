{{/* The agent and its children are made from the same parts. Each takes `chart` and `name`. */}}

{{- define "automaton.labels" -}}
app.kubernetes.io/name: automaton
app.kubernetes.io/instance: {{ quote .name }}
app.kubernetes.io/part-of: {{ quote .chart.Release.Name }}
{{- end }}

{{- define "automaton.metadata" -}}
metadata:
  name: {{ quote .name }}
  namespace: {{ quote .chart.Release.Namespace }}
  labels: {{- include "automaton.labels" . | nindent 4 }}
{{- end }}

{{- define "automaton.statefulSet" -}}
{{- $values := .chart.Values }}
{{- $release := .chart.Release.Name }}
{{- $secret := $values.existingSecret | default $release | quote }}
{{- $isRoot := eq .name $release }}
{{- $isHost := and $isRoot $values.children.enabled -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "automaton.metadata" . }}
spec:
  replicas: 1
  serviceName: {{ $release }}-family
  # Otherwise a pod that is not ready could never be replaced by a mended one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "automaton.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "automaton.labels" . | nindent 8 }}
      {{- if $isRoot }}
      annotations:
        checksum/configuration: {{ list (include "automaton.plan" .chart) $values.secrets | toJson | sha256sum }}
      {{- end }}
    spec:
      automountServiceAccountToken: {{ $isHost }}
      {{- if $isHost }}
      serviceAccountName: {{ quote $release }}
      {{- end }}
      # A Service named `automaton` would add variables that look like the runtime's own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each start would open the keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        {{- with $values.seccompProfile }}
        seccompProfile: {{ toJson . }}
        {{- end }}
      {{- range $key := list "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ required "Set image.repository to where you pushed the image." $values.image.repository }}:{{ $values.image.tag | default .chart.Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: [supervise, --plan, /etc/automaton, --probe-host, $(POD_IP), --probe-port, "8401"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # A second replica would have a second volume, and so a second wallet and budget.
            - name: POD_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
          {{- if $isRoot }}
          envFrom:
            - secretRef: {name: {{ $secret }}}
          {{- else if $values.agent.encrypt }}
            - name: AUTOMATON_PASSPHRASE
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: AUTOMATON_PASSPHRASE}}
          {{- end }}
          ports:
            - {name: shop, containerPort: {{ $values.shop.port }}}
            - {name: probes, containerPort: 8401}
          readinessProbe:
            httpGet: {path: /ready, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /live, port: probes}
            periodSeconds: 60
            timeoutSeconds: 10
            failureThreshold: 5
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: plan, mountPath: /etc/automaton, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: plan, configMap: {name: {{ quote .name }}}}
  # Kubernetes keeps this claim when the StatefulSet goes, so an uninstall loses no key.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [{{ $values.storage.accessMode }}]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $values.storage.size }}}}
{{- end }}
