import asyncio
import os
import subprocess
import sys
import uuid

import pytest

from comity.kafka import create_topics
from comity.kafka.connection import admin_client
from comity.local import Services, local_services
from comity.settings import PREFIX, Settings
from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A real model folder whose scores are set by the keywords in tests/tiny_model.py."""
    return build_tiny_model(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_settings():
    """A developer's own COMITY_* variables must not point a test at their real services."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(PREFIX) and not name.startswith(f"{PREFIX}TEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def services():
    """Real Kafka and Redis. Set COMITY_TEST_KAFKA and COMITY_TEST_REDIS to reuse running ones."""
    kafka, redis = os.environ.get("COMITY_TEST_KAFKA"), os.environ.get("COMITY_TEST_REDIS")
    if kafka and redis:
        yield Services(kafka, redis)
    else:
        with local_services() as started:
            yield started


@pytest.fixture
def settings(services):
    """Settings with a group, a Redis prefix and new topics of three partitions to themselves."""
    own = f"test-{uuid.uuid4().hex[:12]}"
    topics = {
        name: f"{own}.{field.default}"
        for name, field in Settings.model_fields.items()
        if name.endswith("_topic")
    }
    settings = Settings(
        kafka=services.kafka, redis=services.redis, group=own, redis_prefix=own, **topics
    )
    asyncio.run(create_topics(settings, partitions=3))
    yield settings
    asyncio.run(_delete_topics(settings, own))


async def _delete_topics(settings, prefix):
    async with admin_client(settings) as admin:
        await admin.delete_topics([t for t in await admin.list_topics() if t.startswith(prefix)])


@pytest.fixture
def run_comity():
    """Runs the command as a user would, and gives the finished process, with text output."""

    def run(*arguments, settings=None, input=None, **variables):
        return subprocess.run(
            [sys.executable, "-m", "comity", *map(str, arguments)],
            env=os.environ | (settings.environment() if settings else {}) | variables,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )

    return run
