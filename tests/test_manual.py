"""The manual's examples run, and it names every option."""

import re
import tomllib
from pathlib import Path

import pytest

from lablag.flowsheet.description import Flowsheet
from lablag.live.config import PlantConfig
from lablag.settings import Settings

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_readmes_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block("README.md", "python"), {})
    assert capsys.readouterr().out.startswith("This sensor") and (tmp_path / "c4.html").exists()


@pytest.mark.parametrize("page", ["explaining", "information", "selection", "vmstmr"])
def test_a_pages_python(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block(f"docs/{page}.md", "python"), {})
    assert capsys.readouterr().out


def test_the_settings_file(run):
    run("simulate", "column", "-o", ".", "--days", 12)
    Path("c4.toml").write_text(block("docs/options.md", "toml"))
    assert run("fit", "--settings", "c4.toml", "--folds", 1).code == 0
    assert "boilup" in Path("c4.html").read_text(encoding="utf-8")


def test_the_flowsheet():
    assert Flowsheet.of(tomllib.loads(block("docs/energy.md", "toml"))).order == ["heater", "column"]


def test_the_services_settings(tmp_path):
    (tmp_path / "plant.toml").write_text(block("docs/serving.md", "toml"))
    assert PlantConfig.read(tmp_path / "plant.toml").sensors["c4"].file == tmp_path / "c4.lablag"


def test_every_option_is_described():
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []
