"""The HTTP connection, through a real server on loopback."""

import json
import re
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import httpx
import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families
from web_site import TOKEN, serving

import lablag
from helpers import HOUR, NUMBERS, assert_same_estimates, fit_until
from lablag.live.upkeep import running
from lablag.live.web.connection import HttpConnection
from lablag.storage.archive import pack
from plant_site import CUT, LAB, NEW, NEW_LAB, PROCESS, predicted, rows, wait_until, write_site

CASE = Path(__file__).parents[3] / "shared/suite/debutanizer-lab"
ANN = {"who": "Ann"}


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path) as site:
        yield site


def as_rows(table):
    clean = table.astype(object).where(table.notna(), None)
    return [{"time": time.isoformat(), "values": values} for time, values in clean.to_dict("index").items()]


def as_results(lab, delay=HOUR):
    return [
        {"sampled": time.isoformat(), "reported": (time + delay).isoformat(), "value": value}
        for time, value in lab.iloc[:, 0].items()
    ]


def history(client):
    table = pd.DataFrame(client.get("/api/sensors/y/history", params={"most": 20_000}).json()["estimates"])
    index = pd.DatetimeIndex(pd.to_datetime(table.time, utc=True)).tz_localize(None).as_unit("ns")
    return table[[*NUMBERS, "status", "reason"]].set_axis(index)


def stream(client, process, lab, delay, size=1):
    """`size` rows at a time, each after the results reported by its end."""
    waiting, steps = as_results(lab, delay), as_rows(process)
    for part in (steps[start : start + size] for start in range(0, len(steps), size)):
        while waiting and waiting[0]["reported"] <= part[-1]["time"]:
            client.post("/api/sensors/y/results", json=[waiting.pop(0)]).raise_for_status()
        assert client.post("/api/readings", json={"rows": part}).json()["accepted"] == len(part)


def test_a_stream_with_bad_readings_gives_what_predict_gives(site, tmp_path):
    process = NEW[:150].copy()
    process.iloc[40:50, 0] = process.iloc[90:100] = float("nan")
    stream(site.client, process, NEW_LAB, HOUR)
    expected = predicted(tmp_path, process)
    found, bad = history(site.client), expected.status == "bad"
    assert bad.any() and list(found.status) == list(expected.status)
    assert_same_estimates(found[~bad], expected[~bad])


@pytest.mark.skipif(not CASE.exists(), reason="the benchmark suite is not beside the repository")
@pytest.mark.slow
def test_a_suite_case_gives_what_predict_gives(tmp_path):
    case = json.loads((CASE / "case.json").read_text())
    process, lab = (pd.read_csv(CASE / name, index_col=0, parse_dates=True) for name in ("process.csv", "lab.csv"))
    delay, old = pd.Timedelta(case["lab_delay"]), process.index < case["until"]
    known = lab.index + delay <= process.index[old][-1]
    sensor = lablag.SoftSensor(case["target"], lab_delay=delay, method="pls", folds=1).fit(process[old], lab[known])
    with serving(tmp_path, pack(sensor.fitted)) as site:
        stream(site.client, process[~old], lab[~known], delay, size=7)
        assert_same_estimates(history(site.client), predicted(tmp_path, process[~old], lab[~known]))


def test_single_readings_give_what_predict_gives(site, tmp_path):
    cells = NEW[:30].stack().items()
    readings = [{"time": time.isoformat(), "tag": tag, "value": value} for (time, tag), value in cells]
    stray = {"time": readings[0]["time"], "tag": "zz", "value": True}
    receipt = site.client.post("/api/readings", json={"readings": [*readings, stray]}).json()
    assert receipt["unknown_tags"] == ["zz"] and receipt["accepted"] + receipt["ignored"] == len(readings) + 1
    wait_until(lambda: site.client.get("/api/estimates").json()[0]["time"].startswith(NEW.index[29].isoformat()))
    assert_same_estimates(history(site.client), predicted(tmp_path, NEW[:30], None))


