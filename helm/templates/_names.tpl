{{- define "comity.name" -}}
{{- $name := contains "comity" .Release.Name | ternary .Release.Name (print .Release.Name "-comity") }}
{{- /* A CronJob's name has at most 52 characters. */}}
{{- $name | trunc 44 | trimSuffix "-" }}
{{- end }}

{{/* These two take (list $ "component"). */}}
{{- define "comity.selector" -}}
app.kubernetes.io/name: comity
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "comity.metadata" -}}
{{- $ := first . -}}
name: {{ include "comity.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "comity.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}
