"""Simulated plants whose true quality is known, for the demo, tests and benchmarks."""

from lablag.plants.column import simulate_column
from lablag.plants.furnace import simulate_furnace
from lablag.plants.simulation import Simulation

PLANTS = {"column": simulate_column, "furnace": simulate_furnace}

__all__ = ["PLANTS", "Simulation", "simulate_column", "simulate_furnace"]
