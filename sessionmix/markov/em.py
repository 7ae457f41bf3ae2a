"""Expectation-maximisation: the state that it carries, and its passes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sessionmix._compute.vectors import as_lane_table, lane_table
from sessionmix.markov.corpus import Corpus
from sessionmix.markov.grams import Trie
from sessionmix.markov.maximization import estimate_table, update_tilt
from sessionmix.markov.priors import Prior


class Estimate(NamedTuple):
    """All that EM carries from one pass to the next."""

    counts: np.ndarray
    tilt: np.ndarray
    n_components: int
    log_likelihood: float = -math.inf
    """Of the model whose posteriors gave ``counts``."""

    def log_table(self, prior: Prior) -> np.ndarray:
        return estimate_table(prior, self.counts, self.tilt, self.n_components)

    def pooled(self) -> np.ndarray:
        """Return each gram's count over all components."""
        return np.einsum("gk->g", self.counts[:, : self.n_components])  # quicker than sum

    def retilted(self, prior: Prior, n_steps: int) -> "Estimate":
        """Let the tilt catch up with the counts."""
        tilt = self.tilt
        for _ in range(n_steps):
            tilt = update_tilt(prior, self.counts, tilt)
        return self._replace(tilt=tilt)

    def moved_to(self, prior: Prior) -> "Estimate":
        """Keep the counts, and fit the tilt afresh for another kind of prior."""
        return self._replace(tilt=np.ones_like(self.tilt)).retilted(prior, 5)

    def blended(self, prior: Prior, trust: float) -> "Estimate":
        """Share ``1 - trust`` of every session equally among the components.

        This undoes overfitting where the data hold fewer kinds than there are components. At
        zero the mixture is one chain, but on the way most sessions keep their likeliest component.
        """
        if trust == 1:
            return self
        counts, n_components = self.counts * trust, self.n_components
        counts[:, :n_components] += self.pooled()[:, None] * ((1 - trust) / n_components)
        return Estimate(counts, trust * self.tilt + (1 - trust), n_components).retilted(prior, 2)


def untilted(trie: Trie, counts: np.ndarray) -> Estimate:
    """Start from unpadded ``counts``, with no liking for any page."""
    n_components = counts.shape[1]
    return Estimate(
        as_lane_table(counts), lane_table(trie.boundary + 1, n_components, 1.0), n_components
    )


def passes(corpus: Corpus, prior: Prior, estimate: Estimate) -> Iterator[Estimate]:
    """Yield the estimate after each M-step and E-step, without end."""
    counts, tilt, n_components, _ = estimate
    while True:
        tilt = update_tilt(prior, counts, tilt)
        counts, log_likelihood = corpus.expect(estimate_table(prior, counts, tilt, n_components))
        yield Estimate(counts, tilt, n_components, log_likelihood)
