"""Post alerts to the address in the `[webhook]` section of the settings."""

import asyncio
import logging
import ssl
from collections import deque
from html import escape
from typing import Any, NoReturn, Self, get_args
from urllib.parse import urlsplit

import httpx
import pandas as pd
from pydantic import Field, model_validator

from lablag._utils.errors import InputError, some
from lablag.live.automation.alerts import AlertKind, AlertWatch
from lablag.live.service import Service
from lablag.options.connections import ConfigSection, RelativePath, Secret, is_loopback, revealed
from lablag.options.values import Duration

log = logging.getLogger("lablag")

_LOOK_S, _TIMEOUT_S = 0.25, 10.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 300.0
_MOST_WAITING, _MOST_IN_WORDS = 5000, 10  # events


class WebhookSection(ConfigSection):
    """The settings of the webhook: where it is, what it is told, and how often."""

    url: Secret | str
    token: Secret | None = None
    ca_certificate: RelativePath | None = None
    events: list[AlertKind] = Field(list(get_args(AlertKind.__value__)))
    after: Duration = pd.Timedelta(minutes=2)
    quiet: Duration = pd.Timedelta(hours=1)
    at_most_every: Duration = pd.Timedelta(minutes=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse an address that is incomplete, or that would expose a secret. No message may quote it."""
        parts = urlsplit(self.address)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("write the url as https://host/path")
        if parts.username and isinstance(self.url, str):
            raise ValueError('a login must not stand in this file. Write url = { env = "NAME" }')
        if parts.scheme == "http" and (self.token or parts.username) and not is_loopback(parts.hostname):
            raise ValueError("the secret could be read on its way. Use https")
        return self

    @property
    def address(self) -> str:
        """The address to post to. Many hold a key, and are kept as a secret."""
        return self.url if isinstance(self.url, str) else self.url.reveal()


class WebhookConnection:
    """Posts all the events that wait in one message, and tries again until it is taken."""

    def __init__(self, service: Service) -> None:
        self.service, self.section = service, service.config.section("webhook", WebhookSection)
        self._watch = AlertWatch(service, self.section.after.value, self.section.quiet.value)
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MOST_WAITING)
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it would log the address
        token = revealed(self.section.token)
        try:
            authorities = ssl.create_default_context(cafile=self.section.ca_certificate)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            self._client = httpx.AsyncClient(verify=authorities, headers=headers, timeout=_TIMEOUT_S)
        except OSError, ValueError:
            raise InputError(f"{service.config.source}, webhook: its ca_certificate or token cannot be used.") from None

    async def run(self) -> NoReturn:
        """Watch for events and send them, until it is cancelled."""
        async with self._client, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_for_ever())
            while True:
                events = await asyncio.to_thread(self._watch.events)
                self._waiting += (one for one in events if one["event"] in self.section.events)
                await asyncio.sleep(_LOOK_S)

    async def _send_for_ever(self) -> NoReturn:
        pause = _FIRST_RETRY_S
        while True:
            await asyncio.sleep(_LOOK_S)
            if not (events := list(self._waiting)):
                continue
            fault = await self._post(events)
            await asyncio.to_thread(self.service.links.report, "webhook", fault)
            if fault:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_RETRY_S)
                continue
            sent, pause = set(map(id, events)), _FIRST_RETRY_S
            self._waiting = deque((one for one in self._waiting if id(one) not in sent), _MOST_WAITING)
            await asyncio.sleep(self.section.at_most_every.total_seconds())

    async def _post(self, events: list[dict[str, Any]]) -> str | None:
        """Post one message, and give the fault if it was not taken."""
        plant = self.service.config.name
        if self.service.config.shadow:  # people would act on it
            log.info("webhook: in shadow, so this is not sent: %s", "; ".join(map(_in_words, events)))
            return None
        # Chat services show `text`, and read angle brackets in it as markup.
        text = escape(f"{plant}: {some(list(map(_in_words, events)), _MOST_IN_WORDS, '; ')}", quote=False)
        try:
            async with self._client.stream(
                "POST", self.section.address, json={"plant": plant, "text": text, "events": events}
            ) as reply:
                return None if reply.is_success else f"the receiver answers {reply.status_code}"
        except Exception as error:  # its text may quote the address
            return f"it cannot be called ({type(error).__name__})"


def _in_words(event: dict[str, Any]) -> str:
    """Put one event in a clause."""
    subject = " of ".join(filter(None, (event["target"], event["sensor"])))
    if event["state"] == "ended":
        return f"{subject} is no longer {event['event']}"
    return f"{subject} is {event['event']} ({event['cause']})"
