"""The long calls to lablag, each of which runs in a worker and gives plain data."""

import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.options.files import NamedSource, SettingsFile
from lablag.workbench.worker import JobContext
lazy from lablag.historians.pulling.named import pull_named

SETTINGS, SENSOR, REPORT = "settings.toml", "sensor.lablag", "sensor.html"
READINGS, ADVICE_PAGE, AUDIT_PAGE = "readings", "advice.html", "final.html"
_REPLAYED_SHARE = 0.2


def pull(job: JobContext, source: NamedSource) -> dict[str, Any]:
    """Bring a source's folder up to date."""
    return dict(pull_named(source, job.progress))


def read(job: JobContext, chosen: SettingsFile) -> None:
    """Read the files once, and keep them in a form that the server can open at once."""
    job.progress(0, 1, "Reading the files")
    shutil.rmtree(job.folder / READINGS, ignore_errors=True)  # what a job that was stopped has left
    lablag.explore(chosen.files, chosen.lab, **chosen.options).save(job.folder / READINGS)


def find_faults(job: JobContext, chosen: SettingsFile) -> dict[str, Any]:
    """Find the shutdowns, gaps, faulty instruments and duplicates."""
    return dict(lablag.inspect(chosen.files, **chosen.options))


def find_leaks(job: JobContext, readings: Path, options: dict[str, Any]) -> dict[str, str]:
    """Find the tags that show a result before it was reported."""
    return lablag.Exploration.open(readings).leaks(**options)


def rank_tags(job: JobContext, chosen: SettingsFile) -> dict[str, Any]:
    """Select tags for each target, and class the others."""
    found = lablag.select(chosen.files, chosen.lab, **chosen.options)
    return {target: {**one.summary(), "dropped": one.dropped} for target, one in found.items()}


def fit(job: JobContext) -> dict[str, Any]:
    """Fit a run's settings file as `lablag fit --settings` does, and write the sensor and its report beside it."""
    began = time.perf_counter()
    sensor = lablag.fit(settings=job.folder / SETTINGS, progress=job.progress)
    job.progress(1, 1, "Writing the report")
    sensor.save(job.folder / SENSOR)
    lablag.write_report(sensor, job.folder / REPORT)
    return {**sensor.summary(), "seconds": time.perf_counter() - began}


def compare(job: JobContext, sensors: dict[str, Path]) -> dict[str, Any]:
    """Score some runs on the same results."""
    return dict(lablag.compare_sensors({name: lablag.load(path) for name, path in sensors.items()}))


def rank_unused(job: JobContext, chosen: SettingsFile) -> dict[str, Any]:
    """Rank the tags that a run does not use against its residuals, for each target."""
    sensor = lablag.load(job.folder / SENSOR)
    return {name: lablag.rank_unused(sensor, chosen.files, chosen.lab, target=name) for name in sensor.settings.target}


def test_on_final_period(job: JobContext, chosen: SettingsFile) -> dict[str, Any]:
    """Replay the data that is newer than a run through it, and score that."""
    found = lablag.audit(job.folder / SENSOR, chosen.files, chosen.lab, sampling_results=0)
    lablag.write_audit(found, job.folder / AUDIT_PAGE)
    kept = ("verdict", "outcome", "results_scored", "scores", "coverage", "since", "until")
    return {name: {key: dict(one)[key] for key in kept} for name, one in found["targets"].items()}


def advise(job: JobContext, chosen: SettingsFile, objective: str) -> dict[str, Any]:
    """Advise set points at the end of the record."""
    advice = lablag.load(job.folder / SENSOR).optimize(chosen.files, objective=objective)
    lablag.write_advice(advice, job.folder / ADVICE_PAGE)
    return dict(advice)


def export(job: JobContext, chosen: SettingsFile, stem: str, target: str | None, dialect: str) -> dict[str, Any]:
    """Write a run as code for a control system, in one archive with its sheet, test vectors and compact sensor."""
    job.progress(0, 2, "Fitting the compact sensor")
    sensor = lablag.load(job.folder / SENSOR)
    files = () if sensor.settings.is_compact else (chosen.files, chosen.lab)
    compact, found = lablag.export(sensor, *files, target=target)
    job.progress(1, 2, "Writing the code and its test vectors")
    contents = compact.files(stem, dialect)
    compact.sensor.save(job.folder / ".compact.lablag")
    with replacing(code_archive(job.folder)) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
        archive.write(job.folder / ".compact.lablag", f"{stem}.compact.lablag")
    (job.folder / ".compact.lablag").unlink()
    return {**found, "dialect": dialect, "files": list(contents)}


def code_archive(run: Path) -> Path:
    """Give the path of a run's exported code. It is hidden, or reading the whole project would take it for data."""
    return run / ".code.zip"


def replay(job: JobContext, chosen: SettingsFile, readings: Path, scratch: Path) -> None:
    """Play the data that is newer than a run in the dashboard. If there is none, fit a twin that stops earlier."""
    import pandas as pd

    sensor, record = lablag.load(job.folder / SENSOR), lablag.Exploration.open(readings).summary()
    start, end, seen = map(pd.Timestamp, (record["start"], record["end"], sensor.summary()["trained_until"]))
    if is_twin := end - seen < 0.01 * (end - start):
        cut = (end - _REPLAYED_SHARE * (end - start)).floor("s").isoformat()
        try:
            sensor = lablag.fit(settings=job.folder / SETTINGS, progress=job.progress, train_until=cut)
        except InputError as error:
            raise InputError(f"The record is too short to keep its last fifth for a replay. {error}") from None
    job.progress(0, 1, "Starting the service")

    def show(address: str) -> None:
        """Give the page the dashboard's address."""
        job.report({"address": address, "is_twin": is_twin})

    lablag.replay(sensor, chosen.files, chosen.lab, on_ready=show, folder=scratch)
