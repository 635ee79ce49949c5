"""Read formats 1 to 3, which named each type by its module, as version 1 of today's stored types.

Nothing here imports the types themselves, so it holds as it is when they change again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lablag.storage.encoding import Node, decode, map_nodes

Fields = dict[str, Any]

_LONG_AGO = int(np.datetime64("1890-01-01", "ns").astype(np.int64))
_TYPE_IDS = {
    "energy.plant.Plant": "plant-model",
    "energy.record.EnergyRecord": "energy-record",
    "energy.responses.Responses": "plant-responses",
    "energy.support.Support": "plant-support",
    "engine.bias.BiasFilter": "bias-filter",
    "engine.channels.Channels": "channels",
    "engine.checks.Checks": "input-checks",
    "engine.conditioned.ConditionedProcess": "online-gaussian-process",
    "engine.core.Engine": "engine",
    "engine.duties.UnaidedModel": "open-loop-model",
    "engine.grades.Grading": "grading",
    "engine.inbox.Inbox": "inbox",
    "engine.inputs.Inputs": "input-pipeline",
    "engine.limits.Limits": "tag-limits",
    "engine.members.CorrectedModel": "corrected-model",
    "engine.members.FilteredLab": "filtered-lab",
    "engine.modal.ModalModel": "modal-model",
    "engine.target.Target": "target",
    "engine.tracker.Tracker": "target-estimator",
    "engine.ungrading.Ungrading": "interval-censored-regression",
    "evaluation.backtest.Backtest": "backtest",
    "flowsheet.wiring.BlockWiring": "block-wiring",
    "flowsheet.wiring.Wiring": "wiring",
    "live.runner.Output": "service-output",
    "live.runner.State": "service-state",
    "models.gp.kernel.Kernel": "gp-kernel",
    "models.gp.warp.Warp": "gp-warp",
    "models.graph.predictor.GraphPredictor": "graph-predictor",
    "models.locgnn.predictor.PlantPredictor": "plant-predictor",
    "models.locgnn.predictor.DutyPredictor": "duty-predictor",
    "models.mixture.components.Components": "mixture-components",
    "models.mixture.predictor.Projection": "mixture-projection",
    "models.mixture.predictor.MixturePredictor": "mixture-predictor",
    "models.predictors.LinearPredictor": "linear-predictor",
    "models.predictors.TreePredictor": "tree-predictor",
    "models.scinet.predictor.Encoding": "scinet-encoding",
    "models.scinet.predictor.EncodedTreePredictor": "encoded-tree-predictor",
    "sensor.fitted.Fitted": "sensor",
    "timeline.columns.Columns": "columns",
    "timeline.conditions.Gate": "run-conditions",
    "timeline.formulas.Formula": "formula",
    "timeline.readings.Tag": "tag",
    "timeline.results.LabResults": "lab-results",
    "timeline.steps.Pace": "sampling",
    "timeline.steps.Gatherer": "resampler",
    "timeline.windows.View": "lag-spec",
    "timeline.windows.History": "history",
}
_RENAMED = {
    "pace": "sampling",
    "view": "lag_spec",
    "views": "lag_specs",
    "trackers": "estimators",
    "gatherer": "resampler",
    "gate": "conditions",
    "ledger": "feedback",
    "training_ledgers": "training_feedback",
    "ungrading": "censored_fit",
    "followers": "dependents",
    "jolted": "ramp_pending",
    "wild": "outlier",
}
_RENAMED_IN = {
    "plant-responses": {
        "errors": "coefficient_error_draws",
        "misfits": "structural_error_draws",
        "drift": "residual_model",
    },
    "plant-support": {"edge": "least_log_density"},
    "gp-kernel": {
        "reach": "length_scale",
        "sizes": "variances",
        "lives": "time_scales",
        "noise": "noise_variance",
        "weights": "relevances",
    },
    "mixture-predictor": {
        "middle": "target_median",
        "unit": "target_scale",
        "centre": "posterior_mean",
        "rounding": "rounding_variance",
    },
    "mixture-components": {"roots": "precision_factors", "freedom": "degrees_of_freedom", "noise": "noise_scale"},
    "tree-predictor": {"unit": "output_scale"},
    "graph-predictor": {"unit": "output_scale", "build": "architecture"},
    "plant-predictor": {"unit": "output_scale"},
    "scinet-encoding": {"build": "architecture"},
}
_COLUMNS = {
    "signed": "signed_effect",
    "trained": "in_training",
    "wild": "outlier",
    "member estimates": "member_means",
    "member variances": "member_variances",
    "error products": "error_products",
    "errors counted": "error_count",
    "shape": "model_deviation",
    "mean squares": "mean_squares",
}
_MEMBER_COLUMNS = {
    "bias": "bias",
    "trust": "trust",
    "gains": "mode_gains",
    "moments": "mode_moments",
    "unrest": "mode_noise_ratio",
}


def read(content: Any, arrays: dict[str, Any]) -> Any:
    """Decode the content of an old file into nodes."""
    return map_nodes(decode({"model": _with_type_ids(content)}, arrays), _as_version_1)


def _with_type_ids(tree: Any) -> Any:
    """Name each object's type by its id, and its fields as they are now called."""
    match tree:
        case {"type": str(path), "fields": dict(fields)}:
            names = _RENAMED | _RENAMED_IN.get(_TYPE_IDS[path], {})
            renamed = {names.get(name, name): _with_type_ids(item) for name, item in fields.items()}
            return {
                "type": _TYPE_IDS[path],
                "version": 1,
                "shared": path.endswith(".PlantPredictor"),
                "fields": renamed,
            }
        case dict():
            return {key: _with_type_ids(item) for key, item in tree.items()}
    return list(map(_with_type_ids, tree)) if isinstance(tree, list) else tree


