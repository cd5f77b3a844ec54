"""A ledger for one run of one process. Nothing in it expires, so it grows with what is flagged."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from comity.ledger.contract import BRAKE_BUCKETS, Account
from comity.policy import History, Policy, Remembered, Tally


class MemoryLedger:
    def __init__(self, policy: Policy) -> None:
        self._bucket_seconds = policy.brake.window / BRAKE_BUCKETS
        self._histories: dict[str, History] = {}
        self._decisions: defaultdict[str, dict[str, Remembered]] = defaultdict(dict)
        self._traffic: Counter[int] = Counter()
        self._sanctioned: dict[str, int] = {}

    async def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, Account]:
        accounts = {}
        for sender_id, decision_ids in wanted.items():
            known = self._decisions.get(sender_id, {})
            decisions = {key: known[key] for key in decision_ids if key in known}
            accounts[sender_id] = Account(sender_id, self._history(sender_id), decisions)
        return accounts

    async def write(self, accounts: Sequence[Account], now: float) -> set[str]:
        conflicts = set()
        for account in accounts:
            sender_id, version = account.sender_id, account.version_read
            if self._history(sender_id).version != version:
                conflicts.add(sender_id)
                continue
            history = replace(account.history, version=version + 1, written_at=now)
            self._histories[sender_id] = history
            self._decisions[sender_id] |= {key: account.decisions[key] for key in account.changed}
        return conflicts

    async def decisions(self, sender_id: str) -> list[Remembered]:
        return list(self._decisions.get(sender_id, {}).values())

    async def erase(self, sender_id: str, now: float) -> None:
        version = self._history(sender_id).version + 1
        self._histories[sender_id] = History(version=version, erased_at=now)
        self._decisions.pop(sender_id, None)

    async def tally(self, messages: int, senders: Collection[str], now: float) -> Tally:
        bucket = int(now // self._bucket_seconds)
        oldest = bucket - BRAKE_BUCKETS + 1
        self._traffic[bucket] += messages
        self._sanctioned |= dict.fromkeys(senders, bucket)
        if min(self._traffic) < oldest:
            self._traffic = Counter({at: n for at, n in self._traffic.items() if at >= oldest})
            self._sanctioned = {who: at for who, at in self._sanctioned.items() if at >= oldest}
        return Tally(self._traffic.total(), len(self._sanctioned))

    def _history(self, sender_id: str) -> History:
        return self._histories.get(sender_id) or History()
