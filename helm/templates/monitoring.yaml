{{- $monitoring := .Values.monitoring }}
{{- $name := include "comity.name" $ }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "comity.metadata" (list $ "metrics") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: comity
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - { port: health, path: /metrics, interval: 15s }
{{- end }}
{{- if $monitoring.alerts }}
{{- /* The operator names each job after its Service. */}}
{{- $scope := printf "namespace=%q,job=\"%s" .Release.Namespace $name }}
{{- $rules := .Files.Get "alerts.yaml" | replace "WORKER" (print $scope "-worker\"") | replace "API_PODS" (print $scope "-api\"") }}
{{- $rules = replace "LATE_SECONDS" (toJson $monitoring.lateSeconds) $rules | fromYamlArray }}
{{- range $rules }}
  {{- /* A shadow that fails harms no one, so it wakes no one. */}}
  {{- $severity := $.Values.shadow | ternary "info" .labels.severity }}
  {{- $_ := set . "labels" (dict "severity" $severity "namespace" $.Release.Namespace "release" $.Release.Name) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "comity.metadata" (list $ "alerts") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: {{ $name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "comity.metadata" (list $ "dashboard") | nindent 2 }}
    {{- merge (dict "grafana_dashboard" "1") $monitoring.labels | toYaml | nindent 4 }}
data:
  comity.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
