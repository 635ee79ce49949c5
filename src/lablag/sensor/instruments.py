"""Show the health of a sensor's inputs, and let an engineer set a tag's valid range or take it out of service."""

from abc import ABC, abstractmethod

from lablag.preprocessing.health import input_health, set_in_service, set_valid_range
from lablag.results import InputHealth
from lablag.results.display import displayed
from lablag.sensor.fitted import FittedSensor, shown_faults
from lablag.timeline.clock import format_time


class SensorInstruments(ABC):
    """The base of `SoftSensor` that deals with the instruments behind its tags."""

    @property
    @abstractmethod
    def fitted(self) -> FittedSensor:
        """The engine, the backtests and all else that `fit` learned."""

    def input_health(self) -> dict[str, InputHealth]:
        """Give each input's health at the sensor's latest step, since when it has been so, and what stands in for it.

        `update` moves the sensor on, and `predict` does not.

        Returns
        -------
        dict of InputHealth
            By tag. `health` is "sound", or the words that the latest step's `reason` has for the tag.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> _ = sensor.update(plant.process.loc["2026-01-11"].assign(steam_flow=float("nan")), plant.lab)
        >>> steam = sensor.input_health()["steam_flow"]
        >>> steam["health"], steam["since"], steam["treatment"]
        ('missing', '2026-01-11T00:00:00', 'replaced')
        """
        fitted = self.fitted
        found = input_health(fitted.engine.inputs, shown_faults(fitted.engine, fitted.shown))
        by_tag = {one["tag"]: one | {"since": format_time(one["since"], fitted.zone)} for one in found}
        return displayed("input_health", by_tag)

    def take_out_of_service(self, tag: str) -> None:
        """Ignore a tag's readings from the next step on, and let the other tags stand in. `save` keeps this.

        Parameters
        ----------
        tag : str
            A measured tag that the sensor reads.

        Raises
        ------
        InputError
            If the sensor reads no such tag.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
        >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
        >>> sensor.take_out_of_service("steam_flow")
        >>> sensor.predict(plant.process.loc["2026-01-11"], plant.lab)["reason"].iloc[0]
        'out of service: steam_flow'
        """
        set_in_service(self.fitted.engine.inputs, tag, in_service=False)

    def return_to_service(self, tag: str) -> None:
        """Use a tag's readings again from the next step on, and forget any offset or other fault found in it.

        Parameters
        ----------
        tag : str
            A measured tag that the sensor reads. It may be in service already, as after a repair.

        Raises
        ------
        InputError
            If the sensor reads no such tag.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
        >>> sensor.take_out_of_service("steam_flow")
        >>> sensor.return_to_service("steam_flow")
        >>> sensor.input_health()["steam_flow"]["in_service"]
        True
        """
        set_in_service(self.fitted.engine.inputs, tag, in_service=True)

    def set_valid_range(self, tag: str, low: float | None, high: float | None) -> None:
        """Set the readings that a tag's instrument can truly give, from the next step on. `save` keeps this.

        The other tags stand in for any other reading. A new fit takes its ranges from the option `valid_range`.

        Parameters
        ----------
        tag : str
            A measured, numeric tag that the sensor reads.
        low, high : float or None
            The ends of the range, in the tag's unit. None is the end that the fit learned.

        Raises
        ------
        InputError
            If the sensor reads no such numeric tag, or the range is empty.

        Examples
        --------
        >>> import lablag
        >>> from lablag.plants import simulate_column
        >>> plant = simulate_column(days=12, faults=False)
        >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
        >>> sensor.set_valid_range("steam_flow", 0, 40)
        >>> sensor.input_health()["steam_flow"]["valid_range"]
        [0.0, 40.0]
        """
        set_valid_range(self.fitted.engine.inputs, tag, low, high)
