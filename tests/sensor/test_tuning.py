"""`tune` searches on the older results only, keeps its search, and reports without flattery."""

import json
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import optuna
import pytest
from scipy.stats import norm

import lablag
from helpers import linear_plant
from lablag import InputError
from lablag.evaluation import tuning
from lablag.evaluation.expected_improvement import ExpectedImprovementSampler, expected_improvement
from lablag.evaluation.trials import TuningData, fold_scoresheets, relative_error, score_trial, with_choices
from lablag.models.registry import LISTED, METHODS, SearchRange
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.training.lab_strategy import choose_cuts

PROCESS, LAB, _ = linear_plant(steps=720)
QUICK = {"target": "y", "lab_delay": "1h", "method": "lasso", "select": False, "lab_inputs": False, "folds": 2}


def tune(process=PROCESS, lab=LAB, **options):
    return lablag.tune(process, lab, **(QUICK | options))


def history(found):
    return [(one["settings"], one["state"], one["score"]) for one in found["trials"]]


@pytest.fixture(scope="module")
def found():
    return tune(trials=12)


def test_the_defaults_come_first_and_poor_trials_are_pruned(found):
    assert history(found)[0] == ({}, "complete", 1.0) and len(found["trials"]) == 12
    assert {(one["state"], one["folds"]) for one in found["trials"]} == {("complete", 2), ("pruned", 1)}
    assert list(found["space"]) == ["alpha"]
    assert list(found["targets"]["y"]["scores"]) == ["tuned", "defaults", "last_result", "running_mean", "pls"]


def test_the_held_out_part_changes_nothing_in_the_search(found):
    process, lab, cut = PROCESS.copy(), LAB.copy(), found["held_out_after"]
    process[process.index > cut] *= -3
    lab[lab.index + np.timedelta64(1, "h") > cut] += 5
    other = tune(process, lab, trials=12)
    assert history(other) == history(found)
    assert other["targets"]["y"]["scores"]["tuned"]["rmse"] > 5 * found["targets"]["y"]["scores"]["tuned"]["rmse"]
    assert found["targets"]["y"]["results_scored"] == pytest.approx(len(LAB) / 4, abs=3)


def test_a_killed_search_carries_on_as_if_unbroken(found, tmp_path, monkeypatch):
    journal = tmp_path / "y.journal"
    tune(trials=7, study=journal)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(tuning, "score_trial", lambda *_: sys.exit())
        tune(trials=12, study=journal)
    journal.write_bytes(journal.read_bytes() + b'{"op_code":4,"wor')
    resumed = tune(trials=12, study=journal)
    assert resumed["resumed"] == 7 and history(resumed) == history(found)

    for change in ({"lab": LAB + 1}, {"lab_delay": "2h"}):
        afresh = tune(trials=2, study=journal, **change)
        assert afresh["resumed"] == 0 and len(afresh["trials"]) == 2 and "afresh" in afresh["notes"][-1]


def test_a_trial_is_the_backtest_and_can_be_sent_elsewhere():
    settings = Settings.checked(QUICK | {"sample_window": "30min"})
    data = prepare(read_sources(PROCESS, LAB, settings), settings)
    cuts = choose_cuts(data.steps, data.sampling, data.results, data.now, settings.model_copy(update={"folds": 2}))
    tuning_data = TuningData(data.steps, data.results, data.now, cuts, settings)
    own = np.concatenate([sheet.runs["trial"] for [sheet] in fold_scoresheets(tuning_data, settings)])
    [backtest] = lablag.SoftSensor(**QUICK, sample_window="30min").fit(PROCESS, LAB).fitted.backtests
    # The first composite may begin before the scored folds do.
    np.testing.assert_allclose(own[1:], backtest.at_samples["estimate"][-len(own) + 1 :])
    function, *arguments = pickle.loads(pickle.dumps((score_trial, tuning_data, settings)))
    assert function(*arguments) == score_trial(tuning_data, settings)


def test_a_mistyped_result_does_not_swamp_the_scores(found):
    lab = LAB.copy()
    lab.iloc[60] *= 100
    scores = [[one["score"] for one in run["trials"][:5]] for run in (tune(lab=lab, trials=5), found)]
    np.testing.assert_allclose(*scores, rtol=0.25)  # one result fewer to learn from moves them a little


def test_targets_count_alike_whatever_their_units():
    settings = Settings.checked({"target": ["small", "large"]})
    assert relative_error([[1e-6 / 16, 1e6]], [[1e-6, 1e6], [5.0, 5.0]], settings) == pytest.approx(0.5)


def test_a_gain_that_does_not_last_is_reported_first(monkeypatch):
    def misleading(tuning_data, settings, carry_on):
        return [[1 / settings.model.get("alpha", 1e-9)]] * 2

    monkeypatch.setattr(tuning, "score_trial", misleading)
    result = tune(trials=12)["targets"]["y"]
    assert result["outcome"] == "worse" and result["verdict"].startswith("Tuning did not help")


