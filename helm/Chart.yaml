apiVersion: v2
name: comity
description: Moderation for multilingual chat, on Kafka and Redis
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
