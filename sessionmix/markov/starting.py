"""Find where the final run of EM starts, and how much it smooths, on a sample of the sessions."""


import numpy as np

from sessionmix.markov.em import Corpus
from sessionmix.markov.search import Search
from sessionmix.markov.smoothing import Smoothing
from sessionmix.markov.tuning import HeldOut


def find_start(
    train: Corpus,
    held_out: HeldOut | None,
    smoothing: Smoothing,
    end_state,
    n_components,
    n_init,
    split_merge,
    rng,
):
    search = Search(train, n_components, rng)
    prior = smoothing.prior(train.trie, end_state, train.pooled)
    n_moves = 10 * split_merge * (n_components > 1)
    if smoothing.pseudo_count is not None:
        best = search.best_start(prior, n_init, False)
        return prior, search.split_and_merge(prior, best, 10, 4 * n_moves, False)
    pages = prior._replace(
        lift=np.zeros_like(prior.lift), leak=np.ones_like(prior.leak), strength=1e12
    )
    best = search.best_start(pages, n_init, True)
    best = search.split_and_merge(pages, best, 3, n_moves, True)
    if held_out is None:
        return prior, search.settle(prior, best)
    prior = prior._replace(strength=1000.0)
    best = search.settle(prior, best._replace(tilt=np.ones_like(best.tilt)))
    prior = held_out.tuned(prior, best)
    best = search.settle(prior, best)
    best = search.split_and_merge(prior, best, 3, n_moves, False)
    return held_out.tuned(prior, best), best
