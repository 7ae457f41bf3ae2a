"""Look for a good optimum: several starts, then split-and-merge moves."""

from dataclasses import dataclass

import numpy as np

from sessionmix._compute.vectors import as_lane_table
from sessionmix.markov.em import Corpus, Estimate, converge, untilted
from sessionmix.markov.smoothing import Prior

_MAX_COMPARED_GRAMS = 2000


@dataclass
class Search:
    """The moves of a search on one corpus."""

    corpus: Corpus
    n_components: int
    rng: np.random.Generator

    def settle(self, prior: Prior, estimate: Estimate, max_passes: int = 30) -> Estimate:
        """Run EM until it crawls."""
        min_gain = max(0.05, 5e-5 * self.corpus.n_steps)
        return converge(self.corpus, prior, estimate, max_passes, min_gain)

    def random_start(self, prior: Prior, by_page: bool) -> Estimate:
        """Share out each gram's count at random, or each page's."""
        trie, pooled = self.corpus.trie, self.corpus.pooled
        shares = self._random_shares(self.n_components, by_page)
        start = untilted(trie, as_lane_table(pooled[:, None] * shares), self.n_components)
        return start

    def _random_shares(self, n_shares: int, by_page: bool) -> np.ndarray:
        trie = self.corpus.trie
        shares = (
            self.rng.random((trie.boundary + 1 if by_page else len(trie.keys), n_shares)) + 0.25
        )
        shares /= shares.sum(axis=1, keepdims=True)
        return shares[trie.keys % (trie.boundary + 1)] if by_page else shares

    def best_start(self, prior: Prior, n_starts: int, by_page: bool) -> Estimate:
        starts = (self.settle(prior, self.random_start(prior, by_page)) for _ in range(n_starts))
        return max(starts, key=lambda estimate: round(estimate.log_likelihood, 6))

    def split_and_merge(
        self, prior: Prior, best: Estimate, patience: int, max_moves: int, by_page: bool
    ) -> Estimate:
        """Merge two components, split another, and keep the result if it is better."""
        n_failures = 0
        for _ in range(max_moves):
            if n_failures == patience:
                break
            moved = self.settle(prior, self._move(best, by_page))
            if moved.log_likelihood > best.log_likelihood + max(0.5, 5e-4 * self.corpus.n_steps):
                n_failures = -1
            if moved.log_likelihood > best.log_likelihood + 1e-6:
                best = moved
            n_failures += 1
        return best

    def _move(self, estimate: Estimate, by_page: bool) -> Estimate:
        n_components, rng = self.n_components, self.rng
        counts, tilt = estimate.counts.copy(), estimate.tilt.copy()
        firsts, seconds = np.triu_indices(n_components, 1)
        ranked = np.argsort(self._merge_costs(counts[:, :n_components])[firsts, seconds])
        pair = ranked[(rng.geometric(min(0.5, 1.5 / n_components)) - 1) % len(ranked)]
        kept, freed = firsts[pair], seconds[pair]
        sizes = counts[:, :n_components].sum(axis=0)
        tilt[:, kept] = np.average(
            tilt[:, [kept, freed]], axis=1, weights=sizes[[kept, freed]] + 1e-9
        )
        counts[:, kept] += counts[:, freed]
        sizes[kept] += sizes[freed]
        sizes[freed] = 0
        split = rng.choice(n_components, p=sizes / sizes.sum())
        counts[:, [split, freed]] = counts[:, [split]] * self._random_shares(2, by_page)
        tilt[:, freed] = tilt[:, split]
        return Estimate(counts, tilt, n_components)

    def _merge_costs(self, counts: np.ndarray) -> np.ndarray:
        """Ward's criterion on the square roots of the components' commonest grams."""
        common = counts[np.argsort(-self.corpus.pooled, kind="stable")[:_MAX_COMPARED_GRAMS]]
        sizes = common.sum(axis=0) + 1e-9
        roots = np.sqrt(common / sizes)
        distances = 1 - np.einsum("gi,gj->ij", roots, roots)
        return distances * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
