"""The service's state as Prometheus metrics, read when they are asked for."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from lablag.engine.estimates import FORECAST_COLUMNS
from lablag.engine.status import STATUS_WORDS
from lablag.live.service import Service
from lablag.preprocessing.health import input_health
from lablag.timeline.clock import SECOND

_GAUGES = {
    "estimate": "The current estimate, or a grade's place from 1. Absent while it is bad.",
    "estimate_lower": "The lower end of its interval.",
    "estimate_upper": "The upper end of its interval.",
    "forecast": "The current forecast, for a time ahead or for the batch's end. Absent while the status is bad.",
    "forecast_lower": "The lower end of the forecast's interval.",
    "forecast_upper": "The upper end of the forecast's interval.",
    "p_off_specification": "The probability of being off specification. Absent without one, and while bad.",
    "sample_advised": "1 while a sample would be worth taking.",
    "estimate_age_seconds": "The time since the last step.",
    "status": "0 is good, 1 uncertain and 2 bad.",
    "error_ratio": "The recent error over that of holding the last lab result.",
    "coverage_ratio": "The share of recent lab results inside the interval.",
    "input_sound": "Whether the latest step's reason leaves the tag unnamed.",
    "input_in_service": "0 while an engineer has taken the tag out of service.",
    "input_since_timestamp_seconds": "When the tag came into its present health.",
    "input_fault": "1 for a tag that is not sound, with its health, its treatment and what stands in for it.",
    "sensor_up": "Whether the sensor runs.",
    "connection_up": "Whether the connection is healthy.",
    "journal_up": "Whether the journal's last write succeeded.",
    "journal_days_left": "The days until the journal fills its disk. Absent if old rows are deleted in time.",
}
_COUNTERS = {kind: f"The {kind} journalled" for kind in ("rows", "readings", "results", "estimates")}
_COUNTERS |= {"late readings": "The single readings that came after their step"}
_COUNTERS |= {"mqtt refused": "The MQTT messages refused", "mqtt retained": "The retained MQTT readings dropped"}


class _ServiceCollector(Collector):
    """Reads the service's state whenever Prometheus asks for its metrics."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterable[Metric]:
        """Give the gauges and the counters as they stand now."""
        service, gauges = self._service, {name: GaugeMetricFamily(f"lablag_{name}", _GAUGES[name]) for name in _GAUGES}

        def put(labels: dict[str, str], **values: float | None) -> None:
            """Add a sample under these labels to each named gauge that has a value."""
            for name, value in values.items():
                if value is not None:
                    gauges[name].add_sample(gauges[name].name, labels, float(value))

        with service.lock:
            for one in service.current():
                labels = {"sensor": one.sensor, "target": one.target}
                health = service.lab.health[one.sensor, one.target]
                if one.status != "bad":
                    put(labels, estimate=one.estimate, estimate_lower=one.lower, estimate_upper=one.upper)
                    put(labels, **{name: getattr(one, name) for name in FORECAST_COLUMNS})
                    put(labels, p_off_specification=one.p_off_specification, sample_advised=one.sample_advised)
                if one.published:
                    put(labels, estimate_age_seconds=(service.clock.now() - one.time) / SECOND)
                put(labels, status=STATUS_WORDS.index(one.status))
                put(labels, error_ratio=health["error_ratio"], coverage_ratio=health["coverage"])
            for name, runner in service.runners.items():
                for tag in input_health(runner.engine.inputs, runner.shown):
                    labels, is_sound = {"sensor": name, "tag": tag["tag"]}, tag["health"] == "sound"
                    put(labels, input_sound=is_sound, input_in_service=tag["in_service"])
                    put(labels, input_since_timestamp_seconds=(tag["since"] - runner.shift) / SECOND)
                    if not is_sound:
                        about = {"health": tag["health"], "treatment": tag["treatment"]}
                        put(labels | about | {"stand_ins": ", ".join(tag["stand_ins"])}, input_fault=1)
            for name in service.config.sensors:
                put({"sensor": name}, sensor_up=name in service.runners and name not in service.failures)
            for name, fault in service.links.faults.items():
                put({"connection": name}, connection_up=fault is None)
            put({}, journal_up=service.recorder.error is None)
            if (disk := service.recorder.disk) and disk.warning:
                put({}, journal_days_left=disk.days_left)
            counts = service.counts.copy()
        counters = [
            CounterMetricFamily(f"lablag_{kind.replace(' ', '_')}", f"{about} since the start.", counts[kind])
            for kind, about in _COUNTERS.items()
        ]
        return [*gauges.values(), *counters]


def registry(service: Service) -> CollectorRegistry:
    """Make a Prometheus registry with the metrics of the service and of its process."""
    found = CollectorRegistry()
    found.register(_ServiceCollector(service))
    ProcessCollector(registry=found)
    return found
