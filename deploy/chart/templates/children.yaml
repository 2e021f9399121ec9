{{- if .Values.children.enabled }}
{{- $agent := dict "chart" . "name" .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
{{ include "automaton.metadata" $agent }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "automaton.metadata" $agent }}
rules:
  - {apiGroups: [apps], resources: [statefulsets], verbs: [create, delete]}
  # A child's plan, and a pause or a stop for a pod that is not running.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [delete]}
  # A WebSocket is a `get`. From Kubernetes 1.35 on it needs `create` as well.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "automaton.metadata" $agent }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
{{- with .Values.children.quota }}
---
apiVersion: v1
kind: ResourceQuota
{{ include "automaton.metadata" $agent }}
spec:
  hard: {{ toJson . }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "automaton.metadata" (dict "chart" . "name" (print .Release.Name "-api-server")) }}
spec:
  podSelector:
    matchLabels: {{- include "automaton.labels" $agent | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to:
        {{- range .Values.children.apiServer.cidrs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      ports:
        {{- range .Values.children.apiServer.ports }}
        - port: {{ . }}
        {{- end }}
{{- end }}
{{- end }}
