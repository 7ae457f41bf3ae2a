"""How well clusterings of overlapping subsamples agree, from contingency counts alone.

A clustering is a vector with a cluster number for every row, and -1 for rows outside its subsample.
"""

from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel


class Agreement(NamedTuple):
    """One value for each pair of clusterings, on the rows that the two share."""

    fowlkes_mallows: np.ndarray
    adjusted_rand: np.ndarray


def pairwise_agreement(clusterings: np.ndarray) -> Agreement:
    """Compare every two rows of ``clusterings``, in the order of ``itertools.combinations``."""
    n_clusterings, width = len(clusterings), int(clusterings.max()) + 2
    pairs = np.zeros((n_clusterings * (n_clusterings - 1) // 2, 4))
    _count_pairs(frozen(clusterings + 1, np.uint16), np.zeros((width, width), np.int64), pairs)
    both, first, second, total = pairs.T
    with np.errstate(invalid="ignore", divide="ignore"):
        fowlkes_mallows = np.where(both > 0, both / np.sqrt(first * second), 0.0)
        chance = first * second / total
        adjusted_rand = (both - chance) / ((first + second) / 2 - chance)
    return Agreement(
        fowlkes_mallows, np.where((both == first) & (both == second), 1.0, adjusted_rand)
    )


@kernel
def _count_pairs(clusterings: np.ndarray, table: np.ndarray, pairs: np.ndarray) -> None:
    """Count the ordered pairs of shared rows: together in both, the first, the second, and all.

    Here cluster 0 stands for the rows outside a subsample, which spares the loop a branch.
    """
    index = 0
    for first in range(len(clusterings)):
        for second in range(first + 1, len(clusterings)):
            for row in range(clusterings.shape[1]):
                table[clusterings[first, row], clusterings[second, row]] += 1
            n_shared = 0
            for i in range(1, len(table)):
                in_first = in_second = 0
                for j in range(1, len(table)):
                    pairs[index, 0] += table[i, j] * (table[i, j] - 1)
                    in_first += table[i, j]
                    in_second += table[j, i]
                pairs[index, 1] += in_first * (in_first - 1)
                pairs[index, 2] += in_second * (in_second - 1)
                n_shared += in_first
            pairs[index, 3] = n_shared * (n_shared - 1)
            for i in range(len(table)):
                for j in range(len(table)):
                    table[i, j] = 0
            index += 1


def best_jaccard(labels: np.ndarray, n_clusters: int, clusterings: np.ndarray) -> np.ndarray:
    """Match each cluster of ``labels`` with the most similar one in each of ``clusterings``.

    Returns an array of shape (n_clusterings, n_clusters), with NaN where a subsample has no row of
    the cluster.
    """
    width = int(clusterings.max()) + 2
    best = np.full((len(clusterings), n_clusters), np.nan)
    for similarities, clustering in zip(best, clusterings, strict=True):
        cells = np.bincount(labels * width + clustering + 1, minlength=n_clusters * width)
        shared = cells.reshape(n_clusters, width)[:, 1:]
        is_present = shared.any(axis=1)
        unions = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        similarities[is_present] = (shared[is_present] / unions[is_present]).max(axis=1, initial=0)
    return best


def mean_where_present(similarities: np.ndarray) -> np.ndarray:
    """Average over the first axis, skipping NaN; NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(similarities, axis=0) / (~np.isnan(similarities)).sum(axis=0)
