"""The benchmarks are listed by their one command, keep up with the source, and take their medians in turns."""

import importlib
import sys
from pathlib import Path

import pytest

from benchmarks.__main__ import main
from benchmarks.timing import duration, in_turns

FOLDER = Path(__file__).parents[1] / "benchmarks"
MODULES = sorted(f"{path.parent.name}.{path.stem}" for path in FOLDER.glob("*/[!_]*.py"))
SUPPORT = {"curved", "data", "knowledge_plants", "peers", "serving", "versions", "wide_plant", "workloads"}
OPTIONAL_PEERS = {"dcor", "ennemi", "numpyro", "torch"}


def test_every_benchmark_is_listed_under_its_subject_with_a_line(capsys):
    main()
    listed = set()
    for section in capsys.readouterr().out.replace("-", "_").split("\n\n")[1:]:
        title, *lines = section.splitlines()
        assert all(line.endswith(".") for line in (title, *lines))
        listed |= {f"{title.split(':')[0]}.{line.split()[0]}" for line in lines}
    assert listed == {module for module in MODULES if module.split(".")[1] not in SUPPORT}


@pytest.mark.parametrize("module", MODULES)
def test_a_benchmark_imports_and_gives_its_usage(module, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    monkeypatch.setattr(sys, "path", [*sys.path])
    subject, name = module.replace("_", "-").split(".")
    try:
        if module.split(".")[1] in SUPPORT:
            assert importlib.import_module(f"benchmarks.{module}").__doc__
            return
        monkeypatch.delitem(sys.modules, f"benchmarks.{module}", raising=False)  # or runpy would warn
        with pytest.raises(SystemExit, match=r"^0$"):
            main(subject, name, "--help")
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_PEERS:
            raise
        pytest.skip(f"{error.name} is not installed")
    assert f"python -m benchmarks {subject} {name}" in capsys.readouterr().out


@pytest.mark.parametrize(("words", "choice"), [(["sped"], "speed"), (["speed", "flee"], "fleet")])
def test_a_wrong_name_is_answered_with_the_choices(words, choice):
    with pytest.raises(SystemExit, match=f"Choose one of .*{choice}"):
        main(*words)


def test_trials_take_turns_and_give_medians():
    times = iter([9, 20, 1, 10, 2, 90])
    trials = dict.fromkeys("ab", lambda: {"seconds": next(times)})
    assert in_turns(trials, repeats=3, budget=float("inf")) == {"a": {"seconds": 2}, "b": {"seconds": 20}}
    assert [duration(one) for one in (207.2, 0.44, 0.0044, 36e-6)] == ["207 s", "0.44 s", "4.40 ms", "36.0 µs"]
