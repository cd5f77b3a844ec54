from pydantic import SecretStr

from comity.local import RedisServer, running
from tests.console.platform import Browser, running_console
from tests.tiny_model import DOUBTFUL
from tests.traffic import caught_up, event, eventually, publish, read, running_worker


async def test_a_verdict_sent_while_redis_is_down_is_not_lost(staffed, tiny_model, tmp_path):
    redis = RedisServer(tmp_path)
    settings = staffed.model_copy(update={"redis": SecretStr(redis.url)})

    def shows(words):
        async def check():
            return words in await ada.visit("/")

        return eventually(check)

    with running(redis), running_console(settings, 0) as console:
        with running_worker(settings, tiny_model):
            await publish(settings, [event(DOUBTFUL, "a"), event(DOUBTFUL, "b")])
            await caught_up(settings)
        ada = await Browser(base_url=console.url, follow_redirects=True).sign_in("ada")
        await shows("2 open cases")

        redis.stop()
        assert "Redis cannot be used" in await ada.visit("/")
        assert ada.page.status_code == 503
        decision, _ = await read(settings, settings.topics.queue)
        about = {name: decision[name] for name in ("decision_id", "sender_id")}
        verdict = about | {"moderator": "bo", "verdict": "overturn"}
        await publish(settings, [verdict], topic=settings.topics.verdicts)
        assert any("waiting: Redis" in line for line in console.stderr)

        redis.start()
        await shows("1 open case<")
