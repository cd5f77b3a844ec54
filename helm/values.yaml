# The CPU profile. For a GPU, add `-f values-gpu.yaml`. The chart creates no Secret.

image:
  repository: comity # Build the Dockerfile, and push it to a registry of your own.
  tag: "" # The default is the chart's appVersion. A `device` of cuda adds -cuda to it.
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  brokers: kafka:9092 # KEDA connects from its own namespace, so give it full host names.
  group: comity
  tls:
    enabled: false
    caSecret: "" # Holds ca.crt.
    clientSecret: "" # Holds tls.crt and tls.key, for mutual TLS.
  sasl:
    mechanism: "" # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    secret: "" # Holds username and password.

redis:
  secret: comity-redis # Holds url.
  cluster: false
  caSecret: "" # Holds ca.crt. Add ?ssl_ca_certs=/etc/comity/redis-ca/ca.crt to the URL.

topics:
  messages: messages
  create: true # Runs `comity topics` before each install and upgrade.
  partitions: 12
  replicas: 0 # 0 leaves it to the broker.
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# Decide on topics of its own, beside the live release.
shadow: false

# The policy's text, as from `--set-file policy=policy.toml`. The default ships in the image.
policy: ""

model:
  claim: "" # A PersistentVolumeClaim with model folders. The default model ships in the image.
  folder: current

# Other variables for every container, such as COMITY_FIELDS or OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# Secrets whose keys become variables, such as OTEL_EXPORTER_OTLP_HEADERS.
envSecrets: []
podAnnotations: {}
listenOn: 0.0.0.0 # "::" on a cluster with only IPv6.

worker:
  enabled: true
  replicas: 2 # Ignored with autoscaling.
  device: cpu
  commitSeconds: 1
  drainSeconds: 10 # The grace period is 20 seconds more.
  resources: # The model's threads follow the CPU limit.
    requests: { cpu: 2, memory: 1Gi }
    limits: { cpu: 2, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# Needs KEDA.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 12
  messagesPerSecond: 1000 # What one replica can do. Measure it on your nodes.
  backlogSeconds: 10 # How much work may wait for each replica before another is added.

api:
  enabled: false
  replicas: 2
  device: cpu
  secret: comity-api # Its keys become variables: COMITY_API_KEYS.
  resources:
    requests: { cpu: 1, memory: 1Gi }
    limits: { cpu: 1, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

console:
  enabled: false
  replicas: 2
  secret: comity-console # Likewise: COMITY_CONSOLE_TOKENS, or the two COMITY_CONSOLE_PROXY_*.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []

# Learns from moderators' verdicts, and replaces the model in `model.claim` if it is better.
retrain:
  enabled: false
  schedule: 0 3 * * 0
  evaluation: evaluation.jsonl # Labelled rows of your own, in `model.claim`.
  resources:
    requests: { cpu: 2, memory: 2Gi }
    limits: { cpu: 2, memory: 4Gi }
  nodeSelector: {}
  tolerations: []

monitoring:
  serviceMonitor: false # This and the alerts need the Prometheus Operator.
  alerts: false
  dashboard: false # A ConfigMap for Grafana's sidecar.
  labels: {} # For all three, if your Prometheus selects by label.
  lateSeconds: 60 # How old a decision may be before an alert calls it late.
