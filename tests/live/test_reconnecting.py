import asyncio
from types import SimpleNamespace

import pytest

from lablag.historians.source import LoginRefusedError, SourceUnavailableError
from lablag.live import outgoing


@pytest.mark.parametrize(("error", "least", "most"), [(LoginRefusedError, 600, 610), (SourceUnavailableError, 0.1, 1)])
def test_an_outage_is_tried_again_soon_and_a_refused_login_only_after_minutes(monkeypatch, error, least, most):
    waited, tries, faults = [], [], []

    async def sleep(seconds):
        waited.append(seconds)

    async def session():
        tries.append(sum(waited))
        raise error("no")

    def report(name, fault, tags):
        faults.append(fault)
        if len(faults) == 2:
            raise EOFError  # ends the endless loop

    monkeypatch.setattr(outgoing, "asyncio", SimpleNamespace(sleep=sleep, to_thread=asyncio.to_thread))
    with pytest.raises(EOFError):
        asyncio.run(outgoing.keep_connected(SimpleNamespace(report=report), "pi", session, error))
    assert faults == ["no", "no"] and least <= tries[1] <= most
