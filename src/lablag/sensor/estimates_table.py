"""Lay out an engine's estimates as the table that `predict` and `update` give."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks

from lablag._utils.arrays import Ints
from lablag.engine.core import Engine
from lablag.engine.estimates import FORECAST_COLUMNS, Estimates
from lablag.engine.risk.specification import Specification, off_specification
from lablag.engine.status import STATUS_WORDS
from lablag.engine.target import Target
from lablag.timeline.clock import to_index

_STATUS_WORDS = np.array(STATUS_WORDS, object)


def estimates_table(
    runs: list[Estimates], engine: Engine, zone: str | None, specifications: dict[str, Specification]
) -> pd.DataFrame:
    """Lay out every target's estimates as the one table that `predict` gives."""
    pairs = zip(runs, engine.targets.values(), strict=True)
    tables = [_one_table(run, engine, target, zone) for run, target in pairs]
    for table, run, target in zip(tables, runs, engine.targets.values(), strict=True):
        if specification := specifications.get(target.name):
            table["p_off_specification"] = off_specification(
                run.estimate, run.lower, run.upper, specification, target.coverage, target.limits
            )
    if len(tables) == 1:
        return tables[0]
    for name, table in zip(engine.targets, tables, strict=True):
        table.insert(5, "target", name)
    return pd.concat(tables).sort_index(kind="stable")


def _one_table(run: Estimates, engine: Engine, target: Target, zone: str | None) -> pd.DataFrame:
    """Lay out one target's estimates, with its statuses, reasons and any grades in words."""
    columns: dict[str, Any] = {"estimate": run.estimate, "lower": run.lower, "upper": run.upper}
    if grades := list(target.grades):
        columns = {
            name: _as_given(grades).take(np.nan_to_num(places).astype(int) - 1, allow_fill=True)
            for name, places in columns.items()
        }
    columns |= {"status": _texts(_STATUS_WORDS[run.status]), "reason": _texts(engine.reasons_in_words(run))}
    if grades:
        columns |= dict(zip(["value", *(f"p_{grade}" for grade in grades)], run.graded.T, strict=False))
    if target.lab_error:
        columns["true_lower"], columns["true_upper"] = target.true_interval(
            run.estimate, np.array([run.lower, run.upper])
        )
    if run.forecast.shape[1]:
        columns |= dict(zip(FORECAST_COLUMNS, run.forecast.T, strict=True))
    # For one row, pandas' usual constructor takes longer than the whole estimate.
    numbers = [one for one in columns.values() if isinstance(one, np.ndarray)]
    others = [one for one in columns.values() if not isinstance(one, np.ndarray)]
    names, places = _heading(tuple(columns), tuple(isinstance(one, np.ndarray) for one in columns.values()))
    blocks = list(zip([np.array(numbers), *others], places, strict=True))
    return create_dataframe_from_blocks(blocks, to_index(run.times, zone), names.view())


@lru_cache(maxsize=64)
def _heading(names: tuple[str, ...], are_numbers: tuple[bool, ...]) -> tuple[pd.Index[str], list[Ints]]:
    """Give the index of some columns, the places of those that hold plain numbers, and the place of each other one."""
    return pd.Index(names), [np.flatnonzero(are_numbers), *np.argwhere(np.logical_not(are_numbers))]


def _texts(words: NDArray[Any]) -> ExtensionArray:
    """Give words as a column of text."""
    return _one_text(words[0]).copy() if len(words) == 1 else pd.array(words, "str")


@lru_cache(maxsize=256)
def _one_text(word: str) -> ExtensionArray:
    """Give a column of one text. A live sensor gives the same few again and again."""
    return pd.array([word], "str")


def _as_given(grades: list[str]) -> ExtensionArray:
    """Give grades as the user wrote them: as numbers if they all are, and otherwise as text."""
    numbers = pd.to_numeric(pd.Series(grades), errors="coerce")
    return pd.array(grades, "str") if numbers.isna().any() else numbers.convert_dtypes().array
