"""What each ingredient of the default sensor contributes: RMSE without it, over RMSE with it."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed

from benchmarks.arguments import command_line
from benchmarks.cases import Case, other_cuts, other_plants, suite
from lablag import SoftSensor
from lablag.models import registry
from lablag.models.gp import estimator, kernel, learning


def members(*names: str) -> list:
    return [patch.dict(registry.METHODS, auto=replace(registry.METHODS["auto"], members=names))]


def without_member(name: str) -> list:
    return members(*(member for member in registry.METHODS["auto"].members if member != name))


def without_terms(*names: str) -> list:
    return [patch.dict(kernel.TERMS, {name: kernel.TERMS[name]._replace(size=1e-12) for name in names})]


def process_settings(**settings: object) -> list:
    lines = {name: method for name, method in registry.METHODS.items() if method.feedback == "conditioning"}
    return [
        patch.dict(
            registry.METHODS,
            {name: replace(line, settings={**line.settings, **settings}) for name, line in lines.items()},
        )
    ]


def no_robustness() -> list:
    return [
        patch.multiple("lablag.models.gp.posterior", _OUTLIER_DEVIATIONS=1e9, _SHIFT_DEVIATIONS=1e9),
        patch.object(learning, "_OUTLIER_DEVIATIONS", 1e9),
        patch("lablag.engine.trust.outliers.OUTLIER_DEVIATIONS", 1e9),
        patch.multiple("lablag.training.outliers", OUTLIER_DEVIATIONS=1e9, _UPSET=1e9),
    ]


CHANGES = {
    "the default": list,
    "PLS with bias update": lambda: [
        *members("pls"),
        patch.dict(registry.METHODS, pls=replace(registry.METHODS["pls"], lab_inputs=False, selects="never")),
    ],
    "gp alone": partial(members, "gp"),
    **{f"no {name} member": partial(without_member, name) for name in registry.METHODS["auto"].members},
    "no steps in level": lambda: [patch("lablag.models.gp.posterior._SHIFT_DEVIATIONS", 1e9)],
    "no robustness": no_robustness,
    "no bias terms": partial(without_terms, "slow bias", "fast bias", "smooth bias"),
    "no drift of gains": partial(without_terms, "slow drift of gains", "fast drift of gains"),
    "no local gains": partial(without_terms, "local gains"),
    "no learned transform": partial(process_settings, warped=False),
    "no smooth lags": partial(process_settings, smooth_lags=False),
    "no relevance of tags and lags": lambda: [patch.dict(learning._PRIOR_STDS, tag=0.0, band=0.0, decay=0.0)],
    "no slow baseline": partial(process_settings, baseline=False),
}


def learn(priors: object, *arguments: object, **settings: object) -> object:
    """`priors` is here only to be part of the cache's key."""
    return learning.learn_process(*arguments, **settings)


def rmse(case: Case, change: str, cache: str) -> float:
    with ExitStack() as stack:
        for one in CHANGES[change]():
            stack.enter_context(one)
        priors = (kernel.TERMS, learning._PRIOR_STDS, learning._OUTLIER_DEVIATIONS)
        stack.enter_context(
            patch.object(estimator, "learn_process", partial(Memory(cache, verbose=0).cache(learn), repr(priors)))
        )
        lab = case.lab.to_frame("y")
        sensor = SoftSensor("y", case.delay).fit(case.process[: case.cut], lab[lab.index + case.delay <= case.cut])
        estimate = sensor.predict(case.process[: case.truth.index[-1]], lab)["estimate"]
    return float(np.sqrt(((estimate.reindex(case.truth.index, method="ffill") - case.truth) ** 2).mean()))


def main(words: list[str]) -> None:
    nine = suite()
    cases = nine | other_cuts(nine) | other_plants()
    titles = [title for title in CHANGES if title == "the default" or any(word in title for word in words)]
    with tempfile.TemporaryDirectory() as cache, Parallel(n_jobs=-1) as parallel:
        errors = {}
        print(f"{'':32}{'suite':>7}{'others':>8}  worst case")
        for title in titles:
            errors[title] = pd.Series(
                parallel(delayed(rmse)(case, title, cache) for case in cases.values()), list(cases)
            )
            ratios = errors[title] / errors["the default"]
            in_suite, others = (np.exp(np.log(part).mean()) for part in (ratios[list(nine)], ratios.drop(list(nine))))
            print(f"{title:32}{in_suite:7.3f}{others:8.3f}  {ratios.max():.2f}, {ratios.idxmax()}", flush=True)


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the rows whose titles hold one of these")
    main(parser.parse_args().words)
