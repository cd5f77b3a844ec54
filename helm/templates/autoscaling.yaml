{{- if and .Values.worker.enabled .Values.autoscaling.enabled }}
{{- $scaling := .Values.autoscaling }}
{{- $kafka := .Values.kafka }}
{{- $name := print (include "comity.name" $) "-worker" }}
{{- $hasSecrets := or $kafka.sasl.mechanism $kafka.tls.caSecret $kafka.tls.clientSecret }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas is over autoscaling.maxReplicas" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "comity.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $name }} }
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Low lag does not say how many replicas are spare, so let them go one at a time.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
        # Every change is a rebalance.
        scaleUp:
          stabilizationWindowSeconds: 30
          policies: [{ type: Percent, value: 100, periodSeconds: 60 }]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $kafka.brokers }}
        consumerGroup: "{{ $kafka.group }}{{ if .Values.shadow }}.shadow{{ end }}"
        topic: {{ quote .Values.topics.messages }}
        offsetResetPolicy: earliest
        version: 2.1.0 # The oldest protocol that Kafka 4 speaks.
        # A replica that keeps up still shows what it has done since its last commit as lag.
        lagThreshold: {{ addf .Values.worker.commitSeconds $scaling.backlogSeconds | mulf $scaling.messagesPerSecond | ceil | int | quote }}
        {{- if $kafka.tls.enabled }}
        tls: enable
        {{- end }}
        {{- with $kafka.sasl.mechanism }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") . }}
        {{- end }}
      {{- if $hasSecrets }}
      authenticationRef: { name: {{ $name }} }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "comity.metadata" (list $ "worker") | nindent 2 }}
spec:
  secretTargetRef:
    {{- if $kafka.sasl.mechanism }}
    - { parameter: username, name: {{ quote $kafka.sasl.secret }}, key: username }
    - { parameter: password, name: {{ quote $kafka.sasl.secret }}, key: password }
    {{- end }}
    {{- with $kafka.tls.caSecret }}
    - { parameter: ca, name: {{ quote . }}, key: ca.crt }
    {{- end }}
    {{- with $kafka.tls.clientSecret }}
    - { parameter: cert, name: {{ quote . }}, key: tls.crt }
    - { parameter: key, name: {{ quote . }}, key: tls.key }
    {{- end }}
      {{- end }}
{{- end }}
