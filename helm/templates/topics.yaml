{{- if .Values.topics.create }}
{{- $this := list $ "topics" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "comity.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels:
        {{- include "comity.selector" $this | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      {{- include "comity.pod" $this | nindent 6 }}
          args:
            - topics
            - --partitions={{ int .Values.topics.partitions }}
            {{- with .Values.topics.replicas }}
            - --replicas={{ int . }}
            {{- end }}
{{- end }}
