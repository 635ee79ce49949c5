"""VMSTMR's sampler beside NumPyro's NUTS and the paper's random walks, on one posterior; and the time of whole fits."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import jax
import numpy as np
from blackjax import additive_step_random_walk
from numpyro.infer import MCMC, NUTS

from benchmarks.arguments import command_line
from benchmarks.vmstmr.data import simulation
from lablag._utils.threads import thread_map
from lablag.models import StudentTMixtureRegressor
from lablag.models.mixture.chains import r_hat_and_effective_size
from lablag.models.mixture.density import LogPosterior
from lablag.models.mixture.sampling import HamiltonianSampler
from lablag.models.mixture.structure import fit_variational
from lablag.models.mixture.variational import MixtureData

WARM_UP = 500
WALKS = {
    "Uniform": lambda key, shape: jax.random.uniform(key, shape, minval=-(3**0.5), maxval=3**0.5),
    "Gaussian": jax.random.normal,
    "Laplace": lambda key, shape: jax.random.laplace(key, shape) / 2**0.5,
}
COLD_FIT = """
import time, numpy
from benchmarks.vmstmr.data import simulation
x, z, _ = simulation(1200, numpy.random.default_rng(0))
start = time.perf_counter()
from lablag.models import StudentTMixtureClassifier
print(StudentTMixtureClassifier().fit(x, z).chain_["converged"], round(time.perf_counter() - start, 1), "s")
"""


def nuts(posterior: LogPosterior, size: int, draws: int, *, dense: bool):
    """From the same start and in the same coordinates as ours, which already suit it."""
    kernel = NUTS(potential_fn=lambda point: -posterior.log_density(point), dense_mass=dense, step_size=0.2)

    @jax.jit
    def chain(key):
        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        return jax.lax.scan(step, kernel.init(key, WARM_UP, np.zeros(size, "f")), length=WARM_UP + draws)[1][WARM_UP:]

    return partial(on_both_cores, chain)


def nuts_as_usual(posterior: LogPosterior, size: int):
    """Through NumPyro's MCMC class with its defaults, on parameters that no variational fit has scaled."""
    units = posterior.frame.units.ravel()
    chains = MCMC(
        NUTS(potential_fn=lambda point: -posterior.log_density(point / units)),
        num_warmup=1000,
        num_samples=4000,
        progress_bar=False,
    )

    def run(seed: int) -> np.ndarray:
        chains.run(jax.random.key(seed), init_params=np.zeros(size, "f"))
        return np.asarray(chains.get_samples(group_by_chain=True))

    return run


def on_both_cores(chain, seed: int) -> np.ndarray:
    """Compiled once, and kept for later seeds."""
    keys = list(jax.random.split(jax.random.key(seed), 2))
    chain.lower(keys[0]).compile()
    return np.array(thread_map(lambda key: np.asarray(chain(key)), keys))


def walk(posterior: LogPosterior, sampler: HamiltonianSampler, noise):
    """With the covariance that the alternation found, and the scale that is best for a normal posterior."""
    root = (2.38 / np.sqrt(sampler.size) * sampler.root).astype("f")
    algorithm = additive_step_random_walk(posterior.log_density, lambda key, point: root @ noise(key, point.shape))

    @jax.jit
    def chain(key):
        def step(state, key):
            state = algorithm.step(key, state)[0]
            return state, state.position

        return jax.lax.scan(step, algorithm.init(sampler.centre.astype("f")), jax.random.split(key, 30_000))[1][::10]

    return partial(on_both_cores, chain)


def main() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    x, _, y = simulation(1200, np.random.default_rng(0))
    data = MixtureData((x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std(), 0.0)
    posterior = LogPosterior.of(fit_variational(data, 3, 3, None, np.random.default_rng(0), forward=False))
    size, samplers = posterior.frame.units.size, []

    def own(seed: int, draws: int = 1000) -> np.ndarray:
        samplers.append(HamiltonianSampler(posterior, size, np.random.default_rng(seed)))
        return samplers[-1].sample(4, draws, 0.1)[0]

    print("| Sampler | Effective size | With compilation, s | A second | Again, s | A second | R-hat |")
    runs = {"lablag": lambda: own, "NUTS, as usual": partial(nuts_as_usual, posterior, size)} | {
        f"NUTS, {name} mass": partial(nuts, posterior, size, 2000, dense=name == "dense")
        for name in ("diagonal", "dense")
    }
    runs |= {f"{name} walk": lambda noise=noise: walk(posterior, samplers[-1], noise) for name, noise in WALKS.items()}
    for name, make in runs.items():
        run, times, sizes = make(), [], []
        for seed in range(3):
            start = time.perf_counter()
            draws = run(seed)
            times.append(time.perf_counter() - start)
            r_hat, effective = r_hat_and_effective_size(draws)
            sizes.append(effective.min())
        least, again = np.mean(sizes), min(times[1:])
        print(
            f"| {name} | {least:.0f} | {times[0]:.1f} | "
            f"{least / times[0]:.0f} | {again:.2f} | {least / again:.0f} | {r_hat.max():.3f} |",
            flush=True,
        )

    ours, theirs = (draws.reshape(-1, size) for draws in (own(0, 5000), nuts(posterior, size, 10_000, dense=False)(0)))
    ratios, apart = (
        ours.std(axis=0) / theirs.std(axis=0),
        np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0),
    )
    print(f"Beside long NUTS: means within {apart.max():.3f} sd; sd {ratios.min():.3f} to {ratios.max():.3f}")
    print(f"Variational alone: sd {(1 / theirs.std(axis=0)).min():.2f} to {(1 / theirs.std(axis=0)).max():.2f}")

    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder, "PYTHONPATH": os.pathsep.join(sys.path)}
        for cache in ("cold", "warm"):
            print(f"Default fit of 1,200 rows, imports included, {cache}:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", COLD_FIT], env=environment, check=True)
    random = np.random.default_rng(0)
    modes = random.integers(6, size=100_000)
    x = random.standard_t(5, (100_000, 20)) @ random.normal(size=(20, 20)) + random.normal(0, 4, (6, 20))[modes]
    y, start = (x * random.normal(size=(6, 20))[modes]).sum(axis=1) + random.normal(size=100_000), time.perf_counter()
    model = StudentTMixtureRegressor(inference="variational").fit(x, y)
    print(f"Variational, 100,000 x 20 with 6 modes: {model.n_components_} found in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    main()
