{{- range $role := list "cache" "compile" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kiln.name" $ }}{{ if eq $role "compile" }}-compile{{ end }}
  labels: {{- include "kiln.labels" $ | nindent 4 }}
spec:
  internalTrafficPolicy: {{ ternary "Local" "Cluster" (eq $role "cache") }}
  selector:
    {{- include "kiln.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  ports:
    - { name: api, port: 7070, targetPort: grpc }
    - { name: monitoring, port: 7071, targetPort: http }
    {{- range include "kiln.toolCaches" $ | fromJsonArray }}
    - { name: {{ .name }}, port: {{ .port }}, targetPort: {{ .name }} }
    {{- end }}
{{- end }}
