"""What each component's probabilities are drawn towards, and how strongly.

For a component, a context ``c`` seen ``N[c]`` times, and its continuation ``n``::

    P[n] = (N[n] + pull * T[n]) / (N[c] + pull)        pull = strength * breadth[c]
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

from sessionmix.markov.grams import ROOT, Trie

_LEAST_PSEUDO_COUNT = 1e-100  # maximum likelihood to the last bit, yet no score is infinite
_OVERWHELMING = 1e12


class Prior(NamedTuple):
    """The terms of the module's formula."""

    trie: Trie
    frequency: np.ndarray
    lift: np.ndarray
    leak: np.ndarray
    breadth: np.ndarray
    strength: float
    tilt_strength: float
    """Pseudo-counts that hold each tilt near one; infinite for no tilt."""
    n_threads: int | None
    ignores_order: bool = False

    def with_strength(self, strength: float) -> "Prior":
        return self._replace(strength=strength)

    def by_pages_alone(self) -> "Prior":
        """Leave the components nothing but their liking for pages."""
        no_lift, all_leak = np.zeros_like(self.lift), np.ones_like(self.leak)
        return self._replace(
            lift=no_lift, leak=all_leak, strength=_OVERWHELMING, ignores_order=True
        )


class Smoothing(NamedTuple):
    """A fixed ``pseudo_count``, or else the numbers that ``smoothing="auto"`` chose."""

    pseudo_count: float | None
    strength: float = 0.5
    doubt: float = 0.0
    """How many sessions it takes to trust the differences between components by half."""
    caution: float = 1.0
    """How many times more readily than Witten-Bell a context of several pages backs off."""

    def with_trust(self, strength: float, trust: float, n_sessions: float) -> "Smoothing":
        """State a ``trust`` found on ``n_sessions`` so that it grows with more of them."""
        return self._replace(strength=float(strength), doubt=n_sessions * (1 - trust) / trust)

    def prior(
        self, trie: Trie, pooled: np.ndarray, end_state: bool, n_threads: int | None
    ) -> Prior:
        """Return the prior for data whose total gram counts are ``pooled``."""
        if self.pseudo_count is not None:
            strength = max(self.pseudo_count, _LEAST_PSEUDO_COUNT)
            return Prior(trie, *_uniform_chain(trie, end_state), strength, math.inf, n_threads)
        # One pseudo-count per page, unless that would drown a handful of sessions.
        tilt_strength = min(1.0, 0.01 + trie.count_sessions(pooled) / 100)
        chain = _witten_bell_chain(trie, pooled, end_state, self.caution)
        return Prior(trie, *chain, self.strength, tilt_strength, n_threads)


_ChainTerms = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _uniform_chain(trie: Trie, end_state: bool) -> _ChainTerms:
    n_pages = trie.boundary - 1
    is_outcome = np.concatenate([[0.0], np.ones(n_pages), [end_state]])
    breadth = np.full(trie.n_contexts, is_outcome.sum())
    breadth[trie.boundary] = n_pages
    return is_outcome / is_outcome.sum(), np.zeros(len(trie.keys)), np.ones(len(breadth)), breadth


def _witten_bell_chain(
    trie: Trie, pooled: np.ndarray, end_state: bool, caution: float
) -> _ChainTerms:
    pairs, context = trie.pairs, trie.contexts()
    frequency = np.bincount(trie.suffix[pairs], pooled[pairs], trie.boundary + 1) + 0.5
    frequency[ROOT] = 0.0
    frequency[-1] *= end_state
    frequency /= frequency.sum()

    n_successors = np.bincount(context, np.minimum(pooled, 1.0), trie.n_contexts) + 1.0
    n_successors[pairs.start :] *= caution
    total = np.bincount(context, pooled, trie.n_contexts) + n_successors
    leak, direct = n_successors / total, pooled / total[context]
    chain, lift = np.zeros(len(pooled)), np.zeros(len(pooled))
    chain[: pairs.start] = frequency
    for first, stop in trie.levels:
        nodes = slice(trie.first_child[first], trie.first_child[stop])
        shorter = chain[trie.suffix[nodes]]
        lift[nodes] = direct[nodes] / shorter
        chain[nodes] = direct[nodes] + leak[context[nodes]] * shorter
    # A context with many successors has more to get wrong, and so needs a stronger pull.
    return frequency, lift, leak, np.sqrt(n_successors)
