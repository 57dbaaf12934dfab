"""Published tables, and simulated studies of diagnostic tests."""

import numpy as np
import pandas as pd

import crowd_models as cm

# Joseph, Gyorkos and Coupal 1995, American Journal of Epidemiology 141, 263.
STRONGYLOIDES = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [38, 87, 2, 35], axis=0)
JOSEPHS_PRIORS = {
    "stool": [[71.25, 3.75], [13.31, 4.44]],
    "serology": [[4.1, 1.76], [5.49, 21.96]],
}


def strongyloides():
    return cm.Annotations.from_wide(pd.DataFrame(STRONGYLOIDES, columns=["stool", "serology"]))


def classic(data_folder, name):
    grouped = pd.read_csv(data_folder / "classic" / f"{name}.csv")
    rows = grouped.loc[grouped.index.repeat(grouped.pop("n"))]
    return cm.Annotations.from_wide(rows.reset_index(drop=True))


def two_populations(seed, repeated=0.0, n_tests=3):
    """The second test gives the first one's result on a share of the ill."""
    rng = np.random.default_rng(seed)
    ill = rng.random(2000) < np.repeat([0.1, 0.6], 1000)
    positive = rng.random((2000, 3)) < np.where(ill[:, None], [0.7, 0.7, 0.8], [0.03, 0.03, 0.05])
    same = ill & (rng.random(2000) < repeated)
    positive[same, 1] = positive[same, 0]
    population = pd.Series(np.repeat(["town", "ward"], 1000))
    return cm.Annotations.from_wide(1 * positive[:, :n_tests]), population
