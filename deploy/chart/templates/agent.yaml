{{- $agent := dict "chart" . "name" .Release.Name }}
{{- if not (regexMatch "^[a-z]([a-z0-9-]{0,50}[a-z0-9])?$" .Release.Name) }}
{{- fail "Name the release with at most 52 letters, digits and dashes, beginning with a letter." }}
{{- end }}
{{- include "automaton.statefulSet" $agent }}
---
# `automaton fleet` adds a key here for a pause or a stop that it could not deliver.
apiVersion: v1
kind: ConfigMap
{{ include "automaton.metadata" $agent }}
data:
  plan.json: {{ include "automaton.plan" . | toJson }}
  {{- if .Values.children.enabled }}
  child.json: {{ include "automaton.child" . | toJson }}
  {{- end }}
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
{{ include "automaton.metadata" $agent }}
data:
  {{- range $variable, $value := .Values.secrets }}
  {{ quote $variable }}: {{ b64enc $value | quote }}
  {{- end }}
{{- else if .Values.secrets }}
{{- fail "Give secrets or existingSecret, not both." }}
{{- end }}
