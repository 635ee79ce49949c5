"""Simulated plants whose true quality is known, for the demo, tests and benchmarks."""

from lablag.plants.column import simulate_column
from lablag.plants.simulation import Simulation

PLANTS = {"column": simulate_column}

__all__ = ["PLANTS", "Simulation", "simulate_column"]
