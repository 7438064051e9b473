"""The measures of Glorot, Bordes and Bengio (2011).

With e(S, T) the error on T after training on S, and b(T) that of an SVM on T's own words, the
transfer ratio is the mean of e(S, T) / b(T) over S != T, and the in-domain ratio that over S = T.
"""

from functools import partial

import numpy as np

from lmduel._util.arrays import Array
from lmduel.evaluation import Estimate, jackknifed
from lmduel.tasks.system import cell_name


def transfer_figures(
    counts: Array, domains: list[str]
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """The means, and each cell's accuracy. A ratio is left out where the SVM makes no error.

    `counts` is (groups, sources + 2, targets): errors, then the SVM's, then the records.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return jackknifed(_means, counts), jackknifed(partial(_cells, domains), counts)


def _means(total: Array) -> dict[str, float]:
    errors, baseline = total[:-2] / total[-1], total[-2] / total[-1]
    is_same = np.eye(len(errors), dtype=bool)
    return {
        "transfer_accuracy": 1 - errors[~is_same].mean(),
        "transfer_ratio": (errors / baseline)[~is_same].mean(),
        "in_domain_accuracy": 1 - errors[is_same].mean(),
        "in_domain_ratio": (errors / baseline)[is_same].mean(),
    }


def _cells(domains: list[str], total: Array) -> dict[str, float]:
    accuracies = 1 - total[:-2] / total[-1]
    return {cell_name((domains[s], domains[t])): one for (s, t), one in np.ndenumerate(accuracies)}
