"""Slow, plain restatements of the Markov mixture, which the kernels must equal."""

import math
from collections import Counter

import numpy as np

START, END = "<start>", "<end>"


def steps(session, order=1, end_state=True):
    """Yield each (history, outcome) of a session."""
    symbols = [START, *session, *[END] * end_state]
    for position in range(1, len(symbols)):
        yield tuple(symbols[max(0, position - order) : position]), symbols[position]


def count_steps(sessions, weights, order, end_state):
    """Count each outcome after each history, and after every non-empty ending of that history."""
    counts = Counter()
    for session, weight in zip(sessions, weights, strict=True):
        for history, outcome in steps(session, order, end_state):
            for skipped in range(len(history)):
                counts[history[skipped:], outcome] += weight
    return counts


def normalized(scores, history):
    """Scale to a distribution, in which no session ends before its first page."""
    scores = {o: 0.0 if (history, o) == ((START,), END) else s for o, s in scores.items()}
    return {outcome: score / sum(scores.values()) for outcome, score in scores.items()}


def additive_chain(counts, outcomes, pseudo_count):
    """Return history -> distribution, with pseudo-counts spread as the shorter history would."""

    def after(history):
        if not history:
            return dict.fromkeys(outcomes, 1 / len(outcomes))
        shorter = after(history[1:])
        scores = {
            o: counts[history, o] + pseudo_count * len(outcomes) * shorter[o] for o in outcomes
        }
        return normalized(scores, history)

    return after


def witten_bell_chain(counts, outcomes):
    """Return history -> distribution, and history -> one more than its distinct successors."""

    def breadth(history):
        return 1 + sum(counts[history, outcome] > 0 for outcome in outcomes)

    def after(history):
        if not history:
            arrivals = dict.fromkeys(outcomes, 0.5)
            for (before, outcome), count in counts.items():
                arrivals[outcome] += count * (len(before) == 1)
            return normalized(arrivals, history)
        shorter, d = after(history[1:]), breadth(history)
        total = sum(counts[history, outcome] for outcome in outcomes)
        return {o: (counts[history, o] + d * shorter[o]) / (total + d) for o in outcomes}

    return after, breadth


def tilted_chain(counts, pooled_counts, outcomes, tilt, strength):
    """Return history -> distribution under ``smoothing="auto"``, and history -> its target."""
    pooled, breadth = witten_bell_chain(pooled_counts, outcomes)

    def target(history):
        full, shorter, own = pooled(history), pooled(history[1:]), after(history[1:])
        return normalized({o: full[o] / shorter[o] * own[o] for o in outcomes}, history)

    def after(history):
        if not history:
            return normalized({o: p * tilt[o] for o, p in pooled(()).items()}, history)
        pull, drawn_to = strength * math.sqrt(breadth(history)), target(history)
        return normalized({o: counts[history, o] + pull * drawn_to[o] for o in outcomes}, history)

    return after, target


def log_joint(sessions, weights, chains, order=1, end_state=True):
    """Return log(weight * probability), with a row per session and a column per chain."""
    return np.log(weights) + [
        [
            sum(math.log(after(h)[o]) for h, o in steps(session, order, end_state))
            for after in chains
        ]
        for session in sessions
    ]


def posteriors(joint):
    return np.exp(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True))


def maximize(sessions, shares, pseudo_count, order=1, end_state=True):
    """Return the weights and the additive chains that the sessions' ``shares`` give."""
    outcomes = sorted({page for session in sessions for page in session}) + [END] * end_state
    chains = [
        additive_chain(count_steps(sessions, column, order, end_state), outcomes, pseudo_count)
        for column in shares.T
    ]
    return shares.sum(axis=0) / shares.sum(), chains
