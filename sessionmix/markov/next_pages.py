"""The likeliest next pages of sessions in progress."""

from functools import partial
from typing import Any

import numpy as np

from sessionmix._compute.jit import kernel, subroutine
from sessionmix._compute.vectors import LANES, exp, lane_sum, load, multiply_add, splat, store
from sessionmix.markov.grams import find_slot
from sessionmix.markov.scoring import Scorer, Weighed


def read_next_pages(top_k: int, scorer: Scorer, weighed: Weighed) -> np.ndarray:
    """Return for each session the ``top_k`` digits (row 0) and their probabilities (row 1)."""
    alphabet, (outcomes, ceilings) = scorer.alphabet, scorer.likeliest_outcomes
    best = np.empty((len(weighed.histories), 2, min(top_k, len(outcomes))))
    _rank_next(
        weighed.posteriors, weighed.histories, alphabet.n_histories, scorer.slots, *scorer.trie[:3],
        scorer.log_table, scorer.page_shares, outcomes, ceilings, np.zeros(alphabet.base, np.int64),
        best,
    )  # fmt: skip
    return best


def name_digits(pages: np.ndarray, digits: Any) -> Any:
    """Look ``digits`` up in ``pages``, block by block if they are on a cluster."""
    if isinstance(digits, np.ndarray):
        return pages.take(digits.astype(np.intp))
    return digits.map_blocks(partial(name_digits, pages), dtype=object)


@kernel
def _rank_next(
    posteriors: np.ndarray,
    histories: np.ndarray,
    n_histories: int,
    slots: np.ndarray,
    keys: np.ndarray,
    suffix: np.ndarray,
    first_child: np.ndarray,
    log_table: np.ndarray,
    page_shares: np.ndarray,
    outcomes: np.ndarray,
    ceilings: np.ndarray,
    offered_to: np.ndarray,
    best: np.ndarray,
) -> None:
    """Mix the components' next steps by ``posteriors`` (which this uses up), and keep the best.

    Each outcome takes its probability from the longest context that it was observed after. The
    others are tried from the commonest down, until none could enter the best.
    """
    base, width, last = len(offered_to), log_table.shape[1], best.shape[2] - 1
    for session in range(len(histories)):
        for place in range(last + 1):
            best[session, 1, place] = -1.0
        history, leading_power = histories[session], n_histories // base
        while slots[find_slot(slots, keys, history)] < 0:
            history, leading_power = history % leading_power, leading_power // base
        context = np.uint32(slots[find_slot(slots, keys, history)])
        while context > 0:
            for node in range(first_child[context], first_child[context + 1]):
                digit = keys[node] - keys[context] * base
                if offered_to[digit] <= session:
                    offered_to[digit] = session + 1
                    mixed = splat(0.0)
                    for lane in range(0, width, LANES):
                        step = exp(load(log_table, node, lane))
                        mixed = multiply_add(load(posteriors, session, lane), step, mixed)
                    _offer(best, session, digit, lane_sum(mixed))
            for lane in range(0, width, LANES):
                back_off = exp(load(log_table, len(keys) + context, lane))
                store(posteriors, session, lane, load(posteriors, session, lane) * back_off)
            context = suffix[context]

        backed_off = splat(0.0)
        for lane in range(0, width, LANES):
            backed_off += load(posteriors, session, lane)
        reach = lane_sum(backed_off)
        for rank in range(len(outcomes)):
            if reach * ceilings[rank] < best[session, 1, last]:
                break
            digit = outcomes[rank]
            if offered_to[digit] <= session:
                mixed = splat(0.0)
                for lane in range(0, width, LANES):
                    share = load(page_shares, digit, lane)
                    mixed = multiply_add(load(posteriors, session, lane), share, mixed)
                _offer(best, session, digit, lane_sum(mixed))


@subroutine
def _offer(best: np.ndarray, session: int, digit: int, probability: float) -> None:
    """Insert an outcome into a session's best, which are sorted, if it belongs there."""
    place = best.shape[2] - 1
    if probability > best[session, 1, place]:
        while place > 0 and best[session, 1, place - 1] < probability:
            best[session, 0, place] = best[session, 0, place - 1]
            best[session, 1, place] = best[session, 1, place - 1]
            place -= 1
        best[session, 0, place], best[session, 1, place] = digit, probability
