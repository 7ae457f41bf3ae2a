"""The M-step: turn expected counts into smoothed probabilities.

For component ``k``, a context ``c`` seen ``N[c]`` times, and its continuation ``n``::

    P[n] = (N[n] + strength * breadth[c] * T[n]) / (N[c] + strength * breadth[c])
    T[n] ~ (lift[n] + leak[c]) * P[suffix[n]]

and a single page has ``P ~ frequency * tilt``. ``lift + leak`` is how much likelier the context
makes that step in the pooled chain, so ``T`` is the pooled chain tilted to the component's own
pages. With no lift, no tilt and equal frequencies, this is textbook additive smoothing. A gram
that was never observed has neither count nor lift, so its probability is a *back-off* factor of
its context times that of its suffix.
"""

import math
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix._compute.vectors import LANES, lane_table, load, log, multiply_add, splat, store
from sessionmix.markov.expectation import ABSENT
from sessionmix.markov.grams import ROOT, Trie

MAX_STRENGTH = 1e9
"""Leaves the components nothing of their own but the tilt."""

_LEAST_PSEUDO_COUNT = 1e-100  # maximum likelihood to the last bit, yet no score is infinite
_UNSEEN_PAGE = math.log(1e-9)


class Prior(NamedTuple):
    """What each component is drawn towards, and by how many pseudo-counts."""

    trie: Trie
    frequency: np.ndarray
    lift: np.ndarray
    leak: np.ndarray
    breadth: np.ndarray
    strength: float
    tilt_strength: float
    sharpness: float = 1.0
    """The power to which a session's probability is raised."""


class Smoothing(NamedTuple):
    """The numbers that turn counts into a prior: additive, or else chosen from the data."""

    pseudo_count: float | None
    strength: float = 0.5
    doubt: float = 0.0
    """How many sessions it takes to trust the differences between components by half."""

    def prior(self, trie: Trie, end_state: bool, pooled: np.ndarray) -> Prior:
        if self.pseudo_count is None:
            return _pooled_prior(trie, end_state, pooled, self.strength)
        return _additive_prior(trie, end_state, self.pseudo_count)


def _additive_prior(trie: Trie, end_state: bool, pseudo_count: float) -> Prior:
    """Add ``pseudo_count`` to every possible step."""
    n_pages = trie.boundary - 1
    frequency = np.concatenate([[0.0], np.ones(n_pages), [end_state]])
    n_outcomes = n_pages + end_state
    lift, leak = np.zeros(len(trie.keys)), np.ones(trie.n_contexts)
    breadth = np.full(trie.n_contexts, float(n_outcomes))
    breadth[trie.boundary] = n_pages
    strength = max(pseudo_count, _LEAST_PSEUDO_COUNT)
    return Prior(trie, frequency / n_outcomes, lift, leak, breadth, strength, math.inf)


def _pooled_prior(trie: Trie, end_state: bool, pooled: np.ndarray, strength: float) -> Prior:
    """Draw towards the Witten-Bell chain of the ``pooled`` gram counts."""
    n_symbols = trie.boundary + 1
    context = trie.contexts()
    pairs = slice(n_symbols, trie.first_child[n_symbols])
    frequency = np.bincount(trie.suffix[pairs], pooled[pairs], n_symbols) + 0.5
    frequency[ROOT] = 0.0
    frequency[-1] *= end_state
    frequency /= frequency.sum()

    n_successors = np.bincount(context, np.minimum(pooled, 1.0), trie.n_contexts) + 1
    total = np.bincount(context, pooled, trie.n_contexts) + n_successors
    leak, direct = n_successors / total, pooled / total[context]
    chain, lift = np.zeros(len(pooled)), np.zeros(len(pooled))
    chain[:n_symbols] = frequency
    first = n_symbols
    while first < len(pooled):  # grams of one length at a time, from the shortest
        level = slice(first, first := int(trie.first_child[min(first, trie.n_contexts)]))
        shorter = chain[trie.suffix[level]]
        lift[level] = direct[level] / shorter
        chain[level] = direct[level] + leak[context[level]] * shorter
    # One pseudo-count per page, unless that would drown a handful of sessions.
    tilt_strength = min(1.0, 0.01 + pooled[trie.children(trie.boundary)].sum() / 100)
    return Prior(trie, frequency, lift, leak, np.sqrt(n_successors), strength, tilt_strength)


def pages_alone(prior: Prior) -> Prior:
    """Ignore the order of pages, and commit each session firmly, somewhat as k-means does."""
    no_lift, all_leak = np.zeros_like(prior.lift), np.ones_like(prior.leak)
    return prior._replace(lift=no_lift, leak=all_leak, strength=MAX_STRENGTH, sharpness=2.0)


def fold_counts(trie: Trie, counts: np.ndarray) -> None:
    """Add the counts of long grams to their suffixes, down to pairs, in place."""
    first_triple = int(trie.first_child[trie.boundary + 1])
    if first_triple < len(counts):
        _fold(trie.suffix, first_triple, counts)


