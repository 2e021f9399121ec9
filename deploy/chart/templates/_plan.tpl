{{/* What `automaton supervise` reads from plan.json. */}}

{{- define "automaton.podSettings" -}}
shop.host: {{ quote .Values.shop.host }}
shop.port: {{ .Values.shop.port }}
sandbox.memory_mb: {{ .Values.sandboxMemoryMb }}
{{- end }}

{{- define "automaton.plan" -}}
{{- $plan := dict "defaults" (include "automaton.podSettings" . | fromYaml) "settings" .Values.settings }}
{{- if .Values.agent.create }}
{{- $init := dict "name" .Release.Name }}
{{- $_ := required "Set agent.genesis to the agent's purpose or job." .Values.agent.genesis }}
{{- range $option, $value := omit .Values.agent "create" }}
{{- if not (has (toJson $value) (list "\"\"" "false")) }}
{{- $_ := set $init (kebabcase $option) $value }}
{{- end }}
{{- end }}
{{- $_ := set $plan "init" $init }}
{{- end }}
{{- toJson $plan }}
{{- end }}
