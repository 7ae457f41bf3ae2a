"""Draw sessions from a fitted mixture."""

import numpy as np

from sessionmix.markov.grams import ROOT
from sessionmix.markov.matrices import own_probabilities
from sessionmix.markov.scoring import Scorer
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.ragged import offsets_of


def draw_sessions(
    scorer: Scorer, n_sessions: int, max_length: int, rng: np.random.Generator
) -> tuple[Sessions, np.ndarray]:
    """Return the sessions and their components. All sessions take each step together."""
    trie, alphabet = scorer.trie, scorer.alphabet
    weights = np.exp(scorer.chains.log_table[ROOT])
    labels = rng.choice(len(weights), n_sessions, p=weights / weights.sum())
    own = own_probabilities(scorer, slice(len(weights))).T
    cumulative = np.concatenate([[0.0], own.cumsum()])
    first_child = trie.first_child.astype(np.int64)

    def draw_nodes(contexts: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Pick among each context's own steps, or with the remaining chance, in its suffix."""
        target = cumulative[shifts + first_child[contexts]] + rng.random(len(contexts))
        nodes = np.searchsorted(cumulative, target, side="right") - 1 - shifts
        backs_off = nodes >= first_child[contexts + 1]
        if backs_off.any():
            nodes[backs_off] = draw_nodes(trie.suffix[contexts[backs_off]], shifts[backs_off])
            redo = (contexts == alphabet.boundary) & (nodes == alphabet.boundary)
            while redo.any():  # a session cannot end before its first page
                nodes[redo] = draw_nodes(np.full(redo.sum(), ROOT), shifts[redo])
                redo &= nodes == alphabet.boundary
        return nodes

    active, contexts = np.arange(n_sessions), np.full(n_sessions, alphabet.boundary)
    lengths = np.zeros(n_sessions, dtype=np.int64)
    steps: list[tuple[np.ndarray, np.ndarray]] = []
    while len(active) and len(steps) < max_length:
        nodes = draw_nodes(contexts, labels[active] * len(trie.keys))
        digits = trie.keys[nodes] % alphabet.base
        goes_on = digits != alphabet.boundary
        contexts = _longest_contexts(scorer, trie.keys[contexts[goes_on]], digits[goes_on])
        active = active[goes_on]
        lengths[active] += 1
        steps.append((active, digits[goes_on] - 1))

    offsets = offsets_of(lengths)
    codes = np.empty(offsets[-1], dtype=np.int32)
    for position, (sessions, pages) in enumerate(steps):
        codes[offsets[sessions] + position] = pages
    return Sessions._trusted(codes, offsets, alphabet.states), labels


def _longest_contexts(scorer: Scorer, histories: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Return the node of the longest observed context that ends each extended history."""
    keys, base = scorer.trie.keys, scorer.alphabet.base
    contexts, extended = digits, histories * base + digits
    for length in range(2, scorer.alphabet.order + 1):
        wanted = extended % base**length
        nodes = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        contexts = np.where(keys[nodes] == wanted, nodes, contexts)
    return contexts
