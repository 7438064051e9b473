"""How to tell the words that two domains use alike."""

import numpy as np
from scipy.special import xlogy

from lmduel._util.arrays import Array, Floats
from lmduel.tasks.sentiment.classifier import Records

_FEWEST_RECORDS, _LEAST_SHARE = 2, 0.003


def are_common(texts: list[Records]) -> Array:
    """For each word, whether every domain has it often enough to learn what goes with it."""
    return np.all(
        [one.sum(axis=0) >= max(_FEWEST_RECORDS, _LEAST_SHARE * one.shape[0]) for one in texts],
        axis=0,
    )


def mutual_information(records: Records, groups: Array) -> Floats:
    """Between having each word and being in a group."""
    membership = np.eye(groups.max() + 1)[groups]
    present = records.T @ membership
    joint = np.stack([present, membership.sum(axis=0) - present]) / len(
        groups
    )  # (2, words, groups)
    apart = joint.sum(axis=2, keepdims=True) * membership.mean(axis=0)
    return (xlogy(joint, joint) - xlogy(joint, apart)).sum(axis=(0, 2))
