# The GPU profile: one NVIDIA GPU for each worker, and the image's -cuda tag.

worker:
  replicas: 1
  device: cuda # Unlike auto, this refuses to fall back to the CPU.
  resources: # Parsing and tokenising still need cores.
    requests: { cpu: 4, memory: 4Gi }
    limits: { cpu: 4, memory: 8Gi, nvidia.com/gpu: 1 }
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }

autoscaling:
  minReplicas: 1
  maxReplicas: 4
  messagesPerSecond: 20000 # Measure it on your nodes.
