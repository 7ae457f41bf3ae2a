"""A Monte Carlo p-value that stops drawing once more draws would not change the verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sessionmix._compute.threads import thread_map

_BATCH = 20
_MIN_EXCEEDANCES = 20
_MIN_DRAWS = 99
_FAR_OUT = 10.0
"""Standard deviations above the surrogates' mean that no further surrogate would reach."""


@dataclass(frozen=True)
class PermutationTest:
    """Compares statistics with those of at most ``n_permutations`` surrogates."""

    n_permutations: int
    alpha: float
    rng: np.random.Generator

    def pvalue(
        self,
        observed: float,
        draw: Callable[[np.random.Generator], float],
        n_threads: int | None = 1,
    ) -> float:
        """Return the chance that ``draw`` gives ``observed`` or more.

        Drawing stops early in two cases. Once so many draws have reached ``observed`` that the
        p-value must exceed alpha, their share is itself a valid p-value (Besag and Clifford).
        Once there are enough draws for an exact test at alpha, all of them far below
        ``observed``, the result is the smallest that the full run could give.
        """
        threshold = observed - 1e-10 * abs(observed)  # a tie may be summed in another order
        enough_exceedances = max(_MIN_EXCEEDANCES, int(self.alpha * (self.n_permutations + 1)) + 1)
        enough_draws = max(_MIN_DRAWS, math.ceil(1 / self.alpha) - 1)
        seeds = np.random.default_rng(self.rng.integers(2**63))
        values = np.empty(0)
        while len(values) < self.n_permutations:
            generators = seeds.spawn(min(_BATCH, self.n_permutations - len(values)))
            values = np.append(values, thread_map(draw, generators, n_threads))
            exceedances = np.flatnonzero(~(values < threshold))
            if len(exceedances) >= enough_exceedances:
                return float(enough_exceedances / (exceedances[enough_exceedances - 1] + 1))
            is_far_out = observed > values.mean() + _FAR_OUT * values.std()
            if len(values) >= enough_draws and is_far_out and not len(exceedances):
                break
        return (1 + len(exceedances)) / (1 + self.n_permutations)
