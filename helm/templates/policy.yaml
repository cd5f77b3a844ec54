{{- if .Values.policy }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "comity.metadata" (list $ "policy") | nindent 2 }}
data:
  policy.toml: {{ quote .Values.policy }}
{{- end }}
