"""Give a discrete tag as its sensors know it: by its states' names if they were fitted on those, and else by number."""

from collections.abc import Collection, Iterable

from lablag.historians.opcua.values import States
from lablag.live.service import Service


def known_levels(service: Service, tags: Iterable[str]) -> dict[str, set[str]]:
    """Give the categories that the running sensors know, for each of these tags that has any."""
    with service.lock:
        readers = {tag: [one.assembly.tags[tag] for one in service.sensors.by_tag.get(tag, ())] for tag in tags}
    return {tag: levels for tag in readers if (levels := {level for one in readers[tag] for level in one.levels})}


def states_to_name(states: States, levels: Collection[str]) -> States:
    """Give a server's names for a tag's states if a sensor knows any of them, and else none."""
    return states if any(name.strip() in levels for name in states.values()) else {}
