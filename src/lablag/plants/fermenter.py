"""A fed-batch fermenter: a mould grows on its charge of sugar, and then makes an antibiotic on a slow feed.

Amounts are in kg, volumes in m³ and times in hours, so that concentrations are in g/L. All batches are integrated side
by side, and then laid end to end.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lablag._utils.arrays import Flags, Floats, Ints
from lablag._utils.errors import InputError
from lablag.plants.simulation import HOUR, SignalGenerator, Simulation

STEP_HOURS = 0.5
# The mass fraction of carbon. Residue is dead cells, spoiled product and any contaminant.
CARBON = {"biomass": 0.48, "substrate": 0.40, "titre": 0.57}
GAS_CARBON = 12.011 / 22.414  # kg in a normal m³ of CO2
CO2_IN_AIR, O2_IN_AIR = 0.04, 20.95  # %
_LONGEST, _SUBSTEPS = 360, 10  # steps of a batch, and of the integration within one
_ASSAY_EVERY = 24  # steps
_GROWTH, _PRODUCTION, _MAINTENANCE, _DEATH, _HYDROLYSIS = 0.13, 0.0085, 0.012, 0.003, 0.003  # at most, each hour
_BIOMASS_YIELD, _PRODUCT_YIELD = 0.45, 0.6  # kg from a kg of sugar
_EVAPORATION = 0.02  # m³/h
_FEED_TANK = 30.0  # m³; the batch is harvested once it is empty and the recovery plant is free
_FEED_BELOW = 1.5  # g/L of sugar
_NOISE = {
    "feed_rate": 0.004,
    "air_flow": 15.0,
    "agitator_power": 1.0,
    "temperature": 0.05,
    "dissolved_oxygen": 0.8,
    "offgas_co2": 0.015,
    "offgas_o2": 0.025,
    "base_flow": 0.4,
    "cooling_duty": 6.0,
    "volume": 0.12,
}


@dataclass(frozen=True)
class _Recipes:
    """What sets each batch apart. Series are (steps, batches), and the rest (batches,)."""

    charge: Floats
    sugar: Floats
    inoculum: Floats
    feed_strength: Floats
    vigour: Floats  # of growth; no tag shows it
    potency: Floats  # of production, which follows vigour in part, and wanders within a batch
    feed: Floats
    air: Floats
    temperature: Floats
    wait: Ints  # steps from the end of the feed to the harvest
    contaminated_at: Ints
    aeration: Floats  # the share of the air that arrives


def simulate_fermenter(batches: int = 30, seed: int = 0, *, faults: bool = True) -> Simulation:
    """Simulate a fed-batch fermenter, whose target is the titre of its product in g/L.

    There are readings every 30 minutes. A batch grows for about a day, is fed for about four, and is harvested when
    its feed tank is empty and the recovery plant is free. The titre is assayed every 12 hours of feeding and at the
    harvest, and reported 4 hours later. Between batches, the columns `batch` and `phase` are empty.

    Parameters
    ----------
    batches : int, default 30
        The number of batches, from 1 to 1,000.
    seed : int, default 0
        The seed of the random numbers. The same seed gives the same record.
    faults : bool, default True
        Whether about one batch in ten loses most of its air for some hours, and one in twelve is contaminated; and
        whether readings spike, an oxygen probe sticks, the off-gas analyzer drops out, and 1% of the assays taken
        before the harvest are wrong.

    Returns
    -------
    Simulation
        The readings and the assays. Its truth has the titre, the batch's final titre, the other concentrations, the
        volume and any process fault.

    Examples
    --------
    >>> from lablag.plants import simulate_fermenter
    >>> plant = simulate_fermenter(batches=3)
    >>> plant.target, plant.batch, plant.phase
    ('titre', 'batch', 'phase')
    >>> list(plant.process["batch"].dropna().unique())
    ['B001', 'B002', 'B003']
    """
    if not 1 <= batches <= 1000:
        raise InputError(f"A simulation has from 1 to 1,000 batches, not {batches}.")
    random, mishaps = np.random.default_rng(seed).spawn(2)
    recipes = _draw_recipes(random, batches, mishaps if faults else None)
    series = _integrate(recipes)
    fed = series["feed_rate"].cumsum(axis=0) * STEP_HOURS
    lengths = np.minimum((fed < _FEED_TANK - 1e-9).sum(axis=0) + recipes.wait, _LONGEST)
    spans = lengths + random.integers(16, 40, batches)  # with emptying, cleaning and sterilising
    number, step = np.repeat(np.arange(batches), spans), np.concatenate([np.arange(span) for span in spans])
    is_running, at = step < lengths[number], (np.minimum(step, lengths[number] - 1), number)
    signals = SignalGenerator(random, len(step), STEP_HOURS * HOUR)
    true = pd.DataFrame({name: values[at] for name, values in series.items()}, signals.times)

    idle = dict.fromkeys(_NOISE, 0.0) | {"temperature": 22.0, "offgas_co2": CO2_IN_AIR, "offgas_o2": O2_IN_AIR}
    process = pd.DataFrame(
        {tag: true[tag].where(is_running, idle[tag]) + signals.noise(size) for tag, size in _NOISE.items()}
    )
    process["feed_rate"] = process["feed_rate"].where(is_running & (true["feed_rate"] > 0), 0.0)
    process["feed_assay"] = (recipes.feed_strength + random.normal(0, 4, batches)).round()[number]
    titre = true["titre"] * (1 + signals.noise(0.015)) + signals.noise(0.05)
    is_harvest, is_feeding = step == lengths[number] - 1, fed[at] > 0
    is_assayed = is_feeding & (step % _ASSAY_EVERY == 0) & (step < lengths[number] - _ASSAY_EVERY // 4)
    if faults:
        _spoil_readings(process, number, mishaps)
        titre *= np.where(is_assayed & (mishaps.random(len(step)) < 0.01), mishaps.choice([0.5, 1.5], len(step)), 1)
    names = pd.Series(np.array([f"B{one + 1:03d}" for one in range(batches)])[number], signals.times).where(is_running)
    phases = pd.Series(np.where(is_feeding, "feeding", "growth"), signals.times).where(is_running)
    process = pd.concat([names.rename("batch"), phases.rename("phase"), process.round(3)], axis=1)

    truth = true[["titre", "biomass", "substrate", "residue_carbon", "volume"]].round(4)
    truth["final_titre"] = series["titre"][lengths - 1, np.arange(batches)].round(4)[number]
    truth["feed_strength"] = recipes.feed_strength.round(2)[number]
    upsets = [step >= recipes.contaminated_at[number], recipes.aeration[at] < 1]
    truth["fault"] = np.select(upsets, ["contamination", "aeration"], "none")
    lab = titre[is_assayed | is_harvest].clip(lower=0).round(2).to_frame()
    return Simulation(process, lab, truth.where(names.notna(), axis=0), "titre", "4h", batch="batch", phase="phase")


def _draw_recipes(random: np.random.Generator, count: int, mishaps: np.random.Generator | None) -> _Recipes:
    """Draw each batch's charge, strain and set points, and any process faults from `mishaps`."""
    within, across = SignalGenerator(random, _LONGEST, STEP_HOURS * HOUR), SignalGenerator(random, count, 1)

    def set_point(offset: float, moves: float, wander: float) -> Floats:
        """Draw a relative deviation: one for the whole batch, an operator's moves each day or so, and a drift."""
        own = [within.moves(moves, 30 * HOUR) + within.wander(wander, 12 * HOUR) for _ in range(count)]
        return across.noise(offset) + np.column_stack(own)

    strain = across.wander(0.6, 8) + across.noise(0.8)  # a lot of spores serves several batches
    steps = np.arange(_LONGEST)[:, None]
    aeration: Floats = np.ones((_LONGEST, count))
    contaminated_at = np.full(count, 2 * _LONGEST)
    if mishaps:
        began, lasts = mishaps.integers(50, 190, count), mishaps.integers(8, 24, count)
        aeration[(mishaps.random(count) < 0.1) & (steps >= began) & (steps < began + lasts)] = 0.2
        contaminated_at = np.where(mishaps.random(count) < 1 / 12, mishaps.integers(40, 140, count), contaminated_at)
    return _Recipes(
        charge=60 + across.noise(1.0),
        sugar=20 + across.noise(1.0),
        inoculum=0.6 * np.exp(across.noise(0.2)),
        feed_strength=500 + across.wander(25, 2),
        vigour=np.exp(0.06 * strain),
        potency=np.exp(0.08 * strain + set_point(0.05, 0, 0.04)),
        feed=0.32 * np.exp(set_point(0.05, 0.06, 0.01)),
        air=3000 * np.exp(set_point(0.04, 0.03, 0.01)),
        temperature=25 + set_point(0.3, 0.15, 0.15),
        wait=random.integers(1, 12, count),
        contaminated_at=contaminated_at,
        aeration=aeration,
    )


