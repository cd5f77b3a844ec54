{{/*
A pod's spec, up to the end of its one container, which the caller may go on to add to.
It takes (list $ "component"), and gives each component only the Secrets and files that it uses.
*/}}
{{- define "comity.pod" -}}
{{- $ := first . }}
{{- $component := last . }}
{{- $values := $.Values }}
{{- $own := get $values $component }}
{{- $env := dict "COMITY_GROUP" $values.kafka.group "COMITY_MESSAGES_TOPIC" $values.topics.messages "COMITY_SHADOW" $values.shadow }}
{{- $secretEnv := dict }}
{{- $volumes := dict "tmp" (dict "emptyDir" dict) }}
{{- $mounts := list (dict "name" "tmp" "mountPath" "/tmp") }}
{{- $secretFiles := dict }}

{{- if ne $component "retrain" }}
  {{- $_ := merge $env (dict "COMITY_KAFKA" $values.kafka.brokers "COMITY_KAFKA_TLS" $values.kafka.tls.enabled) }}
  {{- with $values.kafka.tls.caSecret }}
    {{- $_ = set $secretFiles "kafka-ca" . }}
    {{- $_ = set $env "COMITY_KAFKA_CA_FILE" "/etc/comity/kafka-ca/ca.crt" }}
  {{- end }}
  {{- with $values.kafka.tls.clientSecret }}
    {{- $_ = set $secretFiles "kafka-client" . }}
    {{- $_ = set $env "COMITY_KAFKA_CERT_FILE" "/etc/comity/kafka-client/tls.crt" }}
    {{- $_ = set $env "COMITY_KAFKA_KEY_FILE" "/etc/comity/kafka-client/tls.key" }}
  {{- end }}
  {{- with $values.kafka.sasl.mechanism }}
    {{- $_ = set $env "COMITY_KAFKA_SASL_MECHANISM" . }}
    {{- $_ = set $secretEnv "COMITY_KAFKA_USERNAME" (dict "name" $values.kafka.sasl.secret "key" "username") }}
    {{- $_ = set $secretEnv "COMITY_KAFKA_PASSWORD" (dict "name" $values.kafka.sasl.secret "key" "password") }}
  {{- end }}
{{- end }}

{{- /* The topics job runs before the policy's ConfigMap exists. */}}
{{- if ne $component "topics" }}
  {{- $_ := set $secretEnv "COMITY_REDIS" (dict "name" $values.redis.secret "key" "url") }}
  {{- $_ = set $env "COMITY_REDIS_CLUSTER" $values.redis.cluster }}
  {{- with $values.redis.caSecret }}
    {{- $_ = set $secretFiles "redis-ca" . }}
  {{- end }}
  {{- if $values.policy }}
    {{- $_ = set $env "COMITY_POLICY" "/etc/comity/policy/policy.toml" }}
    {{- $_ = set $volumes "policy" (dict "configMap" (dict "name" (print (include "comity.name" $) "-policy"))) }}
    {{- $mounts = append $mounts (dict "name" "policy" "mountPath" "/etc/comity/policy" "readOnly" true) }}
  {{- end }}
{{- end }}

{{- if and $values.model.claim (has $component (list "worker" "api" "retrain")) }}
  {{- $_ := set $env "COMITY_MODEL" (print "/models/" $values.model.folder) }}
  {{- $_ = set $volumes "models" (dict "persistentVolumeClaim" (dict "claimName" $values.model.claim)) }}
  {{- $mounts = append $mounts (dict "name" "models" "mountPath" "/models" "readOnly" (ne $component "retrain")) }}
{{- end }}

{{- if has $component (list "worker" "api") }}
  {{- $_ := merge $env (dict "COMITY_DEVICE" $own.device "COMITY_HEALTH_HOST" $values.listenOn "COMITY_HEALTH_PORT" 9464) }}
{{- end }}
{{- if eq $component "worker" }}
  {{- $_ := merge $env (dict "COMITY_COMMIT_SECONDS" $own.commitSeconds "COMITY_DRAIN_SECONDS" $own.drainSeconds) }}
{{- end }}

{{- range $name, $secret := $secretFiles }}
  {{- $_ := set $volumes $name (dict "secret" (dict "secretName" $secret "defaultMode" 0440)) }}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/comity/" $name) "readOnly" true) }}
{{- end }}
{{- range $name, $_ := $values.env }}
  {{- if or (hasKey $env $name) (hasKey $secretEnv $name) }}
    {{- fail (printf "env.%s is set by the chart: use its own value in values.yaml" $name) }}
  {{- end }}
{{- end -}}

automountServiceAccountToken: false
# A Service named comity-api would otherwise set COMITY_API_PORT to a URL.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
volumes:
  {{- range $name, $source := $volumes }}
  - {{ set $source "name" $name | toJson }}
  {{- end }}
containers:
  - name: {{ $component }}
    image: "{{ $values.image.repository }}:{{ $values.image.tag | default $.Chart.AppVersion }}{{ if eq (toString $own.device) "cuda" }}-cuda{{ end }}"
    imagePullPolicy: {{ $values.image.pullPolicy }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: { drop: [ALL] }
    resources: {{ toJson $own.resources }}
    volumeMounts:
      {{- range $mounts }}
      - {{ toJson . }}
      {{- end }}
    {{- with append $values.envSecrets $own.secret | compact }}
    envFrom:
      {{- range . }}
      - secretRef: { name: {{ quote . }} }
      {{- end }}
    {{- end }}
    env:
      {{- range $name, $value := merge $env $values.env }}
      {{- /* toString would write a million as 1e+06. */}}
      - { name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }} }
      {{- end }}
      {{- range $name, $key := $secretEnv }}
      - { name: {{ $name }}, valueFrom: { secretKeyRef: {{ toJson $key }} } }
      {{- end }}
    command: [comity]
{{- end }}
