"""Look for a good optimum: several starts, then split-and-merge moves."""

import math
from dataclasses import dataclass

import numpy as np

from sessionmix._compute.vectors import as_lane_table, padded
from sessionmix.markov.counting import GramCounts
from sessionmix.markov.em import Corpus, Estimate, passes, untilted
from sessionmix.markov.smoothing import MAX_STRENGTH, Prior
from sessionmix.markov.expectation import summarize_posteriors

_MAX_COMPARED_GRAMS = 2000
_PATIENT_WORK = 5e6  # cells of a pass, times moves
_TIE = 1e-6  # nats; rounding must not decide between equal optima


@dataclass
class Search:
    """The steps of a search on one corpus."""

    rows: GramCounts
    corpus: Corpus
    n_components: int
    n_init: int
    split_merge: bool
    rng: np.random.Generator

    def settle(
        self, prior: Prior, estimate: Estimate, max_passes: int = 30, rival: float = -math.inf
    ) -> Estimate:
        """Run EM until it crawls, or until it cannot hope to reach the ``rival`` likelihood."""
        min_gain = max(0.1, 5e-5 * self.corpus.n_steps)
        previous, previous_gain = -math.inf, math.inf
        run = passes(self.corpus, prior, estimate)
        for n_left in reversed(range(max_passes)):
            estimate = next(run)
            gain = abs(estimate.log_likelihood - previous)
            is_hopeless = estimate.log_likelihood + gain * n_left < rival
            if (gain < min_gain or is_hopeless) and gain <= previous_gain < math.inf:
                break
            previous, previous_gain = estimate.log_likelihood, gain
        return estimate

    def best_start(self, prior: Prior, n_starts: int) -> Estimate:
        """Share out the counts at random ``n_starts`` times, and keep the best outcome."""
        trie, pooled = self.corpus.trie, self.corpus.pooled[:, None]
        best = None
        for _ in range(n_starts):
            counts = as_lane_table(pooled * self._random_shares(prior, self.n_components))
            rival = -math.inf if best is None else best.log_likelihood
            start = self.settle(prior, untilted(trie, counts, self.n_components), rival=rival)
            if best is None or start.log_likelihood > rival + _TIE:
                best = start
        return best

    def improved(self, prior: Prior, best: Estimate, patience: int) -> Estimate:
        """Merge two components and split another, until ``patience`` moves in a row fail."""
        n_failures, clear_gain = 0, max(1.0, 5e-4 * self.corpus.n_steps)
        for _ in range(4 * patience * self.split_merge):
            moved = self.settle(prior, self._move(prior, best), rival=best.log_likelihood)
            gain = moved.log_likelihood - best.log_likelihood
            best = moved if gain > _TIE else best
            n_failures = 0 if gain > clear_gain else n_failures + 1
            if n_failures == patience:
                break
        return best

    def one_chain(self) -> Estimate:
        return untilted(self.corpus.trie, as_lane_table(self.corpus.pooled[:, None]), 1)

    def affordable_patience(self) -> int:
        """Return many moves where passes are cheap, unless the data are too few to repay them."""
        pass_cost = (len(self.rows.nodes) + 10 * len(self.rows.keys)) * padded(self.n_components)
        return int(np.clip(min(_PATIENT_WORK / pass_cost, self.corpus.n_steps / 500), 3, 60))

    def crispness(self, prior: Prior, estimate: Estimate) -> float:
        """Return the mean posterior of a session's likeliest component."""
        log_table = estimate.log_table(prior)
        tops = summarize_posteriors(
            self.rows, log_table, log_table[:1], lambda p, _: p.max(axis=1), self.corpus.n_threads
        )
        return float(np.average(tops, weights=self.rows.weights))

    def _random_shares(self, prior: Prior, n_shares: int) -> np.ndarray:
        by_page = prior.strength == MAX_STRENGTH
        keys, base = self.corpus.trie.keys, self.corpus.trie.boundary + 1
        shares = self.rng.random((base if by_page else len(keys), n_shares)) + 0.25
        shares /= shares.sum(axis=1, keepdims=True)
        return shares[keys % base] if by_page else shares

    def _move(self, prior: Prior, estimate: Estimate) -> Estimate:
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
        counts[:, [split, freed]] = counts[:, [split]] * self._random_shares(prior, 2)
        tilt[:, freed] = tilt[:, split]
        return Estimate(counts, tilt, n_components)

    def _merge_costs(self, counts: np.ndarray) -> np.ndarray:
        """Ward's criterion on the square roots of the components' commonest grams."""
        common = counts[np.argsort(-self.corpus.pooled, kind="stable")[:_MAX_COMPARED_GRAMS]]
        sizes = common.sum(axis=0) + 1e-9
        roots = np.sqrt(common / sizes)
        distances = 1 - np.einsum("gi,gj->ij", roots, roots)
        return distances * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
