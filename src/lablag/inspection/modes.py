"""Which mode a plant was in during training, and what sets its modes apart."""

from typing import Any

import numpy as np

from lablag._utils.arrays import evenly
from lablag.engine.core import Engine
from lablag.engine.estimator import TargetEstimator
from lablag.engine.members import MultiModeModel

_MOST_STEPS = 1500
_MOST_TAGS = 8


def describe_modes(engine: Engine, estimator: TargetEstimator, member: MultiModeModel) -> dict[str, Any]:
    """Describe a mixture's modes as JSON. They count from 1, commonest first, if they are ever the likeliest."""
    history, feedback, channels = engine.history, estimator.feedback, engine.inputs.channels
    steps = np.flatnonzero(history.steps.working)
    steps = steps[evenly(len(steps), _MOST_STEPS)]
    windows = member.inputs(
        feedback, history.windows(steps, estimator.lag_specs[member.lag_spec]), feedback.state_at(history.times[steps])
    )
    _, modes, sizes = np.unique(
        member.predictor.mode_probabilities(windows).argmax(axis=1), return_inverse=True, return_counts=True
    )
    modes, sizes = np.argsort(np.argsort(-sizes, kind="stable"))[modes], np.sort(sizes)[::-1]
    values = history.steps.values[steps].astype(float)
    means = np.eye(len(sizes))[modes].T @ values / sizes[:, None]
    separation = means[modes].var(axis=0) / (values.var(axis=0) + 1e-12)
    estimates = estimator.target.inverse_transform(member.predictor.predict(windows))
    tags = []
    for channel in np.argsort(-separation, kind="stable")[:_MOST_TAGS].tolist():
        tag, level = engine.inputs.tags[channels.tag[channel]], channels.level[channel]
        name = tag.name if np.isnan(level) else f"{tag.name} is {tag.levels[int(level)]}, share of time"
        in_units = means[:, channel] * channels.scale[channel] + channels.centre[channel]
        tags.append({"tag": name, "means": in_units.round(12).tolist(), "separation": float(separation[channel])})
    return {
        "times": history.times[steps].tolist(),
        "modes": (modes + 1).tolist(),
        "shares": (sizes / len(steps)).tolist(),
        "estimates": (np.bincount(modes, estimates) / sizes).tolist(),
        "tags": tags,
    }
