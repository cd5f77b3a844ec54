{{- if .Values.retrain.enabled }}
{{- $_ := required "retrain needs model.claim, a volume to write the model to" .Values.model.claim }}
{{- $this := list $ "retrain" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "comity.metadata" $this | nindent 2 }}
spec:
  schedule: {{ quote .Values.retrain.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 21600 # Or one run that hangs would forbid all later ones.
      template:
        metadata:
          labels:
            {{- include "comity.selector" $this | nindent 12 }}
          annotations: {{ toJson .Values.podAnnotations }}
        spec:
          restartPolicy: Never
          {{- include "comity.pod" $this | nindent 10 }}
              args: [model, retrain, --evaluation, {{ print "/models/" .Values.retrain.evaluation | quote }}]
{{- end }}
