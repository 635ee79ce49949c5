"""Fit a compact model: learn a linear Gaussian process on a few inputs, and reduce it to a small Kalman filter."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import solve_triangular

from lablag._utils.arrays import Floats, evenly
from lablag.engine.compact.model import SMOOTH_LOADINGS, SURPRISING, CompactModel
from lablag.engine.members import Member
from lablag.engine.target import Transform
from lablag.models.gp.posterior import ProcessPredictor
from lablag.models.gp.warp import Warp
from lablag.models.registry import METHODS
from lablag.options.settings import COMPACT_METHOD, Settings
from lablag.timeline.windows import LagSpec
from lablag.training.compact.choice import choose_inputs
from lablag.training.engine_strategy import Diagnostics
from lablag.training.examples import Examples
from lablag.training.members import blaming_model_settings

LEARNED_BEND = "shifted log"
_LEAST_BEND = 0.02
_KNOTS_WITHIN, _KNOTS_BEYOND = 64, 24  # of a transform's table: over the results, and over all of it
_CURVATURE_VARIANCE = 0.003  # the prior's, for the inputs together and a target of variance 1
_MOST_DRIFT = 30.0  # times a response's own share of its input's drift


def fit_compact(
    examples: Examples, settings: Settings, *, final: bool
) -> tuple[Examples, tuple[list[LagSpec], list[Member], Diagnostics]]:
    """Fit the one member of a compact sensor. The examples come back on the scale that it has learned."""
    method, target = METHODS[COMPACT_METHOD], examples.target
    may_bend = not (target.link or examples.signed or target.name in settings.target_transform)

    def learn(lag_spec: LagSpec, *, briefly: bool = True) -> ProcessPredictor:
        model = method.build({**(method.brief if briefly else {}), **settings.model}, settings.seed)
        model.set_params(curved=False, warped=may_bend and model.get_params()["warped"])
        with blaming_model_settings(settings):
            model.fit(*examples.labelled(lag_spec, lab_inputs=False), examples.times)  # type: ignore[call-arg]
        return cast(ProcessPredictor, model.predictor_)

    if target.link:
        examples = _on_scale(examples, _thinned(target.link, examples.results.values), target.centre, target.scale)
    lag_spec = choose_inputs(examples, settings.most_tags, learn)
    process = learn(lag_spec, briefly=not final)
    warp, unit = process.warp, process.warp.scale
    if abs(warp.bend) >= _LEAST_BEND:
        examples, unit = _on_scale(examples, _bend(warp, examples), 0.0, 1.0), 1.0
    model = _reduced(process, unit, target.interval, is_curved=bool(settings.model.get("curved", True)))
    labels = examples.knowledge.column_labels(lag_spec)
    return examples, ([lag_spec], [model], {COMPACT_METHOD: {"lab_inputs": False, "selected": [], "inputs": labels}})


def _on_scale(examples: Examples, link: Transform, centre: float, scale: float) -> Examples:
    """Put examples on the scale of another transform. Any signed effect stays as it is."""
    old, new = examples.target, replace(examples.target, link=link, centre=centre, scale=scale)
    results = examples.results.values
    return replace(examples, target=new, values=examples.values + new.transform(results) - old.transform(results))


def _thinned(link: Transform, results: Floats) -> Transform:
    """Keep few enough of a transform's knots for a controller, most of them where the results lie."""
    low, high = link.forward(np.quantile(results, [0.005, 0.995]))
    within = np.linspace(low, high, _KNOTS_WITHIN)
    count = len(link.values)
    knots = np.r_[
        0, 1, count - 2, evenly(count, _KNOTS_BEYOND), link.transformed.searchsorted(within).clip(max=count - 1)
    ]
    return Transform(link.text, link.values[np.unique(knots)], link.transformed[np.unique(knots)])


def _bend(warp: Warp, examples: Examples) -> Transform:
    """Tabulate a learned warp, with one more knot in each of its straight ends."""
    low, high = warp.forward(warp.centre + warp.scale * np.array([warp.low, warp.high]))[0]
    knots = np.r_[low - 1, np.linspace(low, high, _KNOTS_WITHIN), high + 1]
    return Transform(LEARNED_BEND, examples.target.inverse_transform(warp.backward(knots)), knots)


def _reduced(process: ProcessPredictor, unit: float, interval: int, *, is_curved: bool) -> CompactModel:
    """Fix each input's response at its most probable shape, and let only its size drift.

    `unit` is one unit of the process's own scale on the target's internal one.
    """
    kernel, windows = process.kernel, process.windows
    variances, lives = kernel.variances, kernel.time_scales
    features = kernel.points(windows, process.times).features.reshape(windows.shape)
    coefficients = variances["gains"] * np.tensordot(_dual_weights(process), features, 1)
    weights = kernel.on_standard(coefficients.ravel()).reshape(coefficients.shape) / kernel.scale
    responses = (windows * weights).sum(axis=1)
    is_used = np.ptp(responses, axis=0) > 0  # a signed tag's window is blank
    sizes = np.where(is_used, responses.std(axis=0), 0)
    # The process lets every lag's gain drift. All of that is left to the one response.
    along = sizes**2 / ((coefficients**2).sum(axis=0) + 1e-300)
    drift = np.minimum((features**2).sum(axis=1).mean(axis=0), _MOST_DRIFT * along)
    curvature = is_curved * _CURVATURE_VARIANCE * sizes**2 / ((sizes**2).sum() + 1e-300)

    level = 1 + (process.warp.centre / process.warp.scale) ** 2
    terms = [
        *((variances[name] * drift, lives[name]) for name in ("slow drift of gains", "fast drift of gains")),
        (curvature, np.inf),
        ([level], np.inf),
        *(([variances[name]], lives[name]) for name in ("slow bias", "fast bias")),
        ([variances["smooth bias"]] * 3, lives["smooth bias"]),
    ]
    loadings = unit * np.sqrt(np.concatenate([variance for variance, _ in terms]))
    loadings[-3:] *= SMOOTH_LOADINGS
    rates = np.concatenate([np.full(len(variance), 1 / (life * interval)) for variance, life in terms])
    scales = is_used / np.where(is_used, sizes, 1)
    fixed = weights * scales, responses.mean(axis=0) * scales, unit * sizes
    return CompactModel(COMPACT_METHOD, 0, 0, *fixed, loadings, rates, unit**2 * kernel.noise_variance)


def _dual_weights(process: ProcessPredictor) -> Floats:
    """Give each result's weight in the posterior mean. One that is a surprise counts for less."""
    kernel, values = process.kernel, process.warp.forward(process.y)[0]
    points = kernel.points(process.windows, process.times)
    covariance = kernel.between(points, points) + 1
    np.fill_diagonal(covariance, kernel.variance(points) + 1)
    factor = np.linalg.cholesky(covariance)
    excess = (solve_triangular(factor, values, lower=True) / SURPRISING) ** 2 - 1
    return np.linalg.solve(covariance + np.diag(factor.diagonal() ** 2 * excess.clip(0)), values)
