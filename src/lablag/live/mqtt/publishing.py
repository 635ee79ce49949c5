"""Publish each new estimate, and each change of status. None is retained, so none outlives the service."""

import asyncio
import json
import time
from collections import deque

from lablag.journal.entries import Estimate
from lablag.live import views
from lablag.live.mqtt.client import BrokerClient
from lablag.live.service import Service

_LOOK_S = 0.1
_MOST_AT_ONCE = 100  # so that a change of status does not wait behind a backlog
_REPEAT_S = 60  # for a subscriber that came after the last change


class EstimatePublisher:
    """Publishes the service's new estimates, and each change of status, to the broker."""

    def __init__(self, service: Service, prefix: str) -> None:
        self.service, self.prefix = service, prefix
        self._new: deque[Estimate] = deque(maxlen=100_000)
        self._told: dict[tuple[str, str], tuple[str, str, int]] = {}

    def enqueue(self, estimates: list[Estimate]) -> None:
        """Queue new estimates for publishing. The service calls it with its lock held."""
        self._new.extend(estimates)

    async def run(self, client: BrokerClient) -> None:
        """Publish whatever falls due until it is cancelled, starting with every target's status."""
        self._told = {}
        while True:
            due = await asyncio.to_thread(self._due)
            for start in range(0, len(due), 10):
                await asyncio.gather(*(client.publish(*one, qos=1) for one in due[start : start + 10]))
            await asyncio.sleep(0 if self._new else _LOOK_S)

    def _due(self) -> list[tuple[str, str]]:
        """Give the topic and the payload of each queued estimate, and of each status that is new or due again."""
        service = self.service
        with service.lock:
            due: list[tuple[str, Estimate]] = []
            while self._new and len(due) < _MOST_AT_ONCE:
                if self._is_fresh(one := self._new.popleft()):
                    due.append(("estimates", one))
            for one in service.current():
                state = one.status, one.reason, int(time.monotonic() // _REPEAT_S)
                if self._told.get((one.sensor, one.target)) != state:
                    self._told[one.sensor, one.target] = state
                    due.append(("status", one))
            shown = views.estimates_json(service, [one for _, one in due])
        topics = (f"{self.prefix}/{kind}/{one.sensor}" for kind, one in due)
        return list(zip(topics, map(json.dumps, shown), strict=True))

    def _is_fresh(self, one: Estimate) -> bool:
        """Tell whether an estimate is recent enough to publish. A subscriber would take a backlog for the present."""
        service, runner = self.service, self.service.runners[one.sensor]
        is_old = service.clock.now() - one.time > service.shelf_life(runner)
        return one.target in runner.targets and not (is_old and service.config.clock == "wall")
