{{/* What `automaton supervise` reads from plan.json. */}}

{{- define "automaton.plan" -}}
{{- $defaults := dict "shop" (pick .Values.shop "host" "port") "sandbox.memory_mb" .Values.sandboxMemoryMb }}
{{- if .Values.children.enabled }}
{{- $_ := set $defaults "lineage.host" "kubernetes" }}
{{- end }}
{{- $plan := dict "defaults" $defaults "settings" .Values.settings }}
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

{{/* The objects of one child. The runtime puts its id in the place of CHILD-ID. */}}
{{- define "automaton.child" -}}
{{- $child := dict "chart" . "name" "CHILD-ID" }}
{{- $plan := dict "await_start" true "defaults" (dict "shop" (pick .Values.shop "host" "port")) }}
{{- $configMap := dict "apiVersion" "v1" "kind" "ConfigMap" "data" (dict "plan.json" (toJson $plan)) }}
{{- $_ := merge $configMap (include "automaton.metadata" $child | fromYaml) }}
{{- list $configMap (include "automaton.statefulSet" $child | fromYaml) | toJson }}
{{- end }}
