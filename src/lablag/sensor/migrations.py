"""Bring a file of an earlier format up to the present one, before anything is built from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lablag.evaluation.baselines import Baselines
from lablag.timeline.results import LabResults

Arrays = dict[str, Any]


def migrated(content: Any, arrays: Arrays, saved_format: int) -> tuple[Any, Arrays]:
    """Formats 1 and 2 lack only fields that have defaults, so they are read as format 3."""
    if saved_format < 4:
        for tracker in _nodes(content, "engine.tracker.Tracker"):
            _add_known_range(tracker["ledger"]["fields"]["arrays"]["dict"], arrays)
        for fitted in _nodes(content, "sensor.fitted.Fitted"):
            for backtest, tracker in zip(fitted["backtests"], fitted["engine"]["fields"]["trackers"], strict=True):
                _add_running_mean(backtest["fields"], tracker["fields"]["target"]["fields"], arrays)
    return content, arrays


def _nodes(tree: Any, kind: str) -> Iterator[dict[str, Any]]:
    """The fields of every stored object of one type."""
    if isinstance(tree, dict) and tree.get("type") == kind:
        yield tree["fields"]
    elif isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch, kind)


def _put(entries: dict[str, Any], new: Arrays, arrays: Arrays) -> None:
    for name, array in new.items():
        arrays[key := f"migrated/{len(arrays)}"] = array
        entries[name] = {"array": key}


def _add_known_range(ledger: dict[str, Any], arrays: Arrays) -> None:
    """Every trusted result so far counts as confirmed."""
    value, signed, wild = (arrays[ledger[name]["array"]] for name in ("value", "signed", "wild"))
    trusted, count = np.where(wild, np.nan, value + signed), len(value)
    new = {
        "lowest": np.fmin.accumulate(np.append(np.inf, trusted))[1:],
        "highest": np.fmax.accumulate(np.append(-np.inf, trusted))[1:],
        "run outside": np.zeros(count, np.int64),
        "deviation before": np.zeros(count),
        "unconfirmed": np.zeros(count, bool),
        "confirmed": np.zeros(count, bool),
    }
    _put(ledger, new, arrays)


def _add_running_mean(backtest: dict[str, Any], target: dict[str, Any], arrays: Arrays) -> None:
    """Report times were not kept, so each result is taken to have had the target's usual delay."""
    at_samples = backtest["at_samples"]["dict"]
    if "last_result" not in at_samples:  # a duty has no lab
        return
    sampled, measured, wild = (arrays[backtest[name]["array"]] for name in ("sampled", "measured", "wild"))
    last, grades = arrays[at_samples["last_result"]["array"]], len(target.get("grades", {"tuple": []})["tuple"])
    new = Baselines(LabResults(sampled, sampled + target["delay"], measured), wild, ~np.isnan(last), grades).from_lab()
    new["last_result"] = np.where(np.isin(last, measured[~wild]), last, new["last_result"])
    _put(at_samples, new, arrays)
