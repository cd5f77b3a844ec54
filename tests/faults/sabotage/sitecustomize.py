"""On a worker's PYTHONPATH, this removes the safeguard that SABOTAGE names."""

import os

from comity.kafka.outbox import Outbox
from comity.ledger.redis import RedisLedger
from comity.worker.lease import Lease


def commit_before_delivery():
    open_chunk = Lease.open

    def open_as_if_confirmed(self, records, next_offsets):
        self.offsets |= next_offsets
        return open_chunk(self, records, next_offsets)

    Lease.open = open_as_if_confirmed


def forget_decisions():
    read = RedisLedger.read
    RedisLedger.read = lambda self, wanted: read(self, dict.fromkeys(wanted, ()))


def ignore_receipts():
    enqueue = Outbox._enqueue

    async def enqueue_and_forget(self, producer, records):
        await enqueue(self, producer, records)
        return {}

    Outbox._enqueue = enqueue_and_forget


globals()[os.environ["SABOTAGE"]]()
