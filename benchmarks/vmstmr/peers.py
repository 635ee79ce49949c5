"""The models that the VMSTMR paper compares itself with. Each maps (x, y, unlabelled x, new x) to estimates."""

import numpy as np
from scipy.special import digamma, softmax
from scipy.stats import multivariate_t
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

_GAUSSIAN = 1e6  # degrees of freedom
_FREEDOMS = np.geomspace(0.5, 100, 1000)
_ROWS_FOR_SETTINGS = 250  # of the Gaussian process


def plsr(x, y, unlabelled, new):
    return PLSRegression(min(x.shape[1], 4)).fit(x, y).predict(new)


def gpr(x, y, unlabelled, new):
    some = slice(None, None, len(x) // _ROWS_FOR_SETTINGS)
    kernel = (
        GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel(0.1), normalize_y=True)
        .fit(x[some], y[some])
        .kernel_
    )
    return GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(x, y).predict(new)


def mixture(x, y, unlabelled, new, count, *, student):
    """By EM: a mixture over the inputs, with a linear regression and normal noise in each component."""
    rows, features = np.vstack([x, unlabelled]), x.shape[1]
    design = np.column_stack([x, np.ones(len(x))])
    start = KMeans(count, n_init=2, random_state=0).fit_predict(np.column_stack([x.clip(-3, 3), 2 * y]))
    shares = np.vstack([np.eye(count)[start], np.zeros((len(unlabelled), count))]) + 1e-6
    scales, freedom = np.ones(shares.shape), np.full(count, 5.0 if student else _GAUSSIAN)
    for _ in range(30):
        parts, logs = [], np.empty(shares.shape)
        for k, (share, weight) in enumerate(zip(shares.T, (shares * scales).T, strict=True)):
            mean, own = weight @ rows / weight.sum(), share[: len(x)]
            shape = (rows - mean).T * weight @ (rows - mean) / share.sum() + 1e-4 * np.eye(features)
            gains = np.linalg.solve(design.T * own @ design + 1e-3 * np.eye(features + 1), own * y @ design)
            noise = own @ (y - design @ gains) ** 2 / own.sum() + 0.01
            scales[:, k] = (freedom[k] + features) / (
                freedom[k] + ((rows - mean) @ np.linalg.inv(shape) * (rows - mean)).sum(axis=1)
            )
            if student:
                half = (freedom[k] + features) / 2
                rest = 1 + share @ (np.log(scales[:, k]) - scales[:, k]) / share.sum() + digamma(half) - np.log(half)
                freedom[k] = _FREEDOMS[np.abs(np.log(_FREEDOMS / 2) - digamma(_FREEDOMS / 2) + rest).argmin()]
            parts.append((np.log(share.sum()), multivariate_t(mean, shape, freedom[k]), gains))
            logs[:, k] = parts[-1][0] + parts[-1][1].logpdf(rows)
            logs[: len(x), k] -= ((y - design @ gains) ** 2 / noise + np.log(noise)) / 2
        shares = softmax(logs, axis=1) + 1e-12
    gates = softmax([weight + density.logpdf(new) for weight, density, _ in parts], axis=0)
    return (gates * [new @ gains[:-1] + gains[-1] for *_, gains in parts]).sum(axis=0)


def peers(count):
    """The mixtures are told how many components to use."""
    return {
        "PLSR": plsr,
        "GPR": gpr,
        "GMR": lambda x, y, unlabelled, new: mixture(x, y, unlabelled[:0], new, count, student=False),
        "STMR": lambda x, y, unlabelled, new: mixture(x, y, unlabelled[:0], new, count, student=True),
        "SsSMM": lambda x, y, unlabelled, new: mixture(x, y, unlabelled, new, count, student=True),
    }
