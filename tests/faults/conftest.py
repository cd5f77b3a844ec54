import logging

import pytest

from comity.local import KafkaBroker, running

CONFIG = {"log.cleaner.backoff.ms": 200, "leader.imbalance.check.interval.seconds": 5}


@pytest.fixture(autouse=True)
def _quiet_clients(caplog):
    """The tests' own clients log each failed attempt, which would bury a failure's report."""
    caplog.set_level(logging.CRITICAL, "aiokafka")


def cluster(folder, size):
    brokers = KafkaBroker.cluster(folder, size, CONFIG)
    with running(*brokers):
        yield brokers
        for broker in brokers:  # Nothing needs their data, and a clean stop is slow.
            broker.kill()


@pytest.fixture(scope="module")
def one_broker(tmp_path_factory):
    yield from cluster(tmp_path_factory.mktemp("kafka"), 1)


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory):
    yield from cluster(tmp_path_factory.mktemp("kafka"), 3)