def test_a_failing_trial_does_not_end_the_search(monkeypatch, tmp_path):
    def fragile(tuning_data, settings, carry_on):
        if settings.model:
            raise RuntimeError("<b>diverged</b>")
        return score_trial(tuning_data, settings, carry_on)

    monkeypatch.setattr(tuning, "score_trial", fragile)
    found = tune(trials=3)
    assert [one["state"] for one in found["trials"]] == ["complete", "failed", "failed"] and found["best"] == {}
    lablag.write_tuning(found, tmp_path / "y.html")
    assert "&lt;b&gt;diverged" in (tmp_path / "y.html").read_text(encoding="utf-8")


def test_a_finite_space_is_exhausted_without_repeats():
    found = tune(model={"alpha": 0.01}, select=None, lab_inputs=None, folds=1)
    tried = [tuple(one["settings"].items()) for one in found["trials"]]
    assert found["stopped"] == "exhausted" and len(set(tried)) == len(tried) == 5
    assert found["options"]["model"] == {"alpha": 0.01}


def test_a_spent_budget_still_runs_the_defaults():
    found = tune(budget="1ms")
    assert found["stopped"] == "budget" and len(found["trials"]) == 1


def test_fit_takes_the_settings_file_from_any_folder(run, monkeypatch):
    PROCESS.to_csv("process.csv")
    LAB.to_csv("lab.csv")
    Path("out").mkdir()
    Path("y.toml").write_text('output = "y.lablag"\nselect = false\nlimits = { y = [0, inf] }')
    words = "process.csv --lab lab.csv --target y --lab-delay 1h --method pls --folds 1 --exclude c --settings y.toml"
    done = run("tune", *words.split(), "--trials", 8, "--sampler", "ei", "-o", "out/tuned.toml", "--json")
    found, written = json.loads(done.out), tomllib.loads(Path("out/tuned.toml").read_text())
    assert written["files"] == ["../process.csv"] and written["exclude"] == ["c"] and found["best"]
    assert written["model"] == {"n_components": found["best"]["n_components"]}
    assert found["targets"]["y"]["verdict"] in Path("out/tuned.html").read_text(encoding="utf-8")
    assert run("tune", "--settings", "out/tuned.toml", "-o", "out/tuned.toml").code == 2
    monkeypatch.chdir("out")
    assert run("fit", "--settings", "tuned.toml").code == 0
    assert lablag.load("../y.lablag").settings.model == written["model"]


@pytest.mark.parametrize("name", LISTED)
def test_a_space_holds_only_settings_of_its_method(name):
    method = METHODS[name]
    assert tuning.distributions(method.search) and not method.search.keys() & method.brief.keys()
    for end in (0, -1):
        ends = {
            key: ((one.low, one.high) if isinstance(one, SearchRange) else one)[end]
            for key, one in method.search.items()
        }
        settings = Settings.checked(with_choices({"target": "y"}, ends))
        if method.members:
            assert not settings.model
        else:
            assert settings.model.items() <= method.build(settings.model, 0).get_params().items()


def test_expected_improvement_is_its_integral():
    mean, deviation = np.array([0.0, 1.5, -2.0]), np.array([1.0, 0.5, 3.0])
    integrals = [norm(*one).expect(lambda f: 0.3 - f, ub=0.3) for one in zip(mean, deviation, strict=True)]
    np.testing.assert_allclose(expected_improvement(mean, deviation, 0.3), integrals, rtol=1e-6)
    assert expected_improvement(np.zeros(1), np.ones(1), 0.0) == pytest.approx(1 / np.sqrt(2 * np.pi))
    assert expected_improvement(np.array([-1.0, 1.0]), np.zeros(2), 0.0).tolist() == [1, 0]


def test_expected_improvement_finds_a_minimum():
    space = tuning.distributions(
        {"rate": SearchRange(1e-4, 1.0, log=True), "depth": SearchRange(1, 9), "flag": (False, True)}
    )
    study = optuna.create_study(sampler=ExpectedImprovementSampler(space, seed=0, startup=5))
    for _ in range(25):
        trial = study.ask(space)
        rate, depth, flag = trial.params.values()
        study.tell(trial, (np.log10(rate) + 3) ** 2 + (depth - 6) ** 2 / 4 + (not flag))
    assert study.best_value < 0.05  # 25 random draws reach this about one time in seven


def test_tuning_needs_no_pytorch():
    script = "import sys, lablag.sensor.studies.tuning; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "5"}, "'budget'.*no unit"),
        ({"budget": "0s"}, "longer than zero"),
        ({"trials": 1}, "2 or more"),
        ({"sampler": "eii"}, "Did you mean 'ei'"),
        ({"model": {"alpha": 0.1}}, "nothing left to search"),
        ({"model": {"alfa": 0.1}}, "no setting 'alfa'"),
        ({"method": "auto", "model": {"alpha": 0.1}}, "is a blend"),
        ({"lab": LAB[:26]}, "Too few results of 'y' to tune"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        tune(**options)


def test_another_file_is_never_taken_for_the_journal(tmp_path):
    (other := tmp_path / "notes.journal").write_text("Monday: tray 4 fouled")
    with pytest.raises(InputError, match="not a search's journal"):
        tune(study=other)
    assert other.read_text() == "Monday: tray 4 fouled"
