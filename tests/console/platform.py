"""The real judge, ledger and console in one process, so that a test sets the order of events."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from html import unescape
from types import SimpleNamespace

import httpx

from comity.console.filing import file_news
from comity.console.intake import read_news
from comity.console.queue import EVERYTHING
from comity.judge import Judge
from comity.records import MessageParser, encode, parse_verdict
from tests.traffic import event, read

TOKENS = {"ada": "ada-0123456789abcdef", "bo": "bo-0123456789abcdef"}


class Platform:
    def __init__(self, desk, redis, tagger):
        self.desk, self.store, self.queue, self.redis = desk, desk.store, desk.queue, redis
        self.records = []
        """Everything that the console has been given, to give again."""
        self._tagger = tagger
        self._topics = self.store.settings.topics
        self._judge = Judge(tagger, self.store.policy, self.store.ledger, context_messages=3)

    async def say(self, text, sender="sam", minutes_ago=0, **fields):
        sent_at = time.time() - 60 * minutes_ago
        message = MessageParser().parse_fields(event(text, sender, **fields), sent_at)
        scores = self._tagger.score(self._tagger.prepare([text]))
        (decision,) = await self._judge.decide([message], scores)
        await self._announce([decision])
        return decision

    async def report(self, text, sender="sam"):
        message = MessageParser().parse_fields(event(text, sender), time.time())
        decision = await self._judge.report(
            message, self._tagger.score(self._tagger.prepare([text]))
        )
        await self._announce([decision])
        return decision

    async def rule(self, decision, verdict, moderator="other tool", **fields):
        """A verdict from outside the console."""
        about = {"decision_id": decision.decision_id, "sender_id": decision.sender_id}
        return await self._apply([about | {"moderator": moderator, "verdict": verdict} | fields])

    async def published(self):
        return await read(self.store.settings, self._topics.verdicts)

    async def work(self):
        """Does the worker's part for the verdicts that the console has published."""
        return await self._apply(await self.published())

    async def cases(self, among=EVERYTHING):
        return await self.queue.worst(among, 1000)

    async def latest(self, decision):
        (item,), _ = await self.desk.look_up(decision.sender_id, [decision.decision_id])
        return item.decision

    async def file(self, records):
        now = time.time()
        await file_news(self.store, read_news(records, self.store.settings, now), now)

    async def everything_stored(self):
        """Each key's life, and its content as text."""
        readers = {
            b"string": ["GET"],
            b"hash": ["HGETALL"],
            b"zset": ["ZRANGE", 0, -1],
        }
        stored = {}
        async for key in self.redis.client.scan_iter(f"{self.store.settings.key_prefix}:*", 1000):
            kind, life = await self.store.run([("TYPE", key), ("TTL", key)])
            name, *rest = readers[kind]
            stored[key.decode()] = life, repr(await self.store.one(name, key, *rest))
        return stored

    async def _apply(self, events):
        values, now = [json.dumps(one).encode() for one in events], time.time()
        revisions = await self._judge.review([parse_verdict(value, now) for value in values])
        await self._deliver([(self._topics.verdicts, value) for value in values], now)
        await self._announce(filter(None, revisions))
        return revisions

    async def _announce(self, decisions):
        topics = self._topics.by_route()
        flagged = [(topics[one.route], encode(one)) for one in decisions if one.route != "pass"]
        await self._deliver(flagged, time.time())

    async def _deliver(self, outgoing, now):
        records = [
            SimpleNamespace(topic=topic, partition=0, offset=0, timestamp=now * 1000, value=value)
            for topic, value in outgoing
        ]
        self.records += records
        await self.file(records)


@contextmanager
def running_console(settings, port):
    command = [sys.executable, "-m", "comity", "console", "--port", str(port)]
    variables = os.environ | settings.environment() | {"COMITY_SESSION_SECONDS": "4"}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stderr.readline().removeprefix("The console is at ").strip()
            yield process
        finally:
            process.kill()


class Browser(httpx.AsyncClient):
    """Remembers its page, and submits that page's fields."""

    async def visit(self, path, **query):
        self.page = await self.get(path, params=query or None)
        return self.page.text

    async def sign_in(self, name):
        self.page = await self.post("/sign-in", data={"name": name, "token": TOKENS[name]})
        assert self.page.status_code == 200
        return self

    def fields(self):
        fields = {}
        for tag in re.findall(r"<input [^>]*>", self.page.text):
            named = re.search(r'name="([^"]*)" value="([^"]*)"', tag)
            if named and ("hidden" in tag or " checked" in tag):
                fields.setdefault(unescape(named[1]), []).append(unescape(named[2]))
        return fields

    async def submit(self, path, **changes):
        self.page = await self.post(path, data=self.fields() | changes)
        return self.page.text

    async def choose(self, choice, **changes):
        return await self.submit(f"{self.page.url.path}/{choice}", **changes)

    @property
    def case_id(self):
        return self.page.url.path.partition("/cases/")[2] or None
