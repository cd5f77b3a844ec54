"""Kafka without Faust: connecting, topics, confirmed delivery and reading."""

from comity.kafka.connection import client_options
from comity.kafka.topics import TopicState, create_topics, require_topics

__all__ = ["TopicState", "client_options", "create_topics", "require_topics"]
