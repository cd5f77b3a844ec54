"""Leaders and coordinators that move."""

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from comity.kafka import client_options, create_topics
from comity.kafka.group import GroupConsumer
from comity.settings import Settings
from tests.faults import catalogue as faults
from tests.faults.night import night_on


async def test_a_leader_fails_over(three_brokers, tiny_model, tmp_path):
    async with night_on(three_brokers, tiny_model, tmp_path) as night:
        await night.play([faults.leader_crash], 5000)
        assert (await night.dawn())[1] == {}


@pytest.mark.parametrize(("kind", "resumes_at"), [(GroupConsumer, 7), (AIOKafkaConsumer, None)])
async def test_a_coordinator_that_has_moved_hides_no_commit(three_brokers, kind, resumes_at):
    settings = Settings(kafka=three_brokers[0].address)
    await create_topics(settings, partitions=1)
    partition = TopicPartition(settings.topics.messages, 0)
    options = client_options(settings) | {"group_id": "moved", "enable_auto_commit": False}
    async with kind(**options) as consumer:
        consumer.assign([partition])
        await consumer.commit({partition: 7})
        consumer._coordinator.coordinator_id = (consumer._coordinator.coordinator_id + 1) % 3
        assert await consumer.committed(partition) == resumes_at
