"""Choose the strength of ``smoothing="auto"`` on sessions held out of the training data."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from sessionmix.markov.counting import GramCounts
from sessionmix.markov.em import Estimate
from sessionmix.markov.expectation import log_likelihoods
from sessionmix.markov.smoothing import Prior

_STRENGTHS = 0.05, 1e5
_NOISE = 1.0  # nats; on a flatter curve the strength stays where it is
_MIN_TRUST = 0.05
_TOLERATED_LOSS = 5e-4  # nats per step


class HeldOut:
    """Sessions that judge estimates made without them."""

    def __init__(self, rows: GramCounts, n_threads: int | None) -> None:
        self.rows = rows
        self.n_threads = n_threads
        # One robot with thousands of views must not outvote everybody else.
        lengths = np.add.reduceat(rows.repeats, rows.starts[:-1], dtype=float)
        longest = np.quantile(lengths, 0.99, weights=rows.weights, method="inverted_cdf")
        self._votes = np.minimum(1.0, longest / lengths)
        self.n_steps = float((rows.weights * self._votes * lengths).sum())

    def scores(self, prior: Prior, estimate: Estimate) -> np.ndarray:
        return self._votes * log_likelihoods(self.rows, estimate.log_table(prior), self.n_threads)

    def total(self, prior: Prior, estimate: Estimate) -> float:
        return float((self.rows.weights * self.scores(prior, estimate)).sum())

    def is_clearly_better(
        self, scores: np.ndarray, others: np.ndarray, margin: float = 0.0
    ) -> bool:
        """Whether ``scores`` beat ``others`` by ``margin`` a step, and by more than chance."""
        weights, gains = self.rows.weights, scores - others
        mean = np.average(gains, weights=weights)
        error = math.sqrt((weights * (gains - mean) ** 2).sum())
        return bool(mean * weights.sum() > margin * self.n_steps + 2 * error)

    def tuned(self, prior: Prior, estimate: Estimate) -> Prior:
        """Return ``prior`` with the strength under which ``estimate`` predicts best."""

        def score(strength: float) -> float:
            return self.total(prior._replace(strength=strength), estimate)

        return prior._replace(strength=_climb(score, prior.strength, 2.5, *_STRENGTHS))

    def trust(self, prior: Prior, estimate: Estimate) -> float:
        """Return the highest trust (see :func:`blended`) that costs next to no likelihood."""
        tolerance = _TOLERATED_LOSS * self.n_steps
        trust, score = 1.0, self.total(prior, estimate)
        while trust > _MIN_TRUST:
            lower = trust * 0.8 if trust > 0.7 else trust * 0.6
            lower_score = self.total(prior, blended(prior, estimate, lower))
            if lower_score < score + tolerance:
                break
            trust, score = lower, lower_score
        return trust


def blended(prior: Prior, estimate: Estimate, trust: float) -> Estimate:
    """Share ``1 - trust`` of every session equally among the components.

    This undoes overfitting where the data hold fewer kinds than there are components. At zero
    the mixture is one chain, but on the way each session keeps its likeliest component.
    """
    if trust == 1:
        return estimate
    real = slice(estimate.n_components)
    counts = estimate.counts * trust
    counts[:, real] += (1 - trust) * estimate.counts[:, real].mean(axis=1, keepdims=True)
    tilt = trust * estimate.tilt + (1 - trust)
    return Estimate(counts, tilt, estimate.n_components).retilted(prior, 2)


def _climb(
    score: Callable[[float], float], start: float, factor: float, low: float, high: float
) -> float:
    """Step from ``start`` by ``factor`` while the score rises, then refine by a parabola."""
    start = min(max(start, low), high)
    height = cache(lambda step: score(start * factor**step))
    step, direction = 0, 1 if height(1) > height(0) else -1
    while height(step + direction) > height(step) + _NOISE:
        step += direction
        if not low < start * factor**step < high:
            return min(max(start * factor**step, low), high)
    left, middle, right = height(step - 1), height(step), height(step + 1)
    curvature = 2 * middle - left - right
    shift = (right - left) / (2 * curvature) if curvature > _NOISE else 0.0
    return start * factor ** (step + min(max(shift, -0.5), 0.5))
