"""Notice when a target turns bad, goes off specification or degrades, and when that ends, without chatter."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lablag.live.service import Service
from lablag.timeline.clock import LONG_AGO, SECOND

type AlertKind = Literal["bad", "off specification", "degraded"]
type AlertKey = tuple[str, str | None, AlertKind]  # a sensor, its target unless it cannot start, and what is wrong

_OFF, _ON_AGAIN = 0.5, 0.25  # probabilities; the gap keeps an estimate at the limit from flapping


@dataclass
class AlertWatch:
    """Turns the service's state into events. A change must last for `after`, and an alert begins once in `quiet`."""

    service: Service
    after: int
    quiet: int
    standing: dict[AlertKey, str] = field(default_factory=dict)  # each alert that has begun, with its cause
    _changed_at: dict[AlertKey, int] = field(default_factory=dict)
    _began_at: dict[AlertKey, int] = field(default_factory=dict)

    def events(self) -> list[dict[str, Any]]:
        """Give the alerts that have begun or ended since the last call."""
        with self.service.lock:
            now, present = self.service.sensors.now() // SECOND * SECOND, self._present()
        changed = [key for key in present | self.standing if (key in present) != (key in self.standing)]
        self._changed_at, found = {key: self._changed_at.get(key, now) for key in changed}, []
        for key in changed:
            begins = key in present
            is_held_back = begins and now - self._began_at.get(key, LONG_AGO) < self.quiet
            if now - self._changed_at[key] >= self.after and not is_held_back:
                if begins:
                    self.standing[key], self._began_at[key] = present[key], now
                about = dict(zip(("sensor", "target", "event"), key, strict=True))
                since = self.service.clock.format(self._changed_at.pop(key))
                cause = present[key] if begins else self.standing.pop(key)
                found.append(about | {"state": "began" if begins else "ended", "time": since, "cause": cause})
        return found

    def _present(self) -> dict[AlertKey, str]:
        """Give what is wrong now, with its cause. While a status is bad, nothing new is known of the specification."""
        service = self.service
        found: dict[AlertKey, str] = {
            (name, None, "bad"): why for name, why in service.failures.items() if name not in service.runners
        }
        if warning := service.recorder.disk_alarm:
            found["the journal", None, "degraded"] = warning
        for one in service.current():
            off: AlertKey = one.sensor, one.target, "off specification"
            if one.status == "bad":
                found[one.sensor, one.target, "bad"] = one.reason
                found |= {off: self.standing[off]} if off in self.standing else {}
            elif (risk := one.p_off_specification or 0) >= (_ON_AGAIN if off in self.standing else _OFF):
                found[off] = f"the estimate is {one.estimate:.4g}, with a chance of {risk:.0%} of being off it"
            if warnings := service.lab.health[one.sensor, one.target]["warnings"]:
                found[one.sensor, one.target, "degraded"] = " ".join(warnings.values())
        return found
