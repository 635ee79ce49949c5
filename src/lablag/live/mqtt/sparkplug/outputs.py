"""Give the metrics that the edge node publishes: for each target, the roles that OPC UA writes."""

import time
from typing import Any, NamedTuple

from lablag.engine.estimates import FORECAST_COLUMNS
from lablag.live.mqtt.sparkplug.payloads import MILLISECOND, DataType
from lablag.live.mqtt.sparkplug_settings import GOOD_QUALITY, EdgeSection
from lablag.live.service import Service
from lablag.timeline.readings import grade_word


class OutputMetric(NamedTuple):
    """What one metric should show."""

    datatype: DataType
    value: Any
    quality: int = GOOD_QUALITY
    time: int | None = None  # in milliseconds, if it is not the present


def output_metrics(service: Service, edge: EdgeSection) -> dict[str, OutputMetric]:
    """Give every metric as it must be shown now, by name. A bad value is null, for hosts that ignore its quality."""
    metrics: dict[str, OutputMetric] = {}
    beat = int(time.monotonic()) % 2**15
    with service.lock:
        for one in service.current():
            runner = service.runners[one.sensor]
            roles = ["estimate", "lower", "upper", *(FORECAST_COLUMNS if runner.engine.forecasters else ())]
            is_specified = one.target in runner.specifications
            values = {
                role: (DataType.DOUBLE, getattr(one, role)) for role in roles + ["p_off_specification"] * is_specified
            }
            values["sample_advised"] = DataType.BOOLEAN, bool(one.sample_advised)
            if grades := runner.targets[one.target].grades:
                values["grade"] = DataType.STRING, grade_word(one.estimate, grades)
            shown, quality = {}, GOOD_QUALITY if one.status == "good" else edge.uncertain_quality
            for role, (datatype, value) in values.items():
                if one.status == "bad" or value is None:
                    shown[role] = OutputMetric(datatype, None, edge.bad_quality)
                else:
                    shown[role] = OutputMetric(datatype, value, quality, one.time // MILLISECOND)
            shown["status"] = OutputMetric(DataType.STRING, one.status)
            shown["reason"] = OutputMetric(DataType.STRING, one.reason)
            shown["heartbeat"] = OutputMetric(DataType.INT32, beat)
            metrics |= {f"{one.sensor}/{one.target}/{role}": metric for role, metric in shown.items()}
    return metrics