def test_results_acts_and_explanations(site):
    client, [first, second] = site.client, as_results(NEW_LAB[2:4])
    site.service.post_rows(rows(NEW[:40]))
    for sent, accepted in [([first, second], 2), ([first], 0), ([first | {"value": None, "reported": None}], 1)]:
        assert client.post("/api/sensors/y/results", json=sent).json()["accepted"] == accepted
    assert client.post("/api/sensors/y/reject", json=ANN | {"sampled": second["sampled"]}).status_code == 204
    assert [one["value"] for one in client.get("/api/sensors/y/results").json()] == [None, None]
    for act, frozen in [("freeze", True), ("unfreeze", False), ("reset", False)]:
        assert client.post(f"/api/sensors/y/{act}", json=ANN).status_code == 204
        assert client.get("/api/sensors").json()["sensors"][0]["frozen"] is frozen
    notices = client.get("/api/sensors/y/notices").json()
    assert [one["kind"] for one in notices if one["who"] == "Ann"] == ["reset", "unfreeze", "freeze", "reject"]
    site.service.post_rows(rows(NEW[40:60]))
    why = client.get("/api/sensors/y/explanation", params={"since": NEW.index[50].isoformat()}).json()
    assert [why["base"], why["estimate"]] == pytest.approx(list(history(client).estimate.iloc[[50, 59]]))
    assert why["base"] + sum((why["tags"] | why["others"]).values()) == pytest.approx(why["estimate"])


def test_health_and_metrics_follow_the_sensor_and_the_disk(site, monkeypatch):
    def state():
        families = text_string_to_metric_families(site.client.get("/metrics").text)
        metrics = {sample.name: sample.value for family in families for sample in family.samples}
        assert metrics["lablag_mqtt_refused_total"] == metrics["lablag_mqtt_retained_total"] == 0
        health = site.client.get("/health")
        return health.status_code, health.json()["status"], metrics["lablag_status"], "lablag_estimate" in metrics

    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    assert state() == (200, "degraded", 2, False)
    site.service.post_rows(rows(NEW[:5]))
    assert state() == (200, "ok", 0, True)
    with monkeypatch.context() as patch:
        patch.setattr(site.service.journal, "add", full)
        reply = site.client.post("/api/sensors/y/results", json=as_results(NEW_LAB[:1]))
        assert reply.status_code == 503 and "disk is full" in reply.json()["detail"]
        assert state() == (503, "failing", 2, False)
    assert site.client.post("/api/sensors/y/results", json=as_results(NEW_LAB[:1])).json()["accepted"] == 1


def test_bad_input_is_refused_in_words_and_nothing_is_taken(site):
    good = '{"sampled": "2025-01-05T04:00", "value": 1}'
    for path, body, status, words in [
        ("sensors/yy/results", "[]", 404, "Did you mean 'y'"),
        ("sensors/y/results", f'[{good}, {{"sampled": "noon", "value": 1}}]', 422, "'noon' is not one time"),
        ("sensors/y/results", f'[{good}, {{"sampled": "2025-01-05", "value": "1,5"}}]', 422, "decimal point"),
        ("sensors/y/results", '[{"sampled": "2025-01-05", "value": NaN}]', 422, "finite"),
        ("sensors/y/results", '[{"sampled": "2025-01-05"}]', 422, "value: Field required"),
        ("sensors/y/freeze", '{"who": " "}', 422, "Say who you are"),
        ("sensors/y/freeze", r'{"who": "\ud800"}', 422, "who"),
        ("readings", r'{"rows": [{"time": "2025-01-06", "values": {"\ud800": 1}}]}', 422, "values"),
        ("readings", '{"row": []}', 422, "body.row"),
        ("readings", "{", 422, "JSON"),
        ("readings", "[" * 100_000, 400, "parsing"),
    ]:
        reply = site.client.post(f"/api/{path}", content=body, headers={"Content-Type": "application/json"})
        assert reply.status_code == status and words in reply.json()["detail"], body[:80]
    assert not +site.service.counts and site.client.get("/api/sensors/y/results").json() == []