def update_tilt(prior: Prior, counts: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Take one step of iterative scaling on each component's liking for each page."""
    if prior.tilt_strength == math.inf:
        return tilt
    liking, exposure, arrivals = np.zeros((3, *tilt.shape))
    _scale_tilt(
        *prior.trie[1:], *prior[1:4], prior.tilt_strength, counts, tilt, liking, exposure, arrivals
    )
    return arrivals


def estimate_table(
    prior: Prior, counts: np.ndarray, tilt: np.ndarray, n_components: int
) -> np.ndarray:
    """Return the log table: the nodes, then each context's back-off, then an unseen page."""
    n_contexts, width = prior.trie.n_contexts, counts.shape[1]
    log_table = lane_table(len(counts) + n_contexts + 1, width, None)
    _fill_table(
        *prior.trie[1:], *prior[1:6], counts, tilt,
        n_components, np.empty((n_contexts, width)), log_table,
    )  # fmt: skip
    if prior.sharpness != 1:
        log_table[ROOT + 1 :] *= prior.sharpness
    return log_table


@kernel
def _fold(suffix: np.ndarray, first: int, counts: np.ndarray) -> None:
    for node in range(len(counts) - 1, first - 1, -1):
        for lane in range(0, counts.shape[1], LANES):
            total = load(counts, suffix[node], lane) + load(counts, node, lane)
            store(counts, suffix[node], lane, total)


@kernel
def _fill_page_shares(frequency: np.ndarray, tilt: np.ndarray, shares: np.ndarray) -> None:
    """Write ``frequency * tilt`` over its sum, and that sum in the root's row."""
    for lane in range(0, tilt.shape[1], LANES):
        total = splat(0.0)
        for page in range(1, len(frequency)):
            total = multiply_add(splat(frequency[page]), load(tilt, page, lane), total)
        store(shares, ROOT, lane, total)
        scale = splat(1.0) / total
        for page in range(1, len(frequency)):
            store(shares, page, lane, splat(frequency[page]) * load(tilt, page, lane) * scale)


@kernel
def _scale_tilt(
    suffix: np.ndarray,
    first_child: np.ndarray,
    frequency: np.ndarray,
    lift: np.ndarray,
    leak: np.ndarray,
    tilt_strength: float,
    counts: np.ndarray,
    tilt: np.ndarray,
    shares: np.ndarray,
    exposure: np.ndarray,
    arrivals: np.ndarray,
) -> None:
    """Leave ``(arrivals + b) / (expected arrivals / tilt + b)`` in ``arrivals``."""
    boundary, width = len(frequency) - 1, tilt.shape[1]
    _fill_page_shares(frequency, tilt, shares)
    for context in range(1, boundary + 1):
        first, stop = first_child[context], first_child[context + 1]
        for lane in range(0, width, LANES):
            visits, norm = splat(0.0), splat(leak[context])
            if context == boundary:  # no session ends before its first page
                norm = norm - norm * load(shares, boundary, lane)
            for node in range(first, stop):
                visits += load(counts, node, lane)
                norm = multiply_add(splat(lift[node]), load(shares, suffix[node], lane), norm)
            rate = visits / norm
            for node in range(first, stop):
                page = suffix[node]
                store(arrivals, page, lane, load(arrivals, page, lane) + load(counts, node, lane))
                exposed = multiply_add(splat(lift[node]), rate, load(exposure, page, lane))
                store(exposure, page, lane, exposed)
            leaked = rate * splat(leak[context])  # reaches every page, so it is kept once
            store(exposure, ROOT, lane, load(exposure, ROOT, lane) + leaked)
            if context == boundary:
                store(exposure, boundary, lane, load(exposure, boundary, lane) - leaked)

    pseudo_count = splat(tilt_strength)
    for lane in range(0, width, LANES):
        scale, leaked = splat(1.0) / load(shares, ROOT, lane), load(exposure, ROOT, lane)
        for page in range(boundary + 1):
            expected = splat(frequency[page]) * scale * (load(exposure, page, lane) + leaked)
            ratio = (load(arrivals, page, lane) + pseudo_count) / (expected + pseudo_count)
            store(arrivals, page, lane, ratio)


@kernel
def _fill_table(
    suffix: np.ndarray,
    first_child: np.ndarray,
    frequency: np.ndarray,
    lift: np.ndarray,
    leak: np.ndarray,
    breadth: np.ndarray,
    strength: float,
    counts: np.ndarray,
    tilt: np.ndarray,
    n_components: int,
    shares: np.ndarray,
    log_table: np.ndarray,
) -> None:
    """Apply the module's formula, keeping in ``shares`` what longer grams build on."""
    boundary, (n_nodes, width), n_contexts = len(frequency) - 1, counts.shape, len(leak)
    _fill_page_shares(frequency, tilt, shares)
    for context in range(n_contexts):
        first, stop = first_child[context], first_child[context + 1]
        for lane in range(0, width, LANES):
            if context == ROOT:
                for node in range(first, stop):
                    store(log_table, node, lane, log(load(shares, node, lane)))
                store(log_table, n_nodes, lane, splat(0.0))
                store(log_table, n_nodes + n_contexts, lane, splat(_UNSEEN_PAGE))
                continue
            visits, norm, pull = (
                splat(0.0),
                splat(leak[context]),
                splat(strength * breadth[context]),
            )
            if context == boundary:
                norm = norm - norm * load(shares, boundary, lane)
            for node in range(first, stop):
                visits += load(counts, node, lane)
                norm = multiply_add(splat(lift[node]), load(shares, suffix[node], lane), norm)
            own = splat(1.0) / (visits + pull)
            borrowed = pull * own / norm
            for node in range(first, stop):
                target = splat(lift[node] + leak[context]) * load(shares, suffix[node], lane)
                probability = multiply_add(load(counts, node, lane), own, borrowed * target)
                store(log_table, node, lane, log(probability))
                if node < n_contexts:
                    store(shares, node, lane, probability)
            store(log_table, n_nodes + context, lane, log(borrowed * splat(leak[context])))
            if context == boundary:
                store(log_table, ROOT, lane, visits)

    n_sessions = 0.0
    for component in range(n_components):
        n_sessions += log_table[ROOT, component]
    for component in range(width):
        weight = max(log_table[ROOT, component] / n_sessions, 1e-300)
        log_table[ROOT, component] = math.log(weight) if component < n_components else ABSENT
