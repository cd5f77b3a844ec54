"""aiokafka's group consumer, mended so that it rides out a change of coordinator."""

from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.protocol.group import JoinGroupRequest


class GroupConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    """A coordinator that has moved, or is still loading, is looked up again.

    aiokafka gives up on some of those answers. Worse, when it asks for the committed offsets it
    takes them to mean that there are none, and so reads every partition again from its start.
    """

    async def start(self) -> None:
        await super().start()
        coordinator = self._coordinator
        send = coordinator._send_req

        async def send_and_check(request: object) -> Any:
            response = await send(request)
            error = errors.for_code(getattr(response, "error_code", 0))
            joining = isinstance(request, JoinGroupRequest)
            if error.retriable or (joining and error is errors.RebalanceInProgressError):
                coordinator.coordinator_dead()
                raise error()  # Each caller retries this, as it would a broken connection.
            return response

        coordinator._send_req = send_and_check

    def positions(self) -> dict[Any, int]:
        """Unlike `position`, it leaves out a partition that has no leader, rather than wait."""
        assignment = self._subscription.subscription.assignment
        states = {partition: assignment.state_value(partition) for partition in assignment.tps}
        return {at: state.position for at, state in states.items() if state.has_valid_position}

    async def leave(self) -> None:
        """Leave the group for good. In an outage this waits, but it can be cancelled."""
        if self._coordinator:
            await self._coordinator.close()

    async def raise_background_errors(self) -> None:
        """aiokafka keeps the group's for the next fetch, and never reports its fetcher's."""
        self._coordinator.check_errors()
        if self._fetcher.error_future.done():
            raise errors.KafkaError("its fetcher has stopped")
