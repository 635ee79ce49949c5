"""Ask a fitted sensor why it estimates what it does, what planned moves would do, and which set points to use."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from lablag._utils.errors import InputError
from lablag.inspection.plans import Moves, read_moves
from lablag.inspection.what_if import what_if
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources
from lablag.readers import Source
from lablag.readers.timestamps.stamps import check_same_clock, read_moment
from lablag.results import AdviceResult
from lablag.results.display import displayed
from lablag.sensor.explaining.explanation import Explanation, explain, for_shap
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.replay import estimates_through, zone_of
from lablag.timeline.clock import parse_duration

type Moment = str | datetime


class SensorQuestions(ABC):
    """The base of `SoftSensor` that answers questions, none of which changes the sensor."""

    @property
    @abstractmethod
    def settings(self) -> Settings:
        """The checked options that the sensor was fitted with."""

    @property
    @abstractmethod
    def fitted(self) -> FittedSensor:
        """The engine, the backtests and all else that `fit` learned."""

    @abstractmethod
    def read(self, process: Source | None, lab: Source | None) -> Sources:
        """Read new tables as those of the fit were read."""

    def _parse_time(self, time: str | datetime) -> int:
        """Turn a user's time into nanoseconds on the sensor's clock."""
        stamps = read_moment(time, self.settings.timezone)
        check_same_clock({"this sensor": self.fitted.zone, repr(str(time)): stamps.zone})
        return int(stamps.times[0])

    def explain(
        self,
        process: Source | None = None,
        lab: Source | None = None,
        *,
        at: Moment | Sequence[Moment] | pd.Index | None = None,
        since: Moment | None = None,
        target: str | None = None,
    ) -> Any:
        """Say why an estimate is what it is, or why it moved. The sensor does not change.

        Parameters
        ----------
        process : DataFrame, path or list of these, optional
            New process readings, which are read as those of the fit were. For a time of the backtest that is older
            than the steps that the sensor keeps, they must hold the readings around it.
        lab : DataFrame, Series, path or list of these, optional
            Lab results. Those that the sensor has already taken in are skipped.
        at : str, datetime or list of these, optional
            The time to explain. By default it is the last step of the tables or, with none, that the sensor has seen.
        since : str or datetime, optional
            Explain the change since this time, and not the departure from the tags' usual levels.
        target : str, optional
            The target to explain. It may be left out if the sensor has only one.

        Returns
        -------
        shap.Explanation
            A base and values that add up to the estimate, with a row for each time if `at` has several.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> why = sensor.explain(plant.process["2026-01-11":], plant.lab)
        >>> "steam_flow" in why.feature_names
        True
        """
        found = for_shap(self.explanations(process, lab, at=at, since=since, target=target))
        return found if is_list_like(at) else found[0]

    def explanations(
        self,
        process: Source | None = None,
        lab: Source | None = None,
        *,
        at: Moment | Sequence[Moment] | pd.Index | None = None,
        since: Moment | None = None,
        target: str | None = None,
    ) -> list[Explanation]:
        """Explain estimates as `explain` does, but as plain data and without importing shap.

        Parameters
        ----------
        process : DataFrame, path or list of these, optional
            New process readings, which are read as those of the fit were. For a time of the backtest that is older
            than the steps that the sensor keeps, they must hold the readings around it.
        lab : DataFrame, Series, path or list of these, optional
            Lab results. Those that the sensor has already taken in are skipped.
        at : str, datetime or list of these, optional
            The time to explain. By default it is the last step of the tables or, with none, that the sensor has seen.
        since : str or datetime, optional
            Explain the change since this time, and not the departure from the tags' usual levels.
        target : str, optional
            The target to explain. It may be left out if the sensor has only one.

        Returns
        -------
        list of Explanation
            One for each time, with its `estimate`, its `base`, and the shares of the `tags` and of `others`.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> [why] = sensor.explanations(at="2026-01-10 12:00")
        >>> why.target, why.time
        ('C4', '2026-01-10T12:00:00')
        """
        name = self.settings.one_target(target, "explain")
        moments: Any = at if is_list_like(at) else [at]
        if not len(moments):
            raise InputError("Give at least one time to explain.")
        first, *times = (None if time is None else self._parse_time(time) for time in (since, *moments))
        return explain(self.fitted, self.read(process, lab), self.settings, name, times, first)

    def what_if(
        self,
        moves: Moves,
        process: Source | None = None,
        lab: Source | None = None,
        *,
        horizon: str | timedelta | None = None,
    ) -> pd.DataFrame:
        """Give the estimate's response to planned moves, from where the sensor stands and without changing it.

        No lab result arrives meanwhile, and no input check doubts the plan. Derived tags follow the tags that they
        read. All other tags are held, even a temperature downstream that would follow in the plant.

        Parameters
        ----------
        moves : dict or DataFrame
            For each tag, the amount of a step now, as in ``{"steam": 0.5}``, or of steps at later times, which add up,
            as in ``{"steam": {"0min": 0.5, "2h": -0.5}}``. A category takes a level. A table holds planned values, each
            of which lasts until the next. Times are durations from the last step, or moments.
        process : DataFrame, path or list of these, optional
            New process readings, which are read as those of the fit were. The plan starts where they end.
        lab : DataFrame, Series, path or list of these, optional
            Lab results. Only those that were reported by the last step count.
        horizon : str or timedelta, optional
            How far to look. By default it is until the sensor's longest lag has passed since the last move.

        Returns
        -------
        DataFrame
            One row a future step, indexed by time: the `estimate` with the moves, the estimate `without_moves`, their
            `difference`, a `reason` for doubt such as a tag outside its training range, and `target` if there are
            several. A graded target is on the scale where its first grade is 1.

        Raises
        ------
        InputError
            If a move names no measured tag of the sensor, or lies in the past or after the horizon.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
        >>> response = sensor.what_if({"steam_flow": 0.2}, horizon="4h")
        >>> len(response), bool(response["difference"].iloc[-1] < 0)
        (48, True)
        """
        try:
            span = None if horizon is None else parse_duration(horizon).value
        except ValueError as error:
            raise InputError(f"The horizon {error}.") from None
        moved, sources = self.fitted.moving_copy(), self.read(process, lab)
        estimates_through(moved, sources, self.settings)
        plan = read_moves(moves, moved.engine.inputs, lambda time: self._parse_time(time) - moved.engine.last_step)
        return what_if(moved.engine, plan, span, zone_of(moved, sources))

    def optimize(
        self,
        process: Source,
        *,
        objective: str = "energy",
        at: Moment | None = None,
        after: Moment | Sequence[Moment] = (),
        flowsheet: str | os.PathLike[str] | dict[str, Any] | None = None,
    ) -> AdviceResult:
        """Advise set points that keep the production and use less energy. The sensor needs a flowsheet.

        Parameters
        ----------
        process : DataFrame, path or list of these
            The latest process readings.
        objective : {"energy", "cost", "co2e"}, default "energy"
            What to minimise.
        at : str or datetime, optional
            The present time. By default it is the last step of `process`.
        after : str, datetime or list of these, optional
            The times of the earlier stages of this move, which the last advice gives as ``["stage"]["times"]``. The
            plant's response to them is checked, and the next stage advised. `process` must begin before the first.
        flowsheet : path or dict, optional
            The fit's flowsheet with other limits, steps, prices or emission factors.

        Returns
        -------
        AdviceResult
            The dictionary that `lablag optimize --json` prints: the moves, what they save and what prevents more.

        Examples
        --------
        >>> import tomllib, lablag
        >>> from lablag.plants import simulate_dryer
        >>> plant = simulate_dryer(days=14, faults=False)
        >>> quick = {"model": {"epochs": 2, "hidden": 4}, "folds": 1}
        >>> sensor = lablag.SoftSensor(flowsheet=tomllib.loads(plant.flowsheet), **quick).fit(plant.process)
        >>> sensor.optimize(plant.process, objective="cost")["objective"]
        'cost'
        """
        from lablag.sensor.advising import advise_from

        sources = self.read(process, None)
        now = None if at is None else self._parse_time(at)
        earlier = [self._parse_time(time) for time in ([after] if isinstance(after, str | datetime) else after)]
        return displayed("advice", advise_from(self.fitted, sources, self.settings, objective, now, earlier, flowsheet))
