"""Schemathesis on the service's own OpenAPI description."""

import subprocess
import sys

import pytest
from web_site import TOKEN, serving

from plant_site import NEW, NEW_LAB, results, rows

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize(
    ("phases", "examples"),
    [("fuzzing", 5), pytest.param("examples,coverage,fuzzing,stateful", 200, marks=pytest.mark.slow)],
)
def test_no_server_error_and_every_reply_as_described(tmp_path, caplog, phases, examples):
    with serving(tmp_path, token=True) as site:
        site.service.lab.post("y", results(NEW_LAB[:5]), "test")
        site.service.post_rows(rows(NEW[:50]))
        options = {"checks": CHECKS, "phases": phases, "max-examples": examples, "seed": 1}
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.address}openapi.json"]
        command += [f"--{name}={value}" for name, value in options.items()]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--suppress-health-check=all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
        assert done.returncode == 0, done.stdout + done.stderr
        assert not site.service.failures and not [one for one in caplog.records if one.exc_info]
