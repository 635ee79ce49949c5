"""Simulated plants whose truth is known, for the demo, tests and benchmarks.

Examples
--------
>>> from lablag.plants import PLANTS
>>> list(PLANTS)
['column', 'furnace', 'shift', 'vcm', 'dryer', 'fermenter']
>>> PLANTS["column"](days=10).target
'C4'
"""

from collections.abc import Callable

from lablag.plants.column import simulate_column
from lablag.plants.dryer import simulate_dryer
from lablag.plants.fermenter import simulate_fermenter
from lablag.plants.furnace import simulate_furnace
from lablag.plants.operation import EnergySimulation
from lablag.plants.shift import simulate_shift
from lablag.plants.simulation import Simulation
from lablag.plants.vcm import simulate_vcm

PLANTS: dict[str, Callable[..., Simulation | EnergySimulation]] = {
    "column": simulate_column,
    "furnace": simulate_furnace,
    "shift": simulate_shift,
    "vcm": simulate_vcm,
    "dryer": simulate_dryer,
    "fermenter": simulate_fermenter,
}
"""Each simulator, by the name that `lablag simulate` takes."""

__all__ = [
    "PLANTS",
    "EnergySimulation",
    "Simulation",
    "simulate_column",
    "simulate_dryer",
    "simulate_fermenter",
    "simulate_furnace",
    "simulate_shift",
    "simulate_vcm",
]