def _as_version_1(node: Node) -> Node:
    """Give a node the fields that its type had at version 1."""
    convert = _CONVERSIONS.get(node.type_id)
    return Node(node.type_id, 1, convert(node.fields)) if convert else node


def _history(old: Fields) -> Fields:
    """Give the steps' columns their own type."""
    columns = old["steps"].fields
    arrays = columns["arrays"]
    steps = {"times": arrays["time"], "values": arrays["values"], "working": arrays["working"]}
    return old | {"steps": Node("step-table", 1, steps | {"dropped": columns["dropped"]})}


def _estimator(old: Fields) -> Fields:
    """Give the feedback's columns their own type, and each member its place among them."""
    members = [Node(one.type_id, 1, one.fields | {"place": place}) for place, one in enumerate(old["members"])]
    new = old | {"members": members, "feedback": _feedback(old["feedback"].fields, members)}
    if _is_duty(members):
        new["target"] = Node("target", 1, old["target"].fields | {"overdue_after": np.iinfo(np.int64).max})
    return new


def _is_duty(members: list[Node]) -> bool:
    return members[0].type_id == "open-loop-model"


def _feedback(table: Fields, members: list[Node]) -> Node:
    """Turn columns under string keys into typed ones. Every trusted result so far counts as confirmed."""
    # A duty's later rows were no results. They only carried its operating points.
    old = {name: column[:1] if _is_duty(members) else column for name, column in table["arrays"].items()}
    count, trusted = len(old["value"]), np.where(old["wild"], np.nan, old["value"] + old["signed"])
    trusted[old["sampled"] == _LONG_AGO] = np.nan
    states = [
        {new: old.pop(f"{one.fields['name']} {key}", np.empty((count, 0))) for key, new in _MEMBER_COLUMNS.items()}
        for one in members
    ]
    windows = [old.pop(f"window {place}") for place in range(sum(name.startswith("window ") for name in old))]
    deviations = (old["shape"] * old["level"])[old["shape"] > 0]
    return Node(
        "feedback-state",
        1,
        {_COLUMNS.get(name, name): column for name, column in old.items()}
        | {
            "dropped": table["dropped"],
            "windows": windows,
            "members": [Node("member-state", 1, state) for state in states],
            "lowest": np.fmin.accumulate(np.append(np.inf, trusted))[1:],
            "highest": np.fmax.accumulate(np.append(-np.inf, trusted))[1:],
            "measured": old["value"].copy(),
            "distrusted_run": old["wild"].astype(np.int64),
            "usual_deviation": np.full(count, np.median(deviations[-100:]) if len(deviations) else 0.0),
            "level_shift": np.zeros(count),
            "confirmed": np.zeros(count, bool),
        },
    )


