"""Expectation-maximisation on one set of counts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sessionmix._compute.partitions import Partitions
from sessionmix._compute.vectors import lane_table
from sessionmix.markov.expectation import ABSENT, Statistics, expect
from sessionmix.markov.grams import ROOT, Trie
from sessionmix.markov.smoothing import Prior, estimate_table, fold_counts, update_tilt


class Estimate(NamedTuple):
    """All that EM carries from one pass to the next."""

    counts: np.ndarray
    tilt: np.ndarray
    n_components: int
    log_likelihood: float = -math.inf
    """Of the model whose posteriors gave ``counts``."""

    def log_table(self, prior: Prior) -> np.ndarray:
        return estimate_table(prior, self.counts, self.tilt, self.n_components)

    def retilted(self, prior: Prior, n_steps: int) -> "Estimate":
        """Let the tilt catch up with counts that did not come from a pass."""
        tilt = self.tilt
        for _ in range(n_steps):
            tilt = update_tilt(prior, self.counts, tilt)
        return self._replace(tilt=tilt)


def untilted(trie: Trie, counts: np.ndarray, n_components: int) -> Estimate:
    """Start from ``counts`` with no liking for any page."""
    return Estimate(counts, lane_table(trie.boundary + 1, n_components, 1.0), n_components)


@dataclass
class Corpus:
    """Partitions of ``GramCounts`` whose columns are the nodes of ``trie``."""

    partitions: Partitions
    trie: Trie
    n_threads: int | None

    def __post_init__(self) -> None:
        one_component = lane_table(len(self.trie.keys), 1)
        one_component[ROOT, 1:] = ABSENT
        self.pooled = self.expect(one_component).counts[:, 0].copy()
        boundary = self.trie.boundary
        self.n_sessions = float(self.pooled[self.trie.children(boundary)].sum())
        self.n_steps = float(self.pooled[: self.trie.first_child[boundary + 1]].sum())

    def expect(self, log_table: np.ndarray) -> Statistics:
        """Make one pass over all partitions."""
        statistics = self.partitions.sum(expect, log_table, self.n_threads)
        fold_counts(self.trie, statistics.counts)
        return statistics


def passes(corpus: Corpus, prior: Prior, estimate: Estimate) -> Iterator[Estimate]:
    """Yield the estimate after each M-step and E-step, without end."""
    counts, tilt, n_components, _ = estimate
    while True:
        tilt = update_tilt(prior, counts, tilt)
        counts, log_likelihood = corpus.expect(estimate_table(prior, counts, tilt, n_components))
        yield Estimate(counts, tilt, n_components, log_likelihood)