def test_extreme_values_of_real_tags_break_nothing(site):
    """Schemathesis does not guess a tag's name, so its readings never reach a sensor."""
    client, extremes = site.client, [1e308, -1e14, 5e-324, 10**400, float("nan"), "", "Bad Input", "\0", True, None]
    for time, value in zip(NEW.index, extremes * 2, strict=False):
        cell = {"time": time.isoformat(), "tag": "a", "value": value}
        for path, body in [
            ("readings", {"rows": [{"time": cell["time"], "values": dict.fromkeys(NEW, value)}], "readings": [cell]}),
            ("sensors/y/results", [{"sampled": cell["time"], "value": value}]),
        ]:
            reply = client.post(f"/api/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"})
            assert reply.status_code in (200, 422)
        for path in ("/api/sensors", "/api/sensors/y/history", "/api/sensors/y/explanation", "/metrics"):
            assert client.get(path).status_code in (200, 422)
    assert not site.service.failures


def test_a_page_of_another_site_can_neither_post_nor_read(site):
    client, own = site.client, site.address.rstrip("/")
    for headers, status in [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 400),
        ({"Origin": own}, 200),
    ]:
        assert client.post("/api/readings", json={}, headers=headers).status_code == status
        reply = client.get("/api/estimates", headers=headers)
        assert reply.status_code == status and "access-control-allow-origin" not in reply.headers
    for headers in ({}, {"Content-Type": "text/plain"}):
        assert client.post("/api/sensors/y/reset", content=json.dumps(ANN), headers=headers).status_code == 415
    linked = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert linked.status_code == 200 and "frame-ancestors 'none'" in linked.headers["content-security-policy"]
    assert client.get("/docs").status_code == 404


