"""Commands start quickly: they import little, and a second process starts Numba or compiles kernels meanwhile."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest

import lablag
from lablag._utils.imports import as_if_not_installed
from lablag._utils.second_process import call_where_ready, ready_for_calls, second_process
from lablag.compiling import ahead
from lablag.compiling.signatures import KERNELS
from lablag.plants import simulate_column


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)


def run_python(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)


def test_calls_go_to_the_second_process_until_it_is_closed():
    with ready_for_calls("os:getpid"):
        other = call_where_ready(os.getpid)
        assert other != os.getpid() and call_where_ready(os.getpid) == other
        assert call_where_ready(int, "11", base=2) == 3
    assert call_where_ready(os.getpid) == os.getpid()


def test_an_error_in_the_second_process_is_raised_here_and_later_calls_still_work():
    with ready_for_calls("os:getpid"):
        with pytest.raises(ValueError, match="invalid literal"):
            call_where_ready(int, "x")
        assert call_where_ready(os.getpid) == os.getpid()


@pytest.mark.parametrize("obstacle", ["one core", "no interpreter", "a failed start"])
def test_without_a_second_process_the_work_is_done_here(monkeypatch, tmp_path, obstacle):
    if obstacle == "one core":
        monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    if obstacle == "no interpreter":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with ready_for_calls("os:no_such_function" if obstacle == "a failed start" else "os:getpid"):
        assert call_where_ready(os.getpid) == os.getpid()
        assert call_where_ready(len, bytes(1_000_000)) == 1_000_000  # more than a pipe holds


def test_a_second_process_ends_with_its_block_or_when_the_first_has_gone():
    with pytest.raises(KeyboardInterrupt), second_process("time:monotonic") as process:
        raise KeyboardInterrupt
    assert process.poll() is not None
    with second_process("time:monotonic") as process:
        process.communicate(timeout=60)  # which closes its input, as the end of the first process would
        assert process.returncode == 0


def run_command(*words):
    """Run a command in a fresh process, and give its output and the slow libraries that it imported."""
    program = """
import os, sys
os.process_cpu_count = lambda: 2
from lablag.cli import main
try:
    main(sys.argv[1:])
finally:
    print("\\n", *sorted({"numba", "pandas", "scipy"} & sys.modules.keys()), file=sys.stderr)
"""
    done = run_python(program, *map(str, words))
    return done.stdout, done.stderr.splitlines()[-1].split()


@pytest.fixture
def export(tmp_path):
    process = simulate_column(days=4, seed=3).process
    process.iloc[600:700, 1] = process.iloc[600, 1]
    process.to_csv(path := tmp_path / "process.csv")
    return path


def test_inspect_finds_the_same_faults_without_numba_or_pandas_in_its_own_process(export):
    (printed, imported), expected = run_command("inspect", export, "--json"), lablag.inspect(export)
    assert json.loads(printed) == expected and expected["tags"][1]["suspect"]
    assert imported == []


@pytest.mark.parametrize(("options", "needed"), [((), []), (("--timezone", "Europe/Berlin"), ["pandas"])])
def test_convert_imports_pandas_only_for_a_time_zone(run, export, options, needed):
    assert run_command("convert", export, *options) == (run("convert", export, *options).out, needed)


def test_a_package_is_hidden_only_inside_the_block(tmp_path, monkeypatch):
    (tmp_path / "seldom_needed.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    with as_if_not_installed("seldom_needed", "numpy"):
        assert import_module("numpy") is np
        with pytest.raises(ModuleNotFoundError):
            import_module("seldom_needed")
    assert import_module("seldom_needed").ANSWER == 42


def test_finding_faults_needs_neither_pandas_nor_pydantic():
    program = """
import sys
from lablag.inspection.fault_finding import start_numba
start_numba(monitored=True)
print(sorted({"pandas", "pyarrow", "pydantic"} & sys.modules.keys()))
"""
    assert run_python(program).stdout.strip() == "[]"


def test_the_kernels_can_be_found_with_only_the_libraries_of_a_build():
    program = """
from lablag._utils.imports import as_if_not_installed
with as_if_not_installed("pandas", "pyarrow", "pydantic", "sklearn", "safetensors", "rich", "click", "jax"):
    from lablag.compiling import ahead
    print(len([*ahead.listed_kernels("estimating"), *ahead.listed_kernels("selecting")]))
"""
    assert int(run_python(program).stdout) == sum(map(len, KERNELS.values()))


def test_the_listed_signatures_are_those_with_which_the_kernels_are_called(monkeypatch):
    called = set()

    def recording(kernel):
        def call(*arguments):
            called.add((kernel, tuple(map(numba.typeof, arguments))))
            return kernel(*arguments)

        return call

    listed = {pair for work in KERNELS for pair in ahead.listed_kernels(work)}
    kernels, plant = {kernel for kernel, _ in listed}, simulate_column(days=12, seed=1)

    for name in [name for name in sys.modules if name.startswith("lablag.")]:
        for attribute, value in list(vars(module := import_module(name)).items()):
            if any(value is kernel for kernel in kernels):
                monkeypatch.setattr(module, attribute, recording(value))
    lablag.SoftSensor("C4", "2h", folds=1).fit(plant.process[:-2], plant.lab).update(plant.process[-2:])
    lablag.select(plant.process, plant.lab, target="C4", max_dead_time="30min")
    assert called == listed


@pytest.mark.slow
def test_a_live_step_needs_no_kernel_that_was_not_prepared(tmp_path):
    plant = simulate_column(days=12, seed=1)
    lablag.SoftSensor("C4", "2h", folds=1).fit(plant.process[:-50], plant.lab).save(path := tmp_path / "c4.lablag")
    program = """
import gc, sys, numba, lablag
from lablag.compiling.ahead import prepare_live_step
from lablag.plants import simulate_column

def variants():
    return sum(len(one.signatures) for one in gc.get_objects() if type(one) is numba.core.registry.CPUDispatcher)

later = simulate_column(days=12, seed=1).process[-50:]
prepare_live_step()
before, sensor = variants(), lablag.load(sys.argv[1])
sensor.update(later[:-1]), sensor.update(later[-1:])
print(before, variants())
"""
    before, after = run_python(program, path).stdout.split()
    assert before == after != "0"


def test_only_a_kernel_that_is_not_in_the_cache_starts_a_second_process(monkeypatch):
    started = []
    monkeypatch.setattr(ahead, "second_process", lambda *words: started.append(words) or second_process("os:getpid"))
    double = numba.njit(lambda value: 2 * value)
    double(1)
    with ahead.compiling_ahead("selecting"):
        assert double(2) == 4 and not started
        assert double(0.5) == 1 and double(np.float32(1)) == 2
    assert started == [("lablag.compiling.ahead:compile_kernels", "selecting")]


def test_a_new_release_does_not_use_the_compiled_kernels_of_an_old_one():
    kernel, types = next(ahead.listed_kernels("estimating"))
    kernel.compile(types)
    assert list(Path(kernel.stats.cache_path).glob(f"*{kernel.__name__}_{lablag.__version__.replace('.', '_')}-*.nbi"))


def test_a_mistyped_command_is_compared_with_all_the_others():
    done = subprocess.run([sys.executable, "-m", "lablag", "inspct"], capture_output=True, text=True)
    assert done.returncode == 2 and "'inspect'" in done.stderr
