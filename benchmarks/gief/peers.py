"""The estimators, selectors and extractors that the GIEF paper compares itself with, and a table's printing."""

import dcor
import numpy as np
import pandas as pd
from scipy.stats import chi2, rankdata
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from benchmarks.timing import print_header, print_row
from lablag.information import mutual_information, mutual_information_scores

MOST = 32  # features


def print_table(title: str, table: pd.DataFrame) -> None:
    print_header(title, *table)
    for name, row in table.iterrows():
        print_row([name, *row])


def forest(trees: int = 100, seed: int = 0) -> RandomForestRegressor:
    """The paper's Table 6."""
    return RandomForestRegressor(
        trees, max_features="sqrt", min_samples_split=10, min_samples_leaf=3, random_state=seed
    )


def binned_information(x: np.ndarray, y: np.ndarray, given: np.ndarray | None = None) -> float:
    return mutual_information(x, y, given, discrete_x=True, discrete_y=True, discrete_given=True)


def darbellay_information(x: np.ndarray, y: np.ndarray) -> float:
    """Split a cell of ranks at its middles while it has 30 samples and its quarters differ."""

    def within(points: np.ndarray, low: np.ndarray, high: np.ndarray, depth: int) -> float:
        middle = (low + high) / 2
        quarter = (points >= middle) @ [2, 1]
        uneven = len(points) >= 30 and 4 * np.bincount(quarter, minlength=4).var() * 4 / len(points) > chi2.isf(0.05, 3)
        if not (uneven or depth < 2):
            return len(points) / len(x) * np.log(max(len(points), 1) / len(x) / np.prod(high - low))
        halves = [np.array(divmod(place, 2), bool) for place in range(4)]
        return sum(
            within(points[quarter == place], np.where(upper, middle, low), np.where(upper, high, middle), depth + 1)
            for place, upper in enumerate(halves)
        )

    return within((rankdata([x, y], axis=1).T - 0.5) / len(x), np.zeros(2), np.ones(2), 0)


def cmim_q(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    bins = max(3, round((len(y) / 5) ** (1 / 3)))
    codes = np.array([pd.qcut(column, bins, labels=False, duplicates="drop") for column in (*x.T, y)]).T
    x, y = np.nan_to_num(codes[:, :-1]).astype(int), codes[:, -1].astype(int)
    order, least = [int(mutual_information_scores(x, y).argmax())], np.full(x.shape[1], np.inf)
    while len(order) < min(MOST, x.shape[1]):
        least = np.minimum(least, mutual_information_scores(x, y, x[:, order[-1]]))
        least[order] = -np.inf
        order.append(int(least.argmax()))
    return np.array(order)


def cmim_as_published(x: np.ndarray, y: np.ndarray) -> list[int]:
    """The authors' stopping rule: a tag is out once it has under 0.1 nats given any pick, and a forest trims the picks.

    The forest's validation is forward here, where theirs is shuffled.
    """
    order, least = [int(mutual_information_scores(x, y).argmax())], np.full(x.shape[1], np.inf)
    while len(order) < 30:
        least = np.minimum(least, mutual_information_scores(x, y, x[:, order[-1]]))
        least[order] = -np.inf
        if least.max() < 0.1:
            break
        order.append(int(least.argmax()))
    cut, prefixes = 7 * len(y) // 10, [order[: count + 1] for count in range(len(order))]
    scores = np.array([forest(40).fit(x[:cut, tags], y[:cut]).score(x[cut:, tags], y[cut:]) for tags in prefixes])
    return prefixes[(scores >= scores.max() - 0.01).argmax()]


def genetic(x: np.ndarray, y: np.ndarray, size: int = 30, generations: int = 30) -> np.ndarray:
    """Tags by how often the last generation has them. Fitness is a ridge fit's forward error, which is quick."""
    random, cut = np.random.default_rng(0), 2 * len(y) // 3
    masks = random.random((size, x.shape[1])) < min(0.5, 12 / x.shape[1])

    def error(mask: np.ndarray) -> float:
        fitted = Ridge(10).fit(x[:cut, mask], y[:cut]) if mask.any() else None
        return np.var(y[cut:] - fitted.predict(x[cut:, mask])) * (1 + 0.005 * mask.sum()) if fitted else np.inf

    for _ in range(generations):
        best = masks[np.argsort([error(mask) for mask in masks])[: size // 3]]
        mothers, fathers = best[random.integers(len(best), size=(2, size - len(best)))]
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        masks = np.vstack([best, children ^ (random.random(children.shape) < 1 / x.shape[1])])
    return np.argsort(-masks.mean(axis=0), kind="stable")


def by_size(score):
    return lambda x, y: np.argsort(-np.abs(np.nan_to_num(score(x, y))), kind="stable")


def correlations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (y - y.mean()) @ (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)


def accuracy_lost(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cut = 2 * len(y) // 3
    return permutation_importance(
        forest(30).fit(x[:cut], y[:cut]), x[cut:], y[cut:], n_repeats=3, random_state=0
    ).importances_mean.clip(0)


RANKINGS = {
    "CMIM-Q": cmim_q,
    "Pearson": by_size(correlations),
    "Spearman": by_size(lambda x, y: correlations(rankdata(x, axis=0), rankdata(y))),
    "Distance correlation": by_size(lambda x, y: [dcor.distance_correlation(column, y) for column in x.T]),
    "Mutual information": by_size(mutual_information_scores),
    "Mean decrease in impurity": by_size(lambda x, y: forest().fit(x, y).feature_importances_),
    "Mean decrease in accuracy": by_size(accuracy_lost),
    "Genetic algorithm": genetic,
    "Lasso": by_size(lambda x, y: LassoCV(cv=TimeSeriesSplit(3), alphas=20, eps=0.01).fit(x, y).coef_),
    "Ridge": by_size(lambda x, y: RidgeCV(np.geomspace(0.1, 1e4, 12)).fit(x, y).coef_),
}
MODELS = {
    "Random forest": forest(),
    "Gradient boosting": GradientBoostingRegressor(random_state=0),
    "Decision tree": DecisionTreeRegressor(min_samples_leaf=10, random_state=0),
    "Nearest neighbours": KNeighborsRegressor(10),
    "Support vectors": SVR(),
    "Ridge": RidgeCV(np.geomspace(0.1, 1e4, 12)),
}
EXTRACTORS = {
    "PCA": PCA,
    "Kernel PCA": lambda count: KernelPCA(count, kernel="rbf", random_state=0),
    "LLE": lambda count: LocallyLinearEmbedding(n_neighbors=40, n_components=count, eigen_solver="dense"),
    "PLS": PLSRegression,
}