def _integrate(recipes: _Recipes) -> dict[str, Floats]:
    """Follow the balances of every batch, and give each true reading and concentration as (steps, batches)."""
    volume, count, hours = recipes.charge, len(recipes.charge), STEP_HOURS / _SUBSTEPS
    cells, sugar = recipes.inoculum * volume, recipes.sugar * volume
    product, residue, contaminant, fed = np.zeros((4, count))
    health, oxygen = np.ones((2, count))
    is_feeding: Flags = np.zeros(count, bool)
    rows = []
    for step in range(_LONGEST):
        is_feeding |= sugar / volume < _FEED_BELOW
        feed = np.minimum(recipes.feed[step] * is_feeding, (_FEED_TANK - fed).clip(0) / STEP_HOURS)
        air, warmth = recipes.air[step] * recipes.aeration[step], recipes.temperature[step] - 25
        contaminant = contaminant + 2.0 * (step == recipes.contaminated_at)
        vented, grown = np.zeros((2, count))
        for _ in range(_SUBSTEPS):
            x, s, aerobic = cells / volume, sugar / volume, oxygen / (oxygen + 0.08)
            # Contois growth, and production that too much sugar represses.
            growth = _GROWTH * recipes.vigour * np.exp(0.05 * warmth) * s / (0.18 * x + s) * aerobic * cells
            making = _PRODUCTION * recipes.potency[step] * health * s / (0.05 + s + s**2 / 1.5) * aerobic * cells
            invading = 0.11 * s / (0.1 + s) * contaminant * (1 - contaminant / volume / 6)
            eaten = (growth + invading) / _BIOMASS_YIELD + making / _PRODUCT_YIELD
            eaten += _MAINTENANCE * s / (0.02 + s) * cells
            available = np.minimum(1, (sugar / hours + feed * recipes.feed_strength) / (eaten + 1e-12))
            growth, making, invading, eaten = available * np.array([growth, making, invading, eaten])
            dying = _DEATH * cells
            spoiling = (_HYDROLYSIS * np.exp(0.15 * warmth) + 0.002 * contaminant / volume) * product
            respired = CARBON["substrate"] * eaten - CARBON["biomass"] * (growth + invading) - CARBON["titre"] * making
            # Transfer falls as the broth thickens. The oxygen settles within minutes, where it meets the uptake.
            transfer = 1.15 * volume * (air / 3000) ** 0.7 / (1 + x / 60)
            oxygen = np.maximum(1 - (respired / aerobic) / transfer - 0.08, -10)
            oxygen = (oxygen + np.sqrt(oxygen**2 + 4 * 0.08)) / 2
            health = health * (1 - hours * (0.003 + 0.05 * (1 - oxygen / 0.2).clip(0)))  # suffocation does lasting harm
            cells, product = cells + hours * (growth - dying), product + hours * (making - spoiling)
            sugar = (sugar + hours * (feed * recipes.feed_strength - eaten)).clip(0)
            residue = residue + hours * (CARBON["biomass"] * (dying + invading) + CARBON["titre"] * spoiling)
            contaminant, volume = contaminant + hours * invading, volume + hours * (feed - _EVAPORATION)
            vented, grown = vented + respired / _SUBSTEPS, grown + (growth + 3 * invading + making) / _SUBSTEPS
        fed = fed + feed * STEP_HOURS
        gas, power = 100 * vented / GAS_CARBON / air, volume * (1.2 + 0.012 * cells / volume)
        amounts = {"titre": product, "biomass": cells, "substrate": sugar, "residue_carbon": residue}
        rows.append(
            {name: amount / volume for name, amount in amounts.items()}
            | {
                "feed_rate": feed,
                "air_flow": air,
                "agitator_power": power,
                "temperature": recipes.temperature[step],
                "dissolved_oxygen": 100 * oxygen,
                "offgas_co2": CO2_IN_AIR + gas,
                "offgas_o2": O2_IN_AIR - gas / 0.95,
                "base_flow": 0.3 * grown,
                "cooling_duty": 11 * vented + power,
                "volume": volume,
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _spoil_readings(process: pd.DataFrame, number: Ints, random: np.random.Generator) -> None:
    """Add spikes, and in some batches a stuck oxygen probe or an outage of the off-gas analyzer."""
    for tag in ("air_flow", "temperature", "cooling_duty", "volume"):
        process[tag] += (random.random(len(process)) < 0.001) * random.choice([-60, 60], len(process)) * _NOISE[tag]
    for first in np.flatnonzero(np.diff(number, prepend=-1)):
        rows = process.index[first + random.integers(20, 160) :][: random.integers(8, 30)]
        if (chance := random.random()) < 0.08:
            process.loc[rows, "dissolved_oxygen"] = process.loc[rows[0], "dissolved_oxygen"]
        elif chance < 0.16:
            process.loc[rows, ["offgas_co2", "offgas_o2"]] = np.nan