def _engine(old: Fields) -> Fields:
    """Give each estimator's feedback a familiar region."""
    for estimator in old["estimators"]:
        _add_familiar_region(estimator.fields["feedback"], old["history"])
    return old


def _add_familiar_region(feedback: Node, history: Node) -> Node:
    """Take all that the process has done as familiar, as those formats did, as far as its history is still kept."""
    steps, count = history.fields["steps"].fields, len(feedback.fields["value"])
    values = steps["values"][steps["working"]] if steps["working"].any() else steps["values"]
    for name, extreme in (("process", np.median), ("familiar_low", np.min), ("familiar_high", np.max)):
        feedback.fields[name] = np.tile(extreme(values, axis=0), (count, 2, 1))
    return feedback


def _input_checks(old: Fields) -> Fields:
    """Put every tag in service, with its learned range."""
    may_repeat, out_of_service = np.zeros((2, len(old["reading"])), bool)
    return old | {
        "may_repeat": may_repeat,
        "out_of_service": out_of_service,
        "valid": np.full((2, len(may_repeat)), np.nan),
    }


def _input_pipeline(old: Fields) -> Fields:
    """Count every tag as sound since the last step."""
    count = len(old["measured"]) + len(old["formulas"])
    return old | {"faults": np.zeros(count, np.int8), "since": np.full(count, old["last_step"])}


def _sensor(old: Fields) -> Fields:
    """Fill in what earlier formats lacked, and give each backtest its results' report times."""
    estimators = [one.fields for one in old["engine"].fields["estimators"]]
    tables = [one.fields for one in old.get("training_feedback", [])]
    is_duty = _is_duty(estimators[0]["members"])
    feedback = [_feedback(table, one["members"]) for table, one in zip(tables, estimators, strict=False)]
    return {"conventions": {}, "plant": None, "record": None, **old} | {
        "training_feedback": [
            _add_familiar_region(one, old["engine"].fields["history"])
            for one in feedback or map(_feedback_after_training, estimators)
        ],
        "operating_points": tables[0]["arrays"]["window 0"][1:] if is_duty else None,
        "backtests": [_backtest(one.fields, own) for one, own in zip(old["backtests"], estimators, strict=True)],
    }


def _feedback_after_training(estimator: Fields) -> Node:
    """Copy the rows that training left, which format 1 did not keep. If they are gone, the present state stands in."""
    feedback = estimator["feedback"].fields
    memory = max(300, *(member.fields.get("capacity", 0) for member in estimator["members"]))
    stop = int(feedback["in_training"].sum())
    stop = len(feedback["value"]) if feedback["dropped"] and stop < memory else stop
    start = max(stop - memory - 1, 0)

    def rows_of(value: Any) -> Any:
        if isinstance(value, Node):
            return Node(value.type_id, 1, {name: rows_of(one) for name, one in value.fields.items()})
        if isinstance(value, list):
            return list(map(rows_of, value))
        return value[start:stop].copy() if isinstance(value, np.ndarray) else value + start  # the count of dropped rows

    return rows_of(estimator["feedback"])


def _backtest(old: Fields, estimator: Fields) -> Node:
    """Take report times from what the estimator still remembers, and otherwise from the target's usual delay."""
    new: Fields = {"graded": None, **old}
    sampled, values, heard = new.pop("sampled"), new.pop("measured"), estimator["inbox"].fields["heard"].fields
    reported = sampled + estimator["target"].fields["delay"]
    _, own, theirs = np.intersect1d(sampled, heard["sampled"], return_indices=True)
    reported[own] = heard["reported"][theirs]
    results = Node("lab-results", 1, {"sampled": sampled, "reported": reported, "values": values})
    at_samples = {name: run for name, run in old["at_samples"].items() if name != "last_result"}
    return Node("backtest", 1, new | {"results": results, "at_samples": at_samples})


_CONVERSIONS: dict[str, Callable[[Fields], Fields]] = {
    "history": _history,
    "engine": _engine,
    "target-estimator": _estimator,
    "sensor": _sensor,
    "input-checks": _input_checks,
    "input-pipeline": _input_pipeline,
    "channels": lambda old: {name: value for name, value in old.items() if name != "farthest"},
    # A ramp that began from an estimate that was no number left an offset of NaN.
    "service-output": lambda old: old | {"offset": old["offset"] if np.isfinite(old["offset"]) else 0.0},
}
