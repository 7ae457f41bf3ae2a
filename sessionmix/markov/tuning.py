"""Choose the numbers of ``smoothing="auto"`` on sessions held out of the training data."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from sessionmix.markov.corpus import Corpus
from sessionmix.markov.counting import GramCounts
from sessionmix.markov.em import Estimate, untilted
from sessionmix.markov.expectation import log_likelihoods
from sessionmix.markov.priors import Prior, Smoothing

_MODERATE_STRENGTH = 20.0
_HELD_OUT_SHARE = 0.2
_BOUNDS = 0.05, 1e5
_FACTOR = 2.5
_NOISE = 1.0  # nats; on a flatter curve the strength stays where it is
_TRUSTS = 0.8, 0.6, 0.4, 0.25, 0.15, 0.08, 0.04
_TOLERATED_LOSS = 5e-4  # nats per step


def can_spare_sessions(corpus: Corpus) -> bool:
    """Whether there are enough sessions, or long enough ones, to hold some out."""
    return corpus.n_sessions >= 30 or (corpus.n_sessions >= 10 and corpus.n_steps >= 500)


def smoothing_for_few(rows: GramCounts) -> Smoothing:
    """Smooth by how much occurred only once, as a new session would bring as much that is new."""
    weights = np.repeat(rows.weights, np.diff(rows.starts))
    steps = weights * rows.repeats
    new_steps = np.average(np.bincount(rows.nodes, weights)[rows.nodes] <= 1, weights=steps)
    new_paths = np.average(weights <= 1, weights=steps)
    strength = Smoothing(None).strength * 400 ** min(1.0, max(2 * new_steps, new_paths / 2))
    return Smoothing(None).with_trust(strength, 1 - 0.85 * new_paths, float(rows.weights.sum()))


def hold_out(rows: GramCounts, rng: np.random.Generator) -> tuple[GramCounts, GramCounts]:
    """Split the sessions at random into many to train on and a few to judge by."""
    held = rows.drawn_weights(_HELD_OUT_SHARE, rng)
    return rows.reweighted(rows.weights - held), rows.reweighted(held)


class Judge:
    """Sessions that judge estimates made without them."""

    def __init__(self, rows: GramCounts) -> None:
        self._rows = rows
        # One robot with thousands of views must not outvote everybody else.
        lengths = np.add.reduceat(rows.repeats, rows.starts[:-1], dtype=float)
        longest = np.quantile(lengths, 0.99, weights=rows.weights, method="inverted_cdf")
        self._votes = np.minimum(1.0, longest / lengths)
        self._n_steps = self.total(self._votes * lengths)

    def scores(self, prior: Prior, estimate: Estimate) -> np.ndarray:
        """Return each row's log-likelihood, scaled down where it is very long."""
        return self._votes * log_likelihoods(self._rows, estimate.log_table(prior), prior.n_threads)

    def total(self, scores: np.ndarray) -> float:
        return float((self._rows.weights * scores).sum())

    def per_step(self, scores: np.ndarray) -> float:
        return self.total(scores) / self._n_steps

    def is_clear_gain(self, gains: np.ndarray, margin: float) -> bool:
        """Whether differences in ``scores`` exceed ``margin`` a step by more than chance would."""
        return self.total(gains) > margin * self._n_steps + 2 * self._error(gains)

    def _error(self, gains: np.ndarray) -> float:
        """Return the standard error of ``total(gains)``."""
        mean = self.total(gains) / self._rows.weights.sum()
        return math.sqrt(self.total((gains - mean) ** 2))

    def first_smoothing(self, corpus: Corpus, pooled: np.ndarray) -> Smoothing:
        """Return a moderate strength, and the caution under which one chain predicts best."""
        if corpus.alphabet.order == 1:
            return Smoothing(None, _MODERATE_STRENGTH)
        one_chain = untilted(corpus.trie, pooled[:, None])

        def score(caution: float) -> float:
            prior = corpus.prior(Smoothing(None, _BOUNDS[1], caution=caution), pooled)
            return self.total(self.scores(prior, one_chain))

        return Smoothing(None, _MODERATE_STRENGTH, caution=_climb(score, 2.0))

    def tuned(self, prior: Prior, estimate: Estimate) -> Prior:
        """Return ``prior`` with the strength under which ``estimate`` predicts best."""

        def score(strength: float) -> float:
            return self.total(self.scores(prior.with_strength(strength), estimate))

        return prior.with_strength(_climb(score, prior.strength))

    def trust(
        self, prior: Prior, estimate: Estimate, is_wary: bool = True
    ) -> tuple[float, np.ndarray]:
        """Lower the trust while that helps, or if ``is_wary`` until it harms beyond noise.

        Returns the trust and its scores.
        """
        trust, scores = 1.0, self.scores(prior, estimate)
        best = scores
        for lower in _TRUSTS if estimate.n_components > 1 else ():
            lower_scores = self.scores(prior, estimate.blended(prior, lower))
            gains = lower_scores - best
            slack = self._error(gains) / 2 if is_wary else 0.0
            if self.total(gains) + slack < _TOLERATED_LOSS * self._n_steps:
                break
            trust, scores = lower, lower_scores
            best = scores if self.total(gains) > 0 else best
        return trust, scores


def _climb(score: Callable[[float], float], start: float) -> float:
    """Step from ``start`` by a fixed factor while the score rises, then refine by a parabola."""
    low, high = _BOUNDS
    height = cache(lambda step: score(start * _FACTOR**step))
    step, direction = 0, 1 if height(1) > height(0) else -1
    while low < start * _FACTOR**step < high and height(step + direction) > height(step) + _NOISE:
        step += direction
    left, middle, right = height(step - 1), height(step), height(step + 1)
    curvature = 2 * middle - left - right
    shift = (right - left) / (2 * curvature) if curvature > _NOISE else 0.0
    return min(max(start * _FACTOR ** (step + min(max(shift, -0.5), 0.5)), low), high)
