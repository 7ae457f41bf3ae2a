"""The training data as EM sees it: partitions of gram counts on one trie."""

from operator import attrgetter

import numpy as np

from sessionmix._compute.partitions import LocalPartitions, Partitions
from sessionmix._compute.vectors import as_lane_table, lane_table
from sessionmix.markov.counting import GramCounts, count_grams, stack_counts
from sessionmix.markov.expectation import (
    ABSENT,
    Statistics,
    Terms,
    expect,
    summarize_rows,
    transpose_if_sparse,
)
from sessionmix.markov.grams import (
    ROOT,
    Alphabet,
    Trie,
    build_trie,
    check_same_kind,
    make_alphabet,
    translate_keys,
)
from sessionmix.markov.maximization import fold_counts
from sessionmix.markov.priors import Prior, Smoothing
from sessionmix.markov.scoring import Chains
from sessionmix.sessions.conversion import count_views
from sessionmix.sessions.partitioned import PartitionedSessions


class Corpus:
    """Partitions of ``GramCounts`` whose columns are the nodes of ``trie``.

    ``pooled`` is each node's total count. A *step* is a page view or the end of a session.
    """

    def __init__(
        self, partitions: Partitions, alphabet: Alphabet, trie: Trie, n_threads: int | None
    ) -> None:
        self.partitions = partitions
        self.alphabet = alphabet
        self.trie = trie
        self.n_threads = n_threads
        self._by_gram = partitions.map(transpose_if_sparse)
        one_component = lane_table(len(trie.keys), 1)
        one_component[ROOT, 1:] = ABSENT
        self.pooled = self.expect(one_component).counts[:, 0].copy()
        self.n_sessions = trie.count_sessions(self.pooled)
        self.n_steps = float(self.pooled[trie.pairs].sum())

    def expect(self, log_table: np.ndarray) -> Statistics:
        """Make one pass over all partitions."""
        statistics = self.partitions.sum(expect, self._by_gram, log_table, self.n_threads)
        fold_counts(self.trie, statistics.counts)
        return statistics

    def prior(self, smoothing: Smoothing, pooled: np.ndarray | None = None) -> Prior:
        """Return the prior for these sessions, or for other ``pooled`` counts on their trie."""
        pooled = self.pooled if pooled is None else pooled
        return smoothing.prior(self.trie, pooled, self.alphabet.end_state, self.n_threads)

    def count_distinct(self) -> int:
        """Return the number of distinct sessions, counted within each partition."""
        return self.partitions.sum(attrgetter("n_rows"))

    def count_members(self, chains: Chains, use_weights: bool) -> np.ndarray:
        """Return how many sessions each component is assigned."""
        return self.partitions.sum(_count_members, chains.log_table, use_weights, self.n_threads)

    def draw(self, n_steps: float, rng: np.random.Generator) -> GramCounts:
        """Bring sessions with about ``n_steps`` in all to this process."""
        seeds = self.partitions.alongside(rng.integers(2**63, size=len(self.partitions)).tolist())
        return stack_counts(self.partitions.gather(_draw_rows, n_steps / self.n_steps, seeds))

    def of_rows(self, rows: GramCounts, trie: Trie) -> "Corpus":
        """Return a corpus of local ``rows`` in the same alphabet."""
        return Corpus(LocalPartitions([rows]), self.alphabet, trie, self.n_threads)


def read_corpus(
    data: PartitionedSessions,
    weights: np.ndarray | None,
    order: int,
    end_state: bool,
    n_threads: int | None,
    known: Chains | None = None,
) -> Corpus:
    """Count the grams where the sessions are, on a trie that also covers ``known``."""
    spread_weights = data.spread(weights)
    states = set(data.states[data.partitions.sum(count_views, spread_weights) > 0].tolist())
    if known is not None:
        check_same_kind(data.states, known.alphabet)
        states.update(known.alphabet.states.tolist())
    alphabet = make_alphabet(states, order, end_state)
    counted = data.partitions.map(count_grams, spread_weights, alphabet)
    observed = counted.gather(attrgetter("keys"))
    if known is not None:
        observed.append(translate_keys(known.keys, known.alphabet, alphabet))
    trie = build_trie(alphabet, observed)
    return Corpus(counted.map(GramCounts.renumbered, trie.keys), alphabet, trie, n_threads)


def _draw_rows(rows: GramCounts, share: float, seed: int) -> GramCounts:
    if share >= 1:
        return rows
    return rows.reweighted(rows.drawn_weights(share, np.random.default_rng(seed)))


def _count_members(
    rows: GramCounts, log_table: np.ndarray, use_weights: bool, n_threads: int | None
) -> np.ndarray:
    log_weights = as_lane_table(log_table[: ROOT + 1] * use_weights, ABSENT)
    labels = summarize_rows(rows, as_lane_table(log_table), log_weights, Terms.labels, n_threads)
    return np.bincount(labels, rows.weights, log_table.shape[1])
