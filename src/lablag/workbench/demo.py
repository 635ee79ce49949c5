"""Put a simulated plant into a project, with settings that are ready to fit."""

from typing import Any, Literal

import lablag.plants
from lablag._utils.files import write_bytes
from lablag.workbench.editing import SettingsChange
from lablag.workbench.project import Project


def add_demo(project: Project, plant: Literal["column", "dryer"]) -> str:
    """Write the plant's exports into a new subfolder, and give the name of its settings file."""
    with project.editing:
        taken = (".toml", "")
        place = next(
            path
            for path in project.folder.unused(f"demo-{plant}")
            if not any(path.with_name(path.name + ending).exists(follow_symlinks=False) for ending in taken)
        )
        place.mkdir()
    values: dict[str, Any] = {"files": [f"{place.name}/process.csv"]}
    if plant == "column":
        column = lablag.plants.simulate_column()
        write_bytes(place / "process.csv", column.process.to_csv(float_format="%.6g").encode())
        write_bytes(place / "lab.csv", column.lab.to_csv(float_format="%.4g").encode())
        values |= {"lab": [f"{place.name}/lab.csv"], "target": [column.target], "lab_delay": column.lab_delay}
    else:
        dryer = lablag.plants.simulate_dryer()
        write_bytes(place / "process.csv", dryer.process.to_csv(float_format="%.6g").encode())
        write_bytes(place / "flowsheet.toml", dryer.flowsheet.encode())
        values |= {"flowsheet": f"{place.name}/flowsheet.toml"}
    changes = [SettingsChange(action="set", option=option, value=value) for option, value in values.items()]
    with project.editing:
        project.draft(place.name).edit("Add the demo plant", changes)
    return place.name
