{{- $agent := dict "chart" . "name" .Release.Name -}}
apiVersion: v1
kind: Service
{{ include "automaton.metadata" $agent }}
spec:
  type: {{ .Values.shop.serviceType }}
  selector: {{- include "automaton.labels" $agent | nindent 4 }}
  ports:
    - {name: shop, port: {{ .Values.shop.port }}, targetPort: shop}
---
# Gives every pod of the family a name in the cluster's DNS.
apiVersion: v1
kind: Service
{{ include "automaton.metadata" (dict "chart" . "name" (print .Release.Name "-family")) }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: automaton
    app.kubernetes.io/part-of: {{ quote .Release.Name }}
  ports:
    - {name: shop, port: {{ .Values.shop.port }}, targetPort: shop}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "automaton.metadata" $agent }}
spec:
  podSelector: &family
    matchLabels:
      app.kubernetes.io/name: automaton
      app.kubernetes.io/part-of: {{ quote .Release.Name }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: shop}]
      {{- with .Values.networkPolicy.shopFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: shop}]
      from: [{podSelector: *family}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
    - ports: [{port: shop}]
      to: [{podSelector: *family}]
    {{- range .Values.networkPolicy.moreEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
