"""Describe a version of a sensor for later audits, and find its file again."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lablag.engine.risk.specification import Specification
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.scoresheet import worst_outcome
from lablag.evaluation.verdict import LAB_ALONE, scoresheet
from lablag.journal.entries import InstalledVersion
from lablag.journal.store import Journal
from lablag.sensor.fitted import FittedSensor

UNBOUNDED = (-math.inf, math.inf)


class Installation(NamedTuple):
    """Where and how a sensor is put in service."""

    sensor: str
    version: str
    after: int
    file: str
    stale_after: int
    specifications: Mapping[str, Specification]


def describe_version(
    fitted: FittedSensor, name: str, placed: Installation, earlier: InstalledVersion | None = None
) -> InstalledVersion:
    """Describe one target of a sensor. An `earlier` entry of the same version saves scoring its backtest again."""
    engine, target = fitted.engine, fitted.engine.targets[name]
    if earlier and earlier.version == placed.version:
        promise = earlier.backtest_error, earlier.backtest_coverage, earlier.backtest_against_lab
    else:
        promise = _promise(fitted.backtests[list(engine.targets).index(name)])
    (lowest, highest), (low, high) = target.limits, placed.specifications.get(name, UNBOUNDED)
    return InstalledVersion(
        placed.sensor,
        name,
        placed.version,
        int(placed.after),
        placed.file,
        int(engine.period),
        int(placed.stale_after),
        0 if target.grades else int(target.sample_span),
        target.coverage,
        fitted.conventions.get("units", {}).get(name, ""),
        lowest,
        highest,
        low,
        high,
        *promise,
    )


def _promise(backtest: Backtest) -> tuple[float | None, float | None, str | None]:
    """Give a backtest's error, its coverage, and its outcome beside the lab alone."""
    at = backtest.at_samples
    sheet = scoresheet(backtest, {"sensor": at["estimate"]})
    if not sheet.rows.any():
        return None, None, None
    outcomes = [sheet.compare("sensor", name)["outcome"] for name in LAB_ALONE if name in sheet.runs]
    return (
        sheet.error("sensor"),
        sheet.coverage(at["lower"], at["upper"]),
        worst_outcome(outcomes) if outcomes else None,
    )


def record_version(journal: Journal, fitted: FittedSensor, placed: Installation) -> None:
    """Journal each target's description, within a transaction, unless it is that of the last start."""
    for name in fitted.engine.targets:
        earlier = next(reversed(journal.versions(placed.sensor, name)), None)
        entry = describe_version(fitted, name, placed, earlier)
        if not earlier or earlier._replace(after=entry.after) != entry:
            journal.add([entry])


def files_by_version(paths: Iterable[Path]) -> dict[str, Path]:
    """Name each readable file by its version, which is the start of its SHA-256."""
    found = {}
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    found[hashlib.file_digest(file, "sha256").hexdigest()[:12]] = path
    return found
