"""Look for a good optimum: several random starts, then split-and-merge moves."""

import math
from typing import NamedTuple

import numpy as np

from sessionmix._compute.vectors import padded
from sessionmix.markov.corpus import Corpus
from sessionmix.markov.counting import GramCounts
from sessionmix.markov.em import Estimate, passes, untilted
from sessionmix.markov.expectation import summarize_rows
from sessionmix.markov.grams import build_trie, forget_order
from sessionmix.markov.priors import Prior, Smoothing
from sessionmix.markov.separation import Separation, measure_separation

_MAX_COMPARED_GRAMS = 2000
_CHEAP_WORK = 5e6  # cells in a pass, times the moves that may fail in a row
_GRAM_COST = 10  # a gram takes the M-step about as long as this many entries take the E-step
_TIE = 1e-6  # nats; rounding must not decide between equal optima


class Effort(NamedTuple):
    n_components: int
    n_init: int
    split_merge: bool


class Search:
    """The steps of a search on the local ``rows`` of ``corpus``, a sample of ``all_steps``."""

    def __init__(
        self,
        rows: GramCounts,
        corpus: Corpus,
        effort: Effort,
        all_steps: float,
        rng: np.random.Generator,
    ) -> None:
        self.corpus = corpus
        self.effort = effort
        self._rows = rows
        self._all_steps = all_steps
        self._rng = rng
        self._common_grams = np.argsort(-corpus.pooled, kind="stable")[:_MAX_COMPARED_GRAMS]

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
            # Gains that grow mean that components are only beginning to part.
            if (gain < min_gain or is_hopeless) and gain <= previous_gain < math.inf:
                break
            previous, previous_gain = estimate.log_likelihood, gain
        return estimate

    def best_start(self, prior: Prior) -> Estimate:
        """Share out the counts at random ``n_init`` times, and keep the best outcome."""
        n_components, n_init, _ = self.effort

        def start(rival: float) -> Estimate:
            counts = self.corpus.pooled[:, None] * self._random_shares(prior, n_components)
            return self.settle(prior, untilted(prior.trie, counts), rival=rival)

        best = start(-math.inf)
        for _ in range(n_init - 1 if n_components > 1 else 0):
            other = start(best.log_likelihood)
            best = other if other.log_likelihood > best.log_likelihood + _TIE else best
        return best

    def improved(
        self, prior: Prior, best: Estimate, is_thorough: bool = False, keeps_apart: bool = False
    ) -> Estimate:
        """Merge two components and split another, until several moves in a row fail.

        With ``keeps_apart``, only components that share most of their steps, or are nearly empty,
        are merged.
        """
        if best.n_components == 1 or not self.effort.split_merge:
            return best
        patience = self._patience(is_thorough)
        n_failures, clear_gain = 0, max(1.0, 5e-4 * self.corpus.n_steps)
        max_distance = 0.5 if keeps_apart else math.inf
        pairs = _pairs_by_likeness(self._common(best), max_distance)
        for _ in range(4 * patience):
            if not len(pairs):
                break
            moved = self.settle(prior, self._move(prior, best, pairs), rival=best.log_likelihood)
            gain = moved.log_likelihood - best.log_likelihood
            if gain > _TIE:
                best, pairs = moved, _pairs_by_likeness(self._common(moved), max_distance)
            n_failures = 0 if gain > clear_gain else n_failures + 1
            if n_failures == patience:
                break
        return best

    def group_by_pages(self) -> Estimate:
        """Search for a mixture of page frequencies, in tables with rows for pages, not grams."""
        corpus, alphabet = self.corpus, self.corpus.alphabet._replace(order=1)
        keys = forget_order(corpus.trie.keys, alphabet)
        trie = build_trie(alphabet, [keys])
        node_of = np.searchsorted(trie.keys, keys)
        rows = self._rows.merged(node_of, trie.keys)
        search = Search(rows, corpus.of_rows(rows, trie), self.effort, self._all_steps, self._rng)
        prior = search.corpus.prior(Smoothing(None)).by_pages_alone()
        best = search.improved(prior, search.best_start(prior))
        counts, log_likelihood = corpus.expect(best.log_table(prior)[node_of])
        return best._replace(counts=counts, log_likelihood=log_likelihood)

    def separation(self, estimate: Estimate) -> Separation:
        return measure_separation(self.corpus.trie, estimate)

    def crispness(self, prior: Prior, estimate: Estimate) -> float:
        """Return the mean posterior of a session's likeliest component."""
        log_table = estimate.log_table(prior)
        tops = summarize_rows(
            self._rows,
            log_table,
            log_table[:1],
            lambda terms: terms.posteriors().max(axis=1),
            prior.n_threads,
        )
        return float(np.average(tops, weights=self._rows.weights))

    def _patience(self, is_thorough: bool) -> int:
        """Allow many failures where passes are cheap, in themselves or beside the final run's."""
        n_components, n_steps = self.effort.n_components, self.corpus.n_steps
        cells = (len(self._rows.nodes) + _GRAM_COST * len(self._rows.keys)) * padded(n_components)
        affordable = max(_CHEAP_WORK / cells, self._all_steps / n_steps / 4, 2)
        useful = 1 + n_components + (min(n_steps / 500, 60) if is_thorough else 0)
        return int(min(affordable, useful))

    def _random_shares(self, prior: Prior, n_shares: int) -> np.ndarray:
        keys, base = prior.trie.keys, self.corpus.alphabet.base
        shares = self._rng.random((base if prior.ignores_order else len(keys), n_shares)) + 0.25
        shares /= shares.sum(axis=1, keepdims=True)
        return shares[keys % base] if prior.ignores_order else shares

    def _common(self, estimate: Estimate) -> np.ndarray:
        """Return the counts of the commonest grams, none of them zero."""
        return estimate.counts[self._common_grams, : estimate.n_components] + 1e-12

    def _move(self, prior: Prior, estimate: Estimate, pairs: np.ndarray) -> Estimate:
        """Merge one of the first ``pairs``, and split a component that is likely to be large."""
        n_components, rng = estimate.n_components, self._rng
        counts, tilt = estimate.counts.copy(), estimate.tilt.copy()
        sizes = self._common(estimate).sum(axis=0)
        pair = pairs[(rng.geometric(min(0.5, 1.5 / n_components)) - 1) % len(pairs)]
        kept, freed = pair
        tilt[:, kept] = (tilt[:, pair] * sizes[pair]).sum(axis=1) / sizes[pair].sum()
        counts[:, kept] += counts[:, freed]
        sizes[kept], sizes[freed] = sizes[pair].sum(), 0

        split = rng.choice(n_components, p=sizes / sizes.sum())
        counts[:, [split, freed]] = counts[:, [split]] * self._random_shares(prior, 2)
        tilt[:, freed] = tilt[:, split]
        return Estimate(counts, tilt, n_components)


def _pairs_by_likeness(counts: np.ndarray, max_distance: float) -> np.ndarray:
    """Order the pairs of components by Ward's criterion on the roots of their gram shares."""
    sizes = counts.sum(axis=0)
    roots = np.sqrt((counts / sizes).T, order="C")
    # einsum, because BLAS would leave its own threads spinning beside ours.
    distances = 1 - np.einsum("ig,jg->ij", roots, roots)
    costs = distances * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    is_spare = np.minimum.outer(sizes, sizes) < 0.05 * sizes.mean()
    is_pair = ~np.tri(len(sizes), dtype=bool) & ((distances < max_distance) | is_spare)
    return np.argwhere(is_pair)[np.argsort(costs[is_pair].round(6), kind="stable")]
