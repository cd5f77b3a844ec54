{{- /* A Deployment, a Service and a disruption budget for each long-running component. */}}
{{- range $component := list "worker" "api" "console" }}
{{- $own := get $.Values $component }}
{{- if $own.enabled }}
{{- $this := list $ $component }}
{{- $isWorker := eq $component "worker" }}
{{- $isConsole := eq $component "console" }}
{{- $live := $isConsole | ternary "{ port: http, path: /healthz }" "{ port: health, path: /livez }" }}
{{- $ready := $isConsole | ternary $live "{ port: health, path: /readyz }" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "comity.metadata" $this | nindent 2 }}
spec:
  {{- if not (and $isWorker $.Values.autoscaling.enabled) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    {{- if eq (toString $own.device) "cuda" }}
    # There may be no spare GPU for a new pod until an old one has gone.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
    {{- else }}
    rollingUpdate: { maxSurge: 25%, maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "comity.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "comity.selector" $this | nindent 8 }}
      annotations:
        {{- /* The policy is read at start, so a new one must replace the pods. */}}
        {{- merge (dict "checksum/policy" (sha256sum $.Values.policy)) $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ addf ($own.drainSeconds | default 10) 20 | ceil }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "comity.selector" $this | nindent 14 }}
        {{- end }}
      {{- include "comity.pod" $this | nindent 6 }}
          {{- if $isWorker }}
          args: [worker]
          {{- else }}
          args: [{{ $component }}, --host, {{ quote $.Values.listenOn }}, --port, "8080"]
          lifecycle:
            preStop: { sleep: { seconds: 5 } } # Until no proxy sends it new requests.
          {{- end }}
          ports:
            {{- if not $isWorker }}
            - { name: http, containerPort: 8080 }
            {{- end }}
            {{- if not $isConsole }}
            - { name: health, containerPort: 9464 }
            {{- end }}
          startupProbe:
            httpGet: {{ $ready }}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {{ $ready }}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {{ $live }}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  {{- include "comity.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "comity.selector" $this | nindent 4 }}
  {{- if $isWorker }}
  clusterIP: None
  {{- end }}
  ports:
    {{- if not $isWorker }}
    - { name: http, port: 80, targetPort: http }
    {{- end }}
    {{- if not $isConsole }}
    - { name: health, port: 9464, targetPort: health }
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "comity.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "comity.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
