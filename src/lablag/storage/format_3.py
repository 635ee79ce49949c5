"""Read formats 1 to 3, which named each type by its module, as version 1 of today's stored types.

Nothing here imports the types themselves, so it holds as it is when they change again.
"""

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
}


def read(content: Any, arrays: dict[str, Any]) -> Any:
    """Decode the content of an old file into nodes."""
    return map_nodes(decode({"model": _with_type_ids(content)}, arrays), _as_version_1)


def _with_type_ids(tree: Any) -> Any:
    match tree:
        case {"type": str(path), "fields": dict(fields)}:
            renamed = {_RENAMED.get(name, name): _with_type_ids(item) for name, item in fields.items()}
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
    if node.type_id == "target-estimator":
        c = node.fields["feedback"].fields["arrays"]
        t, n = np.where(c["wild"], np.nan, c["value"] + c["signed"]), len(c["wild"])
        c |= {
            "lowest": np.fmin.accumulate(np.append(np.inf, t))[1:],
            "highest": np.fmax.accumulate(np.append(-np.inf, t))[1:],
        }
        c |= {"run outside": np.zeros(n, int), "deviation before": np.zeros(n)}
        c |= {"unconfirmed": np.zeros(n, bool), "confirmed": np.zeros(n, bool)}
    return node
