import time

import httpx
import pytest
from pydantic import SecretStr

from comity.console.app import build_app
from comity.console.desk import Desk
from comity.console.store import Store
from comity.kafka.outbox import Outbox
from comity.ledger.connection import connect_redis
from comity.policy import load_policy
from comity.tagger.tagger import Tagger
from tests.console.platform import TOKENS, Browser, Platform


@pytest.fixture(scope="session")
def tagger(tiny_model):
    return Tagger(tiny_model, threads=1)


@pytest.fixture
def staffed(settings):
    tokens = ",".join(f"{name}:{token}" for name, token in TOKENS.items())
    return settings.model_copy(update={"console_tokens": SecretStr(tokens)})


@pytest.fixture
async def platform(staffed, tagger):
    async with connect_redis(staffed) as redis, Outbox(staffed) as outbox:
        yield Platform(Desk(Store(redis, staffed, load_policy()), outbox), redis, tagger)


@pytest.fixture
def visitor(platform):
    """Makes a browser that has not signed in. Changed settings stand for a restart with them."""

    def make(**changes):
        store = platform.store
        store.settings = store.settings.model_copy(update=changes)
        transport = httpx.ASGITransport(build_app(platform.desk))
        return Browser(transport=transport, base_url="http://console", follow_redirects=True)

    return make


@pytest.fixture
async def ada(visitor):
    return await visitor().sign_in("ada")


@pytest.fixture
async def bo(visitor):
    return await visitor().sign_in("bo")


@pytest.fixture
def now():
    return time.time()
