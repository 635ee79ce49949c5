"""A real Dask cluster of two worker processes gives what a local run gives, and survives losing a worker."""

import json
import os
import socket
import subprocess
import sys
import time
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import lablag
from helpers import assert_same_estimates, linear_plant
from lablag import InputError
from lablag._utils.workers import cluster_map
from lablag.evaluation import tuning
from lablag.models.registry import METHODS
from lablag.options.settings import Settings
from lablag.plants import simulate_dryer
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.sensor import fleets
from lablag.training import shortlist

distributed = pytest.importorskip("distributed")
connection = pytest.importorskip("lablag._utils.dask_connection")

PROCESS, LAB, _ = linear_plant(steps=720)
QUICK = {"target": "y", "lab_delay": "1h", "method": "lasso", "select": False, "lab_inputs": False, "folds": 2}
SETTINGS = 'files = "process.csv"\nlab = "lab.csv"\nlab_delay = "1h"\nmethod = "pls"\nselect = false\nfolds = 1\n'


def started(workers):
    """One retry, not Dask's three, since each costs a worker's restart."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
    )


@pytest.fixture(scope="module")
def site():
    with started(2) as site:
        yield site


@pytest.fixture
def address(site):
    site.wait_for_workers(2, 60)
    return site.scheduler_address


def soon(condition):
    end = time.monotonic() + 20
    while not condition() and time.monotonic() < end:
        time.sleep(0.05)
    return condition()


def tasks_run(site):
    return sum(one.state_counts["memory"] for one in site.scheduler.task_prefixes.values())


def both_ways(site, work):
    before = tasks_run(site)
    with lablag.cluster(site.scheduler_address):
        remote = work()
    assert tasks_run(site) > before
    return work(), remote


@pytest.mark.parametrize("own", [{}, {"method": "gp", "model": METHODS["gp"].tiny}], ids=["whole", "resumed"])
def test_folds_equal_a_local_runs(site, capfd, own):
    local, remote = both_ways(site, lambda: lablag.SoftSensor(**QUICK | own).fit(PROCESS[:600], LAB[:98]))
    assert_same_estimates(local.predict(PROCESS, LAB), remote.predict(PROCESS, LAB), 0)
    assert local.summary()["targets"]["y"]["scores"] == remote.summary()["targets"]["y"]["scores"]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("sampler", ["tpe", pytest.param("ei", marks=pytest.mark.slow)])
def test_tuning_equals_a_local_runs(site, sampler):
    local, remote = both_ways(site, lambda: lablag.tune(PROCESS, LAB, **QUICK, trials=12, sampler=sampler))
    assert [one | {"seconds": 0} for one in local["trials"]] == [one | {"seconds": 0} for one in remote["trials"]]
    assert local["targets"] == remote["targets"]


def test_tag_scores_equal_a_local_runs(site):
    noise = np.random.default_rng(0).normal(size=(70, len(PROCESS)))
    settings = Settings.checked(QUICK | {"max_dead_time": "1h"})
    data = prepare(
        read_sources(PROCESS.assign(**{f"n{at}": one for at, one in enumerate(noise)}), LAB, settings), settings
    )
    local, remote = both_ways(
        site, lambda: shortlist.shortlist(data.steps, data.sampling, data.results["y"], settings, 8)
    )
    assert local == remote and "a" in local.dead_times


@pytest.mark.slow
def test_a_flowsheets_folds_equal_a_local_runs(site):
    run = simulate_dryer(days=46, seed=3)
    options = {"flowsheet": tomllib.loads(run.flowsheet), "model": METHODS["locgnn"].tiny, "folds": 1}
    local, remote = both_ways(site, lambda: lablag.SoftSensor(**options).fit(run.process[:1000]))
    assert_same_estimates(local.predict(run.process), remote.predict(run.process), 1e-4)  # single precision


def test_a_table_travels_once_and_nothing_is_left_behind(site, address, tmp_path):
    def work(table, item):
        (tmp_path / str(item)).touch()
        time.sleep(0.3)
        return os.getpid(), table[item]

    def held():
        return [key for key in list(site.scheduler.tasks) if "loads" in key]

    work = partial(work, np.arange(2e6))  # beyond the size that Dask warns of
    with lablag.cluster(address):
        processes, values = zip(*cluster_map(work, range(6)), strict=True)
        assert values == tuple(range(6)) and len(set(processes)) == 2
        sent, results = held(), cluster_map(work, range(100))
        next(results)
        results.close()
        assert len(sent) == 1 and soon(lambda: list(site.scheduler.tasks) == sent)
    assert len(list(tmp_path.iterdir())) < 20 and soon(lambda: not site.scheduler.tasks)


def test_bad_input_on_a_worker_reads_as_it_does_here(address):
    messages = []
    for scheduler in (None, address):
        with lablag.cluster(scheduler), pytest.raises(InputError, match="do not work") as caught:
            lablag.SoftSensor(**QUICK, model={"alpha": "much"}).fit(PROCESS, LAB)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.slow
def test_a_fleet_goes_on_past_its_failures(run, address):
    PROCESS.to_csv("process.csv")
    LAB.to_csv("lab.csv")
    Path("good.toml").write_text(SETTINGS + 'target = "y"')
    Path("absent.toml").write_text(SETTINGS + 'target = "yy"')
    Path("broken.toml").write_text("target = ")
    Path("flowsheet.toml").write_text('production = "powder"\n[blocks.dryer]')
    for name, output in (("one", "twin.lablag"), ("two", "Twin.sensor")):  # their reports would meet
        Path(f"{name}.toml").write_text(SETTINGS + f'target = "y"\noutput = "{output}"')

    local = run("fleet", ".", "--json")
    found = {one["name"]: one for one in json.loads(local.out)["sensors"]}
    assert local.code == 1 and list(found) == ["absent", "broken", "good", "one", "two"]
    assert [name for name, one in found.items() if one["outcome"] == "fitted"] == ["good"]
    assert "'yy'" in found["absent"]["error"] and "'two.toml'" in found["one"]["error"]
    estimates = lablag.load("good.lablag").predict(PROCESS, LAB)
    Path("good.lablag").unlink()

    remote = run("fleet", ".", "--scheduler", address)
    assert remote.code == 1 and all((one["error"] or one["verdict"]) in remote.out for one in found.values())
    assert_same_estimates(lablag.load("good.lablag").predict(PROCESS, LAB), estimates, 0)
    assert [path.name for path in Path().glob("*.html")] == ["good.html"]
    assert run("fleet", "nowhere").code == 2


@pytest.mark.parametrize(("code", "message"), [(-9, "killed by signal 9"), (1, "crashed (KeyError: 3)")])
def test_a_crash_is_a_failed_sensor(run, monkeypatch, code, message):
    Path("y.toml").write_text(SETTINGS)
    crashed = subprocess.CompletedProcess([], code, "", "Traceback\nKeyError: 3\n")
    monkeypatch.setattr(fleets.subprocess, "run", lambda *_, **__: crashed)
    done = run("fleet", ".")
    assert done.code == 1 and message in done.out


def test_a_search_survives_losing_the_worker_that_holds_its_table(address, tmp_path, monkeypatch):
    def fatal_once(tuning_data, trial, run_trial=tuning.run_trial):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return run_trial(tuning_data, trial)

    local = lablag.tune(PROCESS, LAB, **QUICK, trials=4)
    with lablag.cluster(address), monkeypatch.context() as patch:
        patch.setattr(tuning, "partial", lambda _, tuning_data: partial(fatal_once, tuning_data))
        remote = lablag.tune(PROCESS, LAB, **QUICK, trials=4)
    assert (tmp_path / "died").exists()
    assert [one["score"] for one in remote["trials"]] == [one["score"] for one in local["trials"]]


@pytest.mark.slow
def test_work_that_kills_every_worker_fails_alone(run, address, monkeypatch):
    def fit(one):
        return os._exit(1) if one.name == "b" else one.failed("It ran.")

    for name in "abcd":
        Path(f"{name}.toml").write_text(SETTINGS)
    monkeypatch.setattr(fleets, "fit_in_subprocess", fit)
    errors = [one["error"] for one in json.loads(run("fleet", ".", "--scheduler", address, "--json").out)["sensors"]]
    assert "died on it" in errors.pop(1) and errors == ["It ran."] * 3
    with lablag.cluster(address), pytest.raises(InputError, match="too little memory"):
        list(cluster_map(os._exit, [1]))


def test_workers_need_the_same_version(address, monkeypatch):
    monkeypatch.setattr(connection, "__version__", "9.9")
    with pytest.raises(InputError, match=r"Install lablag 9\.9 on every worker"), lablag.cluster(address):
        pass


@pytest.mark.parametrize(
    "text", ["", "127.0.0.1", "tcp://127.0.0.1:port", "tcp://127.0.0.1:99999", "pigeon://127.0.0.1:0"]
)
def test_a_malformed_address(text):
    with pytest.raises(InputError, match="tcp://HOST:8786"), lablag.cluster(text):
        pass


def test_the_dashboards_port_is_no_scheduler(site, monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_WAIT", 0.5)
    with pytest.raises(InputError, match="dashboard"), lablag.cluster(f"127.0.0.1:{site.scheduler.http_server.port}"):
        pass


def test_no_scheduler_or_no_workers(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_WAIT", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler"), lablag.cluster(f"127.0.0.1:{deaf.getsockname()[1]}"):
            pass
    with started(0) as empty, pytest.raises(InputError, match="dask worker"), lablag.cluster(empty.scheduler_address):
        pass


def test_tls_without_certificates_gives_one_message(address, tmp_path):
    (tmp_path / "y.toml").write_text(SETTINGS)
    words = ["-m", "lablag", "fleet", tmp_path, "--scheduler", address.replace("tcp", "tls")]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "certificates" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_losing_the_scheduler():
    with started(1) as site, lablag.cluster(site.scheduler_address):
        results = cluster_map(time.sleep, [0, 1, 1])
        next(results)
        site.close()
        with pytest.raises(InputError, match=r"was lost|no workers"):
            list(results)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dask\]"'), lablag.cluster("tcp://127.0.0.1:0"):
        pass