def test_the_token_guards_all_of_the_plants_data_and_is_never_shown(tmp_path, caplog, capsys):
    caplog.set_level("DEBUG", "lablag")
    caplog.set_level("DEBUG", "uvicorn")
    with serving(tmp_path, token=True) as site, httpx.Client(base_url=site.address, trust_env=False) as stranger:
        description = site.client.get("/openapi.json").json()
        assert stranger.get("/openapi.json").status_code == 401
        assert description["security"] and stranger.get("/").status_code == 200
        for path, methods in description["paths"].items():
            for method in methods:
                assert stranger.request(method, path.format(sensor="y")).status_code == 401
        for wrong in (f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer", "Bearer é"):
            assert stranger.get("/health", headers={"Authorization": wrong.encode()}).status_code == 401
        assert site.client.get("/health", headers={"Host": "plant.example"}).status_code == 200
    assert TOKEN not in caplog.text + str(capsys.readouterr())


def test_size_and_rate_are_limited(tmp_path):
    with serving(tmp_path, http={"max_request_bytes": 2000, "max_requests_per_second": 5}) as site:
        client, json_type = site.client, {"Content-Type": "application/json"}
        for body, status in [(b"{}".ljust(2000), 200), (b"{}".ljust(2001), 413), (iter([b"{}", b" " * 2000]), 413)]:
            assert client.post("/api/readings", content=body, headers=json_type).status_code == status
        wait_until(lambda: client.get("/health").headers.get("retry-after") == "1")
        wait_until(lambda: client.get("/health").status_code == 200)


def test_tls(tmp_path):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=a"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate, pem = builder.add_extension(names, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    locked = serialization.BestAvailableEncryption(b"sesame")
    (tmp_path / "c.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "k.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
    (tmp_path / "password").write_text("sesame")
    files = {"certificate": "c.pem", "key": "k.pem"}
    with pytest.raises(lablag.InputError, match="key_password"), serving(tmp_path, http=files):
        pass
    with serving(tmp_path, http=files | {"key_password": {"file": "password"}}) as site:
        trust = ssl.create_default_context(cafile=tmp_path / "c.pem")
        assert site.address.startswith("https://")
        assert httpx.get(f"{site.address}health", verify=trust, trust_env=False).status_code == 200


@pytest.mark.parametrize(
    ("http", "words"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "localhost.example"}, "needs a token"),
        ({"token": TOKEN}, "must not stand in this file"),
        ({"token": {"env": "LABLAG_NOT_SET"}}, "is empty"),
        ({"key": "k.pem"}, "needs a certificate"),
        ({"certificate": "none.pem"}, "cannot be used"),
    ],
)
def test_unsafe_settings_are_refused_before_it_listens(tmp_path, http, words):
    with running(write_site(tmp_path, http=http)) as service, pytest.raises(lablag.InputError, match=words) as error:
        HttpConnection(service)
    assert TOKEN not in str(error.value)


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(lablag.InputError, match=f"port {port}"), serving(tmp_path, http={"port": port}):
            pass


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals between processes")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_prints_its_address_and_a_signal_stops_it_cleanly(tmp_path, stop):
    write_site(tmp_path, http={"port": 0})
    command = [sys.executable, "-m", "lablag", "serve", tmp_path / "plant.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            [address] = re.findall(r"^Dashboard: (http://127\.0\.0\.1:\d+/)$", process.stdout.readline())
            assert httpx.get(f"{address}health", trust_env=False).status_code == 200
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 0
        finally:
            process.kill()


def test_a_links_pass_opens_only_the_audit_and_only_for_a_while(tmp_path, monkeypatch):
    with serving(tmp_path, token=True) as site, httpx.Client(base_url=site.address, trust_env=False) as linked:
        assert linked.post("/link-pass", json={}).status_code == linked.get("/audit").status_code == 401
        cookie = site.client.post("/link-pass", json={}).headers["set-cookie"]
        assert TOKEN not in cookie and "HttpOnly" in cookie and "SameSite=strict" in cookie
        shown = {"Cookie": cookie.partition(";")[0]}
        assert linked.get("/audit", headers=shown).status_code not in (401, 403)
        assert linked.get("/audit", headers=shown | {"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert linked.get("/audit", headers={"Cookie": shown["Cookie"].replace("=", "=9")}).status_code == 401
        assert linked.get("/api/sensors", headers=shown).status_code == 401
        assert linked.post("/link-pass", json={}, headers=shown).status_code == 401
        monkeypatch.setattr("lablag.web.link_pass._LIFE_S", -1)
        expired = site.client.post("/link-pass", json={}).headers["set-cookie"].partition(";")[0]
        assert linked.get("/audit", headers={"Cookie": expired}).status_code == 401


def test_a_result_is_looked_over_before_it_is_entered(tmp_path):
    with serving(
        tmp_path, pack(fit_until(CUT, PROCESS, LAB, limits={"y": "-100:"}).fitted), timezone="Europe/Berlin"
    ) as site:
        site.service.post_rows(rows(NEW[:20]))
        sampled, usual = (
            NEW.index[18].tz_localize("UTC"),
            site.client.get("/api/sensors/y/history").json()["estimates"][18],
        )

        def check(time, value=usual["estimate"]):
            return site.client.get("/api/sensors/y/result-check", params={"sampled": str(time), "value": value})

        assert check(sampled).json() == [{"sampled": usual["time"], "is_known": False, "doubts": []}]
        site.client.post("/api/sensors/y/results", json=[{"sampled": usual["time"], "value": 9}]).raise_for_status()
        assert check(sampled).json()[0]["is_known"]
        for reply, words in [
            (check(sampled, -200), "below -100"),
            (check(sampled, 99), "far from the estimate"),
            (check(sampled - 10 * HOUR, 99), "far from earlier results"),
            (check(sampled - 24 * HOUR), "24 hours ago"),
            (check(sampled + pd.Timedelta("20s")), "less than a minute"),
        ]:
            assert words in reply.json()[0]["doubts"][0]
        assert [one["sampled"][-6:] for one in check("2024-10-27T02:30").json()] == ["+02:00", "+01:00"]
        for refused in (check(sampled + HOUR), check("2024-03-31T02:30"), check("0001-01-01"), check(sampled, "1,5")):
            assert refused.status_code == 422
