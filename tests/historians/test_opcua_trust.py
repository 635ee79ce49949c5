"""Which servers' certificates are trusted."""

import logging
from pathlib import Path

import pandas as pd
import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.hazmat.primitives.serialization import Encoding
from live_links import event_loop, free_port
from opcua_servers import issue

import lablag
from lablag.historians.opcua.credentials import SessionCredentials
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.historians.opcua.trust import vouched_for
from lablag.historians.opening import open_source
from lablag.live.demo.server import PlantServer

OWN = {"certificate": "client.pem", "private_key": "client-key.pem"}


@pytest.fixture
def root(tmp_path):
    issue("client").save(tmp_path, "client")
    return issue("root", authority=True).save(tmp_path, "root")


@pytest.fixture
def check(tmp_path):
    def check(*chain, host="127.0.0.1", lists=b""):
        (tmp_path / "lists.pem").write_bytes(lists)
        table = OWN | {"url": "opc.tcp://127.0.0.1:1", "ca_certificate": "root.pem"}
        table |= {"revocation_list": "lists.pem"} if lists else {}
        credentials = SessionCredentials.read(OpcUaSettings.model_validate(table, context={"folder": tmp_path}))
        shown = b"".join(one.certificate.public_bytes(Encoding.DER) for one in chain)
        assert vouched_for(shown, host, credentials) == chain[0].certificate

    return check


def test_a_chain_must_lead_to_the_authority_and_name_the_host(root, check, tmp_path):
    site = issue("site", root, authority=True)
    check(issue("server", root))
    check(issue("server", site), site)
    check(issue("server", root, host="dcs.example"), host="dcs.example")
    plain, forged = issue("site", root), issue("root", authority=True, key="site")
    for chain, words in [
        ([issue("server")], "under ca_certificate"),
        ([issue("server", forged), forged], "under ca_certificate"),
        ([issue("server", site)], "by CN=site"),
        ([issue("server", plain), plain], "under ca_certificate"),
        ([issue("server", site), issue("site", root, authority=True, days=-1)], "under ca_certificate"),
        ([issue("server", root, host="dcs.example")], "issued for 127.0.0.1 .* issued for dcs.example"),
        ([issue("server", root, days=-1)], "Renew it"),
        ([], "cannot be read"),
    ]:
        with pytest.raises(lablag.InputError, match=f"not trusted: .*{words}"):
            check(*chain)
    root.save(tmp_path, "root", site)
    check(issue("server", site))


def test_a_revocation_list_must_be_the_issuers_and_in_date(root, check, tmp_path):
    site = issue("site", root, authority=True)
    root.save(tmp_path, "root", site)
    server, forged = issue("server", site), issue("site", authority=True, key="root")
    check(server, lists=site.revoke(issue("server", site)))
    for lists, words in [
        (site.revoke(server), "CN=site has revoked CN=server"),
        (site.revoke() + root.revoke(site), "CN=root has revoked CN=site"),
        (site.revoke(days=-1), "out of date"),
        (forged.revoke(), "no list that CN=site has signed"),
        (b"nonsense", "cannot be read as a revocation list"),
    ]:
        with pytest.raises(lablag.InputError, match=words):
            check(server, lists=lists)


def test_only_a_trusted_server_is_told_the_password(root, tmp_path, monkeypatch, caplog):
    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            heard.append(password)
            return User(UserRole.User)

    async def start():
        await plant.build(pd.DataFrame({"feed": [1.0]}), {})
        await plant.server.set_application_uri("urn:server")
        await plant.server.load_certificate(tmp_path / "server.pem")
        await plant.server.load_private_key(tmp_path / "server-key.pem")
        plant.server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        plant.server.iserver.set_user_manager(Users())
        await plant.start()

    def connect(**trust):
        table = OWN | {"url": plant.url, "username": "ann", "password": {"env": "WORD"}, "timeout": "2s"}
        with open_source(table | trust, tmp_path / "pull.toml") as source:
            return source.describe(["Plant/feed"])

    caplog.set_level(logging.DEBUG, "asyncua.client")
    monkeypatch.setenv("WORD", "right-word")
    heard, plant = [], PlantServer(free_port())
    issue("server", root).save(tmp_path, "server")
    issue("server", root, key="site").save(tmp_path, "another")
    issue("server", root).save(tmp_path, "same-key")
    issue("server", root, days=-1).save(tmp_path, "expired")
    with event_loop() as call:
        call(start())
        for name in ("another", "same-key", "expired"):
            with pytest.raises(lablag.InputError, match="certificate"):
                connect(server_certificate=f"{name}.pem")
        call(plant.server.set_application_uri("urn:other"))
        for endpoint in plant.server.iserver.endpoints:
            endpoint.Server.ApplicationUri = "urn:other"
        with pytest.raises(lablag.InputError, match="application urn:server, not to urn:other"):
            connect(ca_certificate="root.pem")
        assert not any(heard)
        for endpoint in plant.server.iserver.endpoints:
            endpoint.Server.ApplicationUri = "urn:server"
        assert connect(ca_certificate="root.pem") == connect(server_certificate="server.pem")
        assert heard.count("right-word") == 2 and "-word" not in caplog.text
        call(plant.stop())


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"ca_certificate": "a"}, "needs certificate, private_key"),
        (OWN | {"ca_certificate": "a", "server_certificate": "b"}, "not both"),
        (OWN | {"server_certificate": "a", "revocation_list": "b"}, "needs the ca_certificate"),
    ],
)
def test_unclear_trust_is_refused(table, words):
    with pytest.raises(lablag.InputError, match=words):
        open_source({"url": "opc.tcp://127.0.0.1:1"} | table, Path("pull.toml"))
