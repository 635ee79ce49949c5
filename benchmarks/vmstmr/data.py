"""The VMSTMR paper's two experiments: its simulation, and the simulated furnace in place of its plant."""

import numpy as np

from lablag.plants import simulate_furnace

SHARES = [0.3, 0.3, 0.4]
MEANS = np.array([[-3.5, 1.0], [2.5, 3.5], [2.0, -2.0]])
COVARIANCES = np.array([[[2.5, 1.0], [1.0, 1.5]], [[2.5, 1.0], [1.0, 2.0]], [[2.5, -1.0], [-1.0, 2.0]]])
GAINS = np.array([[1.0, 1.0, -2.0], [1.0, -1.0, 0.0], [-1.0, 1.0, 1.0]])


def simulation(rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Table 2: inputs, the component from 1, and the regression's output."""
    z = random.choice(3, rows, p=SHARES)
    x = MEANS[z] + (np.linalg.cholesky(COVARIANCES)[z] @ random.normal(size=(rows, 2, 1)))[..., 0]
    return x, z + 1, (GAINS[z, :2] * x).sum(axis=1) + GAINS[z, 2] + 0.5 * random.normal(size=rows)


def furnace(days: int, every: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Readings and the true grade from 1, in time order."""
    run = simulate_furnace(days, seed, faults=False)
    return run.process.to_numpy()[::every], run.truth["coking"].map(run.grades.index).to_numpy()[::every] + 1


def with_outliers(x: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """The paper says only "far from the centre". Here each input is 4 to 8 standard deviations from it."""
    far = x.mean(axis=0) + x.std(axis=0) * random.uniform(4, 8, x.shape) * random.choice([-1, 1], x.shape)
    return np.where((random.permutation(len(x)) < share * len(x))[:, None], far, x)
