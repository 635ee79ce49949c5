"""Whether a plant's advice can be trusted, as far as the record of its fit can tell."""

from collections.abc import Iterator
from typing import Any

from lablag.energy.plant import PlantModel
from lablag.flowsheet.accounts import DutyRates, mass_balances
from lablag.flowsheet.description import Flowsheet

_GOOD, _POOR = 0.8, 0.5  # R² of a tag's changes, on rows that its model had not seen
_MAIN_DUTY = 0.1  # of the fuel
_VERDICTS = {
    "trusted": "Its advice can be trusted, one checked stage at a time.",
    "limited": "Its advice can be trusted only in part.",
    "untrusted": "Its advice cannot be trusted.",
    "no advice": "It can give no advice.",
}


def summarise_plant(plant: PlantModel | None, sheet: Flowsheet | None) -> dict[str, Any] | None:
    """Describe a plant's model for a sensor's summary, if it has one."""
    if plant is None or sheet is None:
        return None
    return {"held": dict(plant.held), "followers": plant.validation, "trust": judge_advice(plant, sheet)}


def judge_advice(plant: PlantModel | None, sheet: Flowsheet) -> dict[str, Any]:
    """Give an outcome, a verdict in words, and the reasons for any doubt."""
    if not sheet.handles:
        doubts = [("no advice", "The flowsheet has no manipulated variables.")]
    elif plant is None or plant.held.keys() >= sheet.handles.keys():
        doubts = [("no advice", "No manipulated variable moved independently in the data.")]
    else:
        doubts = list(_doubts(plant, sheet))
    outcome = max((grade for grade, _ in doubts), key=list(_VERDICTS).index, default="trusted")
    return {"outcome": outcome, "verdict": _VERDICTS[outcome], "reasons": [reason for _, reason in doubts]}


def _doubts(plant: PlantModel, sheet: Flowsheet) -> Iterator[tuple[str, str]]:
    """Yield each weakness of the model, with the outcome that it alone would give."""
    for name, why in plant.held.items():
        yield "limited", f"Advice will hold {name}: {why}."
    for name in _decisive_tags(plant, sheet):
        if name not in plant.validation:
            yield "limited", f"{name} never varied in the data, so advice assumes that no move changes it."
        elif (score := plant.validation[name]["r2_of_changes"]) is None:
            yield "untrusted", f"{name} has too few readings late in the record to test its model on."
        elif score < _GOOD:
            explained = f"only {score:.0%}" if score > 0 else "none"
            yield (
                "limited" if score >= _POOR else "untrusted",
                f"The model explains {explained} of the changes in {name}.",
            )
    for block in mass_balances(sheet):
        if block not in plant.balances:
            yield "limited", f"The mass balance of {block} does not close, so a meter or a unit may be wrong."


def _decisive_tags(plant: PlantModel, sheet: Flowsheet) -> list[str]:
    """List the tags that advice stands or falls by: the production, the constraints, and the duties that use most."""
    at_centre = plant.responses.inverse_transform(plant.responses.steady(0 * plant.centre[None]))[0]
    usual = dict(zip(plant.dependents, at_centre, strict=True))
    fuel = DutyRates.of(sheet).energy * [usual.get(duty, 0.0) for duty in sheet.duties]
    main = [duty for duty, own in zip(sheet.duties, fuel, strict=True) if own > _MAIN_DUTY * fuel.sum()]
    return [name for name in dict.fromkeys((sheet.product, *sheet.constraints, *main)) if name not in plant.drivers]
