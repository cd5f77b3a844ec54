"""Replicas of the real worker, under a supervisor that notes each exit that had no excuse."""

import asyncio
import re
from contextlib import suppress

from tests.traffic import WorkerProcess, eventually

EXIT_SECONDS = 60
RESTART_SECONDS = 2


class Fleet:
    def __init__(self, settings, model, logs, **variables):
        self.wanted = 2
        self.workers = []
        self.refusals = 0
        self.excuses = set()
        """What a worker may give as its reason to exit, for the faults of this round."""
        self.bad_exits = []
        self._start = lambda: WorkerProcess(settings, model, **variables)
        self._logs = logs

    def serving(self):
        return [worker for worker in self.workers if worker.partitions and worker.poll() is None]

    def shares(self, partitions):
        """Whether every replica is in the group, and between them they have each partition."""
        counts = [worker.partitions for worker in self.serving()]
        return len(counts) == self.wanted and sum(counts) == partitions

    async def supervise(self):
        try:
            while True:
                for worker in [one for one in self.workers if one.poll() is not None]:
                    self._judge_exit(worker)
                    await asyncio.sleep(RESTART_SECONDS if worker.partitions is None else 0)
                while len(self.workers) < self.wanted:
                    self.workers.append(self._start())
                await asyncio.sleep(0.1)
        finally:
            for worker in list(self.workers):
                self.kill(worker)

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self._retire(worker)

    async def terminate(self, worker):
        """Its replacement starts at once, as in a rolling update."""

        async def has_exited():
            return worker.poll() is not None

        self.workers.remove(worker)
        worker.terminate()
        try:
            with suppress(AssertionError):
                await eventually(has_exited, EXIT_SECONDS)
        finally:
            worker.kill()
        if worker.wait() == 0:
            self._retire(worker)
        else:
            self._judge_exit(worker)

    def _judge_exit(self, worker):
        said = "".join(re.findall(r"^comity: (.*)", worker.log, re.MULTILINE))
        self.refusals += "Kafka refused records" in said
        # A worker does not start without its services, but once started it must wait for them.
        never_started = said and "policy default" not in worker.log
        if not (never_started or any(excuse in said for excuse in self.excuses)):
            self.bad_exits.append(f"status {worker.returncode}: {worker.log[-600:]}")
        self._retire(worker)

    def _retire(self, worker):
        (self._logs / f"worker-{worker.pid}.log").write_text(worker.log)
        if worker in self.workers:
            self.workers.remove(worker)
