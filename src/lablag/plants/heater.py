"""A heater whose outlet temperature is controlled: its hot wall stores heat and leaks some."""

from typing import NamedTuple

from lablag.plants.balances import ZERO_CELSIUS, fouled


class Heater(NamedTuple):
    """A heater that holds its outlet temperature, and whose wall stores heat and radiates some away."""

    conductance: float  # GJ/h per K, from wall to stream
    capacity: float  # GJ/K, of the wall
    lag: float  # h
    leak: float  # GJ/h from a wall at 1,000 K

    def fire(
        self, absorbed: float, outlet: float, wall: float, ambient: float, fouling: float
    ) -> tuple[float, float, float]:
        """Give the duty and the loss in GJ/h, and the wall's warming in K/h, as the stream absorbs `absorbed` GJ/h."""
        warming = (outlet + absorbed / fouled(self.conductance, fouling) - wall) / self.lag
        loss = self.leak * (((wall + ZERO_CELSIUS) / 1000) ** 4 - ((ambient + ZERO_CELSIUS) / 1000) ** 4)
        return absorbed + loss + self.capacity * warming, loss, warming
