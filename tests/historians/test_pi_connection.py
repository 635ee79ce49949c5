"""Signing in to the PI Web API, trusting it, and sparing it."""

import logging
import traceback
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

from lablag import InputError
from lablag.historians.opening import open_source
from lablag.historians.pi import client
from lablag.historians.source import LoginRefusedError, SourceUnavailableError
from pi_stand_in import PiStandIn, write_authority

SECRET = "s3cret-Word"
BASIC, BEARER = {"username": r"PLANT\ana", "password": {"env": "PI_SECRET"}}, {"token": {"env": "PI_SECRET"}}


@pytest.fixture
def pi(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_SECRET", SECRET)
    with PiStandIn(tls=tmp_path, login=(BASIC["username"], SECRET), token=SECRET) as stand_in:
        stand_in.add("A", "2024-01-01", 1.5)
        yield stand_in


@pytest.fixture
def pauses(monkeypatch):
    """Gives the client a clock that moves only while it sleeps."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept), time=lambda: 1_700_000_000 + sum(slept))
    monkeypatch.setattr(client, "time", clock)
    return slept


def opened(pi, **settings):
    return open_source(pi.settings | settings, Path("plant.toml"))


def refusal(pi, **settings):
    with opened(pi, **settings) as source, pytest.raises(InputError) as caught:
        source.present(["A"])
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value


@pytest.mark.parametrize("login", [BASIC, BEARER])
def test_it_signs_in_over_tls_and_logs_no_secret(pi, login, caplog):
    caplog.set_level(logging.DEBUG)
    with opened(pi, **login) as source:
        assert source.present(["A"])["A"].value == 1.5
    assert pi.requests[0].headers["authorization"].split()[1] not in caplog.text + repr(source.settings)


def test_a_wrong_authority_is_refused_before_anything_is_sent(pi, tmp_path):
    other, _ = write_authority(tmp_path, "other")
    for error in refusal(pi, **BEARER, ca_certificate=str(other)), refusal(pi, **BEARER, ca_certificate=None):
        assert "is not trusted" in str(error)
        assert not isinstance(error, SourceUnavailableError)
    assert not pi.requests


def test_a_refused_sign_in_is_not_tried_again_and_a_renewed_token_is_read(pi, monkeypatch):
    pi.token = "renewed"
    with opened(pi, **BEARER) as source:
        with pytest.raises(LoginRefusedError, match="refused the sign-in"):
            source.present(["A"])
        assert len(pi.requests) == 1
        monkeypatch.setenv("PI_SECRET", "renewed")
        assert source.present(["A"])["A"].value == 1.5


def test_a_token_that_is_renewed_in_time_is_used_without_a_failure(pi, monkeypatch):
    with opened(pi, **BEARER) as source:
        source.present(["A"])
        pi.token = "renewed"
        monkeypatch.setenv("PI_SECRET", "renewed")
        assert source.present(["A"])["A"].value == 1.5


@pytest.mark.parametrize(
    ("reply", "words", "passes"),
    [
        ((401, b"", {"WWW-Authenticate": "Negotiate"}), "takes only Kerberos", False),
        ((403, {"Errors": [f"No right for\n{SECRET}."]}, {}), "answers 403: No right for ***.", False),
        ((404, b"<html>", {}), "answers 404: Not Found. Check the url", False),
        ((502, {"Errors": ["[-10722] Timeout."]}, {}), "[-10722] Timeout", True),
        ((200, b'{"Items": [{"Na', {}), "incomplete", True),
        ((429, b"", {"Retry-After": "600"}), "left alone for 600 s", True),
    ],
)
def test_a_failure_says_what_to_do_and_whether_it_may_pass(pi, pauses, reply, words, passes):
    pi.next_replies.append(reply)
    error = refusal(pi, **BASIC)
    assert words in str(error)
    assert isinstance(error, SourceUnavailableError) == passes


def test_a_token_that_cannot_be_a_header_is_not_quoted(pi, monkeypatch):
    monkeypatch.setenv("PI_SECRET", f"{SECRET}\nmore")
    assert "Give the token alone" in str(refusal(pi, **BEARER))


def test_no_redirect_link_or_proxy_takes_a_secret_elsewhere(pi, monkeypatch):
    with PiStandIn() as elsewhere:
        monkeypatch.setenv("ALL_PROXY", elsewhere.url.removesuffix("/piwebapi"))
        pi.next_replies.append((302, b"", {"Location": f"{elsewhere.url}/dataservers"}))
        assert "redirects elsewhere" in str(refusal(pi, **BEARER))
        pi.spoilers.append(lambda body: body.update(Links={"Next": f"{elsewhere.url}/dataservers"}))
        with opened(pi, **BEARER) as source:
            assert source.present(["A"])["A"].value == 1.5
        assert not elsewhere.requests


def test_requests_keep_to_their_pace(pi, pauses):
    with opened(pi, **BEARER, requests_per_second=4) as source:
        source.present(["A"])
    assert pauses == [0, 0.25, 0.25]


@pytest.mark.parametrize(
    ("headers", "pause"),
    [({"Retry-After": "7"}, 7), ({"Retry-After": formatdate(1_700_000_012, usegmt=True)}, 12), ({}, 1)],
)
def test_it_waits_as_long_as_a_busy_server_asks(pi, pauses, headers, pause):
    pi.next_replies.append((429, b"", headers))
    with opened(pi, **BEARER) as source:
        assert source.present(["A"])["A"].value == 1.5
    assert pauses[:2] == [0, pause]


def test_it_gives_up_on_a_server_that_stays_busy(pi, pauses):
    pi.next_replies += [(429, b"", {})] * 9
    assert isinstance(refusal(pi, **BEARER), SourceUnavailableError)
    assert len(pi.requests) == 5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "http://pi.invalid/piwebapi", **BASIC, "allow_plain_password": True}, "Use https"),
        ({"url": "http://pi.invalid/piwebapi", **BEARER}, "Use https"),
        ({"url": f"https://ana:{SECRET}@pi.invalid/piwebapi"}, "must not stand in the url"),
        ({"url": "https://pi.invalid/"}, "write the url as"),
        ({"url": "https://pi.invalid:port/piwebapi"}, "Port"),
        ({"url": "https://pi.invalid/piwebapi/streams/A"}, "write the url as"),
        ({"url": "https://pi.invalid/piwebapi/A", "server": "B"}, "different data servers"),
        ({"token": SECRET}, "must not stand in this file"),
        (BASIC | BEARER, "not both"),
        ({"username": "ana"}, "needs a password"),
        ({"values_per_request": 150_001}, "values_per_request"),
        ({"requests_per_second": 0}, "requests_per_second"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused_without_connecting(settings, words):
    with pytest.raises(InputError, match=words) as caught:
        open_source({"url": "https://pi.invalid/piwebapi"} | settings, Path("plant.toml"))
    assert SECRET not in str(caught.value)
