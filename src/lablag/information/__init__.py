"""Entropy, mutual information and tests of independence, for continuous, discrete and mixed data."""

from lablag.information.independence import Independence, independence_test
from lablag.information.measures import conditional_entropy, entropy, mutual_information, mutual_information_scores

__all__ = [
    "Independence",
    "conditional_entropy",
    "entropy",
    "independence_test",
    "mutual_information",
    "mutual_information_scores",
]
