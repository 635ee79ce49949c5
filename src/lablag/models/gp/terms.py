"""The terms that a Gaussian process's kernel is a sum of, and the limits of their inputs."""

from typing import Literal, NamedTuple

CLIP_DEVIATIONS = 15.0
MAX_AGE = 40.0  # time scales; beyond this an exponential would only make slow subnormal numbers
LONGEST_BATCH = 1e4  # lab intervals
TOTAL, LINEAR, DISTANCE = range(3)  # the places of these among the parts of a covariance


class KernelTerm(NamedTuple):
    """One term of the kernel: how it depends on the features and on time, with the medians of its priors."""

    features: Literal["none", "linear", "curved", "local"]  # local is linear times curved
    size: float  # the prior's median variance, for a target of variance 1
    life: float = 0.0  # the prior's median time scale, in lab intervals; 0 for a term that never decays
    smooth: bool = False  # decays as a Matérn 5/2, not an exponential
    in_batch: bool = False  # it joins only points of one batch
    walks: bool = False  # as a random walk from that batch's start; its size is that of each lab interval


TERMS = {
    "gains": KernelTerm("linear", 0.5),
    "slow drift of gains": KernelTerm("linear", 0.05, 100),
    "fast drift of gains": KernelTerm("linear", 0.01, 2),
    "local gains": KernelTerm("local", 0.03),
    "curvature": KernelTerm("curved", 0.15),
    "slow bias": KernelTerm("none", 0.2, 150),
    "fast bias": KernelTerm("none", 0.05, 2),
    "smooth bias": KernelTerm("none", 0.03, 1.7, smooth=True),
    "carried bias": KernelTerm("none", 0.02, 20),
    "batch's offset": KernelTerm("none", 0.03, in_batch=True),
    "batch's walk": KernelTerm("none", 0.005, in_batch=True, walks=True),
    "batch's swing": KernelTerm("none", 0.03, 3, in_batch=True),
    "batch's gains": KernelTerm("linear", 0.03, in_batch=True),
}
CONTINUOUS_TERMS = tuple(TERMS)[: tuple(TERMS).index("carried bias")]
BATCH_TERMS = ("gains", "local gains", "curvature", *(name for name in TERMS if name not in CONTINUOUS_TERMS))
