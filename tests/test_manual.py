"""The manual's examples run, and it names every option."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from lablag.engine.status import Reason, reasons_in_words
from lablag.flowsheet.description import Flowsheet
from lablag.live.config import PlantConfig
from lablag.options.settings import Settings
from lablag.preprocessing.faults import Fault

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_readmes_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block("README.md", "python"), {})
    assert capsys.readouterr().out.startswith("This sensor") and (tmp_path / "c4.html").exists()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("ahead", marks=pytest.mark.slow),
        pytest.param("exploring", marks=pytest.mark.slow),
        "explaining",
        "methods/information",
        "methods/selection",
        "methods/vmstmr",
    ],
)
def test_a_pages_python(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block(f"docs/reference/{page}.md", "python"), {})
    assert capsys.readouterr().out


def test_the_settings_file(run):
    run("simulate", "column", "-o", ".", "--days", 12)
    Path("c4.toml").write_text(block("docs/reference/options.md", "toml"))
    assert run("fit", "--settings", "c4.toml", "--folds", 1).code == 0
    assert "boilup" in Path("c4.html").read_text(encoding="utf-8")


def test_the_flowsheet():
    assert Flowsheet.of(tomllib.loads(block("docs/reference/energy.md", "toml"))).order == ["heater", "column"]


def test_the_services_settings(tmp_path):
    (tmp_path / "plant.toml").write_text(block("docs/reference/live/serving.md", "toml"))
    assert PlantConfig.read(tmp_path / "plant.toml").sensors["c4"].file == tmp_path / "c4.lablag"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["tutorial", "guides/build", "guides/judge", "guides/deploy", "guides/batches", "guides/energy"]
)
def test_the_commands_of_the_tutorial_and_guides(page, run):
    """A `console` block starts a server or needs the reader's own files, so only `sh` blocks are run."""
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    if page != "tutorial":  # the guides take up the tutorial's files
        run("simulate", "column", "-o", "plant", "--days", 30)
    for name, settings in re.findall(r"```toml\n# (\S+\.toml)\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(settings, encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines()
    assert lines
    for line in lines:
        assert run(*shlex.split(line, comments=True)[1:]).code == 0, line
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})


@pytest.mark.slow
def test_the_example_of_a_new_method_passes_the_contract(tmp_path):
    package = shutil.copytree(ROOT / "src/lablag", tmp_path / "lablag")
    (package / "models/neighbours.py").write_text(block("docs/developing.md", "python"))
    table = package / "models/registry.py"
    table.write_text(
        table.read_text().replace("METHODS = {\n", "METHODS = {\n" + block("docs/developing.md", "text"), 1)
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "tests/test_contract.py",
        "-k",
        "neighbours",
        "-q",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


def test_the_generated_tables_and_signature_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "scripts/generate_options.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python scripts/generate_options.py"


def test_every_option_is_described():
    page = (ROOT / "docs/reference/options.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in page] == []


def test_every_reason_and_health_is_described():
    page = (ROOT / "docs/reference/formats.md").read_text(encoding="utf-8")
    reasons = [reasons_in_words(reason, np.zeros(0, int), [], "").removesuffix(": ") for reason in Reason]
    words = [*filter(None, reasons), *(fault.words for fault in Fault if fault)]
    assert [one for one in words if f"`{one}`" not in page] == []
