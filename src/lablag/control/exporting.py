"""`lablag export`: the compact sensor nearest to a fitted one, and the accuracy that it gives up, from a backtest."""

from dataclasses import dataclass, replace

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.errors import InputError
from lablag.control.compact import Compact
from lablag.control.fitting import fit_compact
from lablag.control.record import ControllerRecord, record_of
from lablag.evaluation.scoresheet import worst_outcome
from lablag.evaluation.verdict import ratio_in_words, scoresheet, verdict_in_words
from lablag.readers import Source
from lablag.results import ExportResult
from lablag.results.display import displayed
from lablag.sensor import SoftSensor
from lablag.timeline.splits import FEWEST_RESULTS
from lablag.training.walk_forward import Strategy, WalkForward

MOST_TERMS = 12


@dataclass(frozen=True)
class CompactStrategy(Strategy[tuple[Compact, Ints], Floats]):
    """Fits a compact sensor, with its columns of the record, and runs it through folds that are cut at rows."""

    sensor: SoftSensor
    place: int
    record: ControllerRecord
    max_tags: int

    def train(self, until: int, *, final: bool) -> tuple[Compact, Ints]:
        return fit_compact(self.sensor, self.place, self.record, until, self.max_tags)

    def run(self, model: tuple[Compact, Ints], cut: int, end: int, *, scored: bool) -> Floats:
        compact, columns = model
        return compact.run(self.record.inputs[:end, columns], self.record.samples)[0][cut:]


def export(
    sensor: SoftSensor,
    process: Source | None = None,
    lab: Source | None = None,
    *,
    target: str | None = None,
    max_tags: int = 6,
) -> tuple[Compact, ExportResult]:
    """Fit a compact sensor that a control system can run, and backtest it beside the full one.

    Parameters
    ----------
    sensor : SoftSensor
        A fitted sensor of a numeric lab result.
    process : DataFrame, path or list of these, optional
        The process readings of the fit. By default the steps that the sensor has kept are used, which may be fewer.
    lab : DataFrame, Series, path or list of these, optional
        The lab results that go with `process`.
    target : str, optional
        The target to export. It may be left out if the sensor has only one.
    max_tags : int, default 6
        The most inputs that the compact sensor may have, from 1 to 12.

    Returns
    -------
    compact : Compact
        The compact sensor: a few `terms`, each with a tag, a dead time, a filter and a gain.
    found : ExportResult
        The scores and the verdict, as `lablag export --json` prints them.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> compact, found = lablag.export(sensor, max_tags=3)
    >>> found["target"], len(compact.terms) <= 3
    ('C4', True)
    """
    name, fitted = sensor.settings.one_target(target, "export"), sensor.fitted
    if not 1 <= max_tags <= MOST_TERMS:
        raise InputError(f"Option 'max_tags': give a number from 1 to {MOST_TERMS}.")
    if sensor.settings.spectrum_preprocessing:
        raise InputError(
            "A controller cannot preprocess a spectrum, so this sensor cannot be exported. Serve it instead."
        )
    if sensor.settings.gains:
        raise InputError(
            "The exported model cannot hold the bounds of --gain. Fit with --sign in their place to export."
        )
    place = sensor.settings.target.index(name)
    if sensor.settings.flowsheet or name in sensor.settings.grades:
        raise InputError("Only a sensor of a numeric lab result can be exported, and not one of grades or duties.")
    record, backtest = record_of(sensor, place, process, lab), fitted.backtests[place]
    samples = record.samples
    if len(samples.values) < FEWEST_RESULTS:
        raise InputError(
            f"Only {len(samples.values)} result(s) lie in the steps at hand. Give the files of the fit too."
        )
    # The sensor's own cuts, wherever enough results come before them; and no later than half way.
    cuts = np.searchsorted(record.times, backtest.cuts, "right")
    cuts = cuts[np.searchsorted(samples.known, cuts) >= FEWEST_RESULTS / 2]
    if not len(cuts) or cuts[0] > samples.known[len(samples.known) // 2]:
        cuts = np.append(samples.known[len(samples.known) // 2], cuts)
    taken = np.searchsorted(record.times, backtest.results.sampled, "right") - 1
    walk = WalkForward(CompactStrategy(sensor, place, record, max_tags), cuts.tolist(), len(record.times))
    run = np.concatenate([np.full(cuts[0], np.nan), *walk.folds()])
    on_record = (taken >= 0) & (backtest.results.sampled - record.times[taken] <= fitted.engine.gap)
    estimates, (compact, columns) = np.where(on_record, run[taken], np.nan), walk.final_fit()
    compact = replace(compact, bias=compact.run(record.inputs[:, columns], samples)[2])

    sheet = scoresheet(backtest, {"compact": estimates, "sensor": backtest.at_samples["estimate"]})
    if sheet.rows.sum() < 5:
        raise InputError("Too few of the sensor's backtest results lie in these steps. Give the files of its fit.")
    judged = sheet.judge("compact")
    against = judged["against"]
    cost = f"Its error is {ratio_in_words(against['sensor']['ratio'])} that of the full one."
    found = judged | {
        "target": compact.target,
        "verdict": f"{verdict_in_words('The compact sensor', sheet, 'compact', against)} {cost}",
        "outcome": worst_outcome(one["outcome"] for rival, one in against.items() if rival != "sensor"),
        "conditions": list(sensor.settings.keep_when),
    }
    return compact, displayed("export", found)
